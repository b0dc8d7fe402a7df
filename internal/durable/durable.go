// Package durable keeps small files in a data folder so that a crash leaves the old content or the new.
package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteJSON replaces the file at path, and returns once that is on disk. Only one writer may use a path at a time.
func WriteJSON(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(data, '\n'))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// ReadJSON fills value from the file at path, and leaves it alone if there is no such file.
// It refuses a file whose "format" field is not the one given.
func ReadJSON(path string, format int, value any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return Decode(path, data, format, value)
}

// Decode is ReadJSON for content that is already in memory.
func Decode(name string, data []byte, format int, value any) error {
	var header struct {
		Format int `json:"format"`
	}
	err := json.Unmarshal(data, &header)
	switch {
	case err != nil:
	case header.Format > format:
		return fmt.Errorf("%s has format %d and this build reads format %d: upgrade Firn", name, header.Format, format)
	case header.Format < format:
		err = errors.New("it names no format")
	default:
		err = json.Unmarshal(data, value)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged or was not written by Firn: %w", name, err)
	}
	return nil
}

// SyncDir makes the entries of a folder durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
