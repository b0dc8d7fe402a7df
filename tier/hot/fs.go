package hot

import (
	"errors"
	"io"
	"os"
)

// FS is every operation that changes the disk, so that a test can fail one or drop what was never synced.
type FS interface {
	Open(path string, flag int) (File, error)
	Mkdir(path string) error
	Remove(path string) error
	Rename(from, to string) error
	SyncDir(path string) error
}

// File is an open file of an FS.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	// SyncData makes the bytes and the length durable.
	SyncData() error
	// OS is the descriptor to hand to sendfile.
	OS() *os.File
}

// OS is the real file system.
type OS struct{}

type osFile struct{ *os.File }

func (f osFile) OS() *os.File { return f.File }

// Open opens a file that only its owner may read.
func (OS) Open(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// Mkdir makes a folder unless it exists.
func (OS) Mkdir(path string) error { return os.MkdirAll(path, 0o700) }

// Remove deletes a file or a tree. A missing one is no error.
func (OS) Remove(path string) error { return os.RemoveAll(path) }

// Rename moves a file or folder atomically.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// SyncDir makes a folder's entries durable.
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// overwrite writes data at the start of a file, which it creates if need be.
func overwrite(fs FS, path string, flag int, data []byte, durable bool) error {
	f, err := fs.Open(path, os.O_RDWR|os.O_CREATE|flag)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil && durable {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}

// replace gives a file new content that a crash cannot tear. The caller syncs the folder.
func replace(fs FS, path string, data []byte) error {
	if err := overwrite(fs, path+partialSuffix, os.O_TRUNC, data, true); err != nil {
		return err
	}
	return fs.Rename(path+partialSuffix, path)
}

// syncFile makes a small file durable. It writes it again first, in case an earlier sync failed.
func syncFile(fs FS, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return overwrite(fs, path, 0, data, true)
}
