// Package durable writes files so that a crash leaves the old content or the new, and damage shows.
package durable

import (
	"errors"
	"io"
	"os"
)

// PartialSuffix ends the name of a file that Replace has not finished.
const PartialSuffix = ".partial"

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

// OS is the real file system. Only the owner may read what it makes, unless GroupMayRead is set.
type OS struct{ GroupMayRead bool }

type osFile struct{ *os.File }

func (f osFile) OS() *os.File { return f.File }

func (o OS) mode(shared os.FileMode) os.FileMode {
	if o.GroupMayRead {
		return shared
	}
	return shared & 0o700
}

// Open opens a file.
func (o OS) Open(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, o.mode(0o640))
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// Mkdir makes a folder unless it exists.
func (o OS) Mkdir(path string) error { return os.MkdirAll(path, o.mode(0o750)) }

// Remove deletes a file or a tree. A missing one is no error.
func (OS) Remove(path string) error { return os.RemoveAll(path) }

// Rename moves a file or folder atomically.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// SyncDir makes a folder's entries durable.
func (OS) SyncDir(path string) error { return SyncDir(path) }

// SyncDir makes a folder's entries durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Overwrite writes data at the start of a file, which it creates if need be.
func Overwrite(fs FS, path string, flag int, data []byte, sync bool) error {
	f, err := fs.Open(path, os.O_RDWR|os.O_CREATE|flag)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil && sync {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}

// Replace gives a file new content that a crash cannot tear. The caller syncs the folder.
func Replace(fs FS, path string, data []byte) error {
	if err := Overwrite(fs, path+PartialSuffix, os.O_TRUNC, data, true); err != nil {
		return err
	}
	return fs.Rename(path+PartialSuffix, path)
}
