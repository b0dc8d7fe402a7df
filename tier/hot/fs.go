package hot

import (
	"os"

	"firn/internal/durable"
)

type (
	// FS is every operation that changes the disk.
	FS = durable.FS
	// File is an open file of an FS.
	File = durable.File
	// OS is the real file system.
	OS = durable.OS
)

// syncFile makes a small file durable. It writes it again first, in case an earlier sync failed.
func syncFile(fs FS, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return durable.Overwrite(fs, path, 0, data, true)
}
