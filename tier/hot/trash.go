package hot

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"firn/internal/idle"
)

const (
	lull         = 50 * time.Millisecond
	maxLullWaits = 100
)

// trash holds the folders that were moved away and are still to be deleted.
type trash struct {
	mu      sync.Mutex
	folders []string
	filled  chan struct{}
}

// discard moves a folder away, so that a crash leaves all of it or none. Deleting it is left to EmptyTrash,
// because the caller may be applying metadata, which nothing as slow as that may hold up.
func (d *Disk) discard(dir string) error {
	moved := filepath.Join(d.dir, trashName, rand.Text())
	err := d.fs.Rename(dir, moved)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	d.trash.mu.Lock()
	d.trash.folders = append(d.trash.folders, moved)
	d.trash.mu.Unlock()
	idle.Wake(d.trash.filled)
	return nil
}

// awaitLull lets the removal of a wide topic finish first, since deleting competes with it for the trash folder's lock.
func (t *trash) awaitLull(ctx context.Context) {
	for range maxLullWaits {
		if !idle.Sleep(ctx, lull) {
			return
		}
		select {
		case <-t.filled:
		default:
			return
		}
	}
}

// EmptyTrash deletes the folders of removed logs until ctx ends. The next start deletes what is left.
func (d *Disk) EmptyTrash(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.trash.filled:
		}
		d.trash.awaitLull(ctx)
		d.trash.mu.Lock()
		folders := d.trash.folders
		d.trash.folders = nil
		d.trash.mu.Unlock()
		for _, folder := range folders {
			if ctx.Err() != nil {
				return
			}
			if err := d.fs.Remove(folder); err != nil {
				d.logger.Warn("cannot delete a discarded log; the next start will", "folder", folder, "error", err)
			}
		}
	}
}
