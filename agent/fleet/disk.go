package fleet

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"firn/internal/durable"
)

const (
	diskFile   = "agent.json"
	diskFormat = 1
)

// disk is the evidence from which the controller judges whether the logs beside it are whole.
type disk struct {
	Format     int    `json:"format"`
	ID         string `json:"diskId"`
	Starts     int64  `json:"starts"`
	CleanStart int64  `json:"cleanStart"`
}

// startDisk counts one more start, durably, giving a new folder its identity.
func startDisk(dir string) (disk, error) {
	d := disk{Format: diskFormat, ID: rand.Text()}
	if err := errors.Join(os.MkdirAll(dir, 0o750), durable.SyncDir(filepath.Dir(dir))); err != nil {
		return d, fmt.Errorf("make the log folder: %w", err)
	}
	if err := durable.ReadJSON(filepath.Join(dir, diskFile), diskFormat, &d); err != nil {
		return d, err
	}
	d.Starts++
	return d, d.save(dir)
}

func (d disk) markClean(dir string) error {
	d.CleanStart = d.Starts
	return d.save(dir)
}

func (d disk) save(dir string) error { return durable.WriteJSON(filepath.Join(dir, diskFile), d) }
