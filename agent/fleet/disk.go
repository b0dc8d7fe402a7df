package fleet

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	diskFile    = "agent.json"
	diskVersion = 1
)

// disk is the evidence from which the controller judges whether the logs beside it are whole.
type disk struct {
	Version    int    `json:"version"`
	ID         string `json:"diskId"`
	Starts     int64  `json:"starts"`
	CleanStart int64  `json:"cleanStart"`
}

// startDisk counts one more start, durably, giving a new folder its identity.
func startDisk(dir string) (disk, error) {
	path := filepath.Join(dir, diskFile)
	d := disk{Version: diskVersion, ID: rand.Text()}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &d)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(dir, 0o750)
	}
	if err != nil {
		return d, fmt.Errorf("reading %s: %w; delete it to join as a new disk", path, err)
	}
	if d.Version != diskVersion {
		return d, fmt.Errorf("%s has format version %d and this build reads version %d: upgrade Firn", path, d.Version, diskVersion)
	}
	d.Starts++
	return d, d.save(dir)
}

func (d disk) markClean(dir string) error {
	d.CleanStart = d.Starts
	return d.save(dir)
}

func (d disk) save(dir string) error {
	path := filepath.Join(dir, diskFile)
	text, err := json.Marshal(d)
	if err == nil {
		err = replaceFile(path, text)
	}
	if err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	staged := path + ".new"
	if err := errors.Join(os.WriteFile(staged, data, 0o600), syncPath(staged)); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	// The folder may be new, so its own entry needs an fsync too.
	dir := filepath.Dir(path)
	return errors.Join(syncPath(dir), syncPath(filepath.Dir(dir)))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
