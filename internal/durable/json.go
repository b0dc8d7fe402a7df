package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// trailerFormat is the last field of every document: the checksum of all that stands before it.
const trailerFormat = ",\n  \"crc32c\": \"%08x\"\n}\n"

// Advice is the next step for an agent whose data folder cannot be used.
const Advice = "keep this data folder and start the agent on an empty one, which the other agents refill; if there are none, run `firn cluster recover` first"

// ErrDamaged is wrapped by the error about a document that fails its checksum.
var ErrDamaged = errors.New("damaged, edited or not written by Firn")

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	trailerBytes = len(trailer(nil))
)

func trailer(content []byte) []byte {
	return fmt.Appendf(nil, trailerFormat, crc32.Checksum(content, castagnoli))
}

// Encode returns a struct, which must have a "format" field, as JSON that ends in its own checksum.
func Encode(value any) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	content := bytes.TrimSuffix(data, []byte("\n}"))
	return append(content, trailer(content)...), err
}

// Decode reads what Encode wrote. It refuses a document whose "format" field is not the one given.
func Decode(name string, data []byte, format int, value any) error {
	var header struct {
		Format   int    `json:"format"`
		Checksum string `json:"crc32c"`
	}
	err := json.Unmarshal(data, &header)
	content := data[:max(0, len(data)-trailerBytes)]
	intact := bytes.Equal(data[len(content):], trailer(content))
	// A later format may sum itself in another way, but then not under this name.
	if err == nil && header.Format > format && (intact || header.Checksum == "") {
		return fmt.Errorf("%s has format %d and this build reads format %d: upgrade Firn", name, header.Format, format)
	}
	if !intact || header.Format != format || json.Unmarshal(data, value) != nil {
		return fmt.Errorf("%s is %w", name, ErrDamaged)
	}
	return nil
}

// WriteJSON replaces the file at path, and returns once that is on disk. Only one writer may use a path at a time.
func WriteJSON(path string, value any) error { return writeJSON(OS{}, path, value) }

func writeJSON(fs FS, path string, value any) error {
	data, err := Encode(value)
	if err != nil {
		return err
	}
	if err := Replace(fs, path, data); err != nil {
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

// ReadJSON decodes a file of the data folder into value, and leaves that alone if there is no such file.
func ReadJSON(path string, format int, value any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = Decode(path, data, format, value)
	}
	if errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%w: %s", err, Advice)
	}
	return err
}
