package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"firn/internal/durable"
	"firn/metadata"
	"firn/tier"
)

const identityFormat = 1

// dataDir is an agent's folder, held against other processes.
type dataDir struct {
	path string
	lock *flock.Flock
}

// identity says whose records the logs hold.
type identity struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterId"`
	Era       int64  `json:"era"`
	Life      int64  `json:"life"`
}

func lockDataDir(path string) (*dataDir, error) {
	if path == "" {
		return nil, errors.New("no data folder is set: pass --data-dir DIR, on a local disk")
	}
	d := &dataDir{path: path, lock: flock.New(filepath.Join(path, "lock"))}
	locked, err := false, os.MkdirAll(path, 0o750)
	if err == nil {
		locked, err = d.lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w; choose a folder that this user can write with --data-dir", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another agent: stop that one, or choose another --data-dir", path)
	}
	tier.MakeRoomToStart(d.logs())
	return d, nil
}

func (d *dataDir) logs() string     { return filepath.Join(d.path, "logs") }
func (d *dataDir) spent() string    { return filepath.Join(d.path, "spent") }
func (d *dataDir) metadata() string { return filepath.Join(d.path, "metadata") }

// claimLogs makes sure that the logs folder holds nothing from another life of the cluster.
// A park put all that counts in the bucket. Logs from before a recovery may hold records that it could not restore.
func (d *dataDir) claimLogs(cluster metadata.Cluster, logger *slog.Logger) error {
	path := filepath.Join(d.path, "identity.json")
	var was identity
	err := durable.ReadJSON(path, identityFormat, &was)
	now := identity{Format: identityFormat, ClusterID: cluster.ID, Era: cluster.Era, Life: cluster.Life}
	switch {
	case err != nil || was == now:
		return err
	case was.ClusterID != "" && was.ClusterID != now.ClusterID:
		return fmt.Errorf("the logs in %s belong to cluster %s, not %s: correct --bucket, or use an empty --data-dir", d.path, was.ClusterID, now.ClusterID)
	case was.Era == now.Era && was.Life < now.Life:
		err = d.retireLogs()
	default:
		err = d.setLogsAside(was, logger)
	}
	if err == nil {
		err = durable.SyncDir(d.path)
	}
	if err != nil {
		return err
	}
	return durable.WriteJSON(path, now)
}

// retireLogs only moves the logs, since deleting thousands of them would hold up the start.
func (d *dataDir) retireLogs() error {
	if err := os.MkdirAll(d.spent(), 0o750); err != nil {
		return err
	}
	if err := os.Rename(d.logs(), filepath.Join(d.spent(), rand.Text())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// deleteSpentLogs works in the background. The function that it returns stops it, and the next start goes on.
func (d *dataDir) deleteSpentLogs(logger *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var deleting sync.WaitGroup
	deleting.Go(func() {
		logs, _ := fs.Glob(os.DirFS(d.spent()), "*/*")
		for _, name := range append(logs, ".") {
			if ctx.Err() != nil {
				return
			}
			if err := os.RemoveAll(filepath.Join(d.spent(), name)); err != nil {
				logger.Warn("cannot delete the logs from before the last park; the next start will try again", "error", err)
				return
			}
		}
	})
	return func() { cancel(); deleting.Wait() }
}

func (d *dataDir) setLogsAside(was identity, logger *slog.Logger) error {
	if _, err := os.Stat(d.logs()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	aside, err := os.MkdirTemp(d.path, fmt.Sprintf("set-aside-era-%d-", was.Era))
	if err != nil {
		return err
	}
	logger.Warn("setting aside logs that are not of this era of the cluster; they may hold records that the bucket lacks, so delete them once you need none", "folder", aside)
	return os.Rename(d.logs(), filepath.Join(aside, "logs"))
}
