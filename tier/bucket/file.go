package bucket

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"firn/internal/durable"
)

const (
	// workFolder holds unfinished uploads and lock files. Keys cannot start with a dot, so none collides.
	workFolder     = ".firn"
	lockStripes    = 64
	lockPoll       = 2 * time.Millisecond
	abandonedAfter = time.Hour
)

// fileDriver keeps each object in a file. A write is a rename, so readers never see part of one.
type fileDriver struct {
	root string
	disk durable.FS
	// synced holds the folders whose own entries this process knows to be durable.
	synced sync.Map
}

func openFile(root string, disk durable.FS) (*fileDriver, error) {
	d := &fileDriver{root: filepath.Clean(root), disk: disk}
	work := filepath.Join(d.root, workFolder)
	if err := disk.Mkdir(work); err != nil {
		return nil, fmt.Errorf("cannot make the bucket's folder: %w; choose a folder that this user may write", err)
	}
	entries, err := os.ReadDir(work)
	for _, e := range entries {
		info, err := e.Info()
		if err == nil && strings.HasSuffix(e.Name(), ".part") && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(work, e.Name())) // the next start tries again
		}
	}
	return d, err
}

func (d *fileDriver) path(key string) string { return filepath.Join(d.root, filepath.FromSlash(key)) }

func (d *fileDriver) classify(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// An unmounted volume must not look like an empty bucket.
		if _, err := os.Stat(filepath.Join(d.root, workFolder)); err != nil {
			return ErrNoBucket
		}
		return ErrNotFound
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w", ErrForbidden, err)
	}
	return err
}

func versionOf(data []byte) Version {
	sum := sha256.Sum256(data)
	return Version(hex.EncodeToString(sum[:16]))
}

func (d *fileDriver) get(_ context.Context, key string) ([]byte, Version, error) {
	data, err := os.ReadFile(d.path(key))
	if err != nil {
		return nil, Absent, d.classify(err)
	}
	return data, versionOf(data), nil
}

func (d *fileDriver) readAt(_ context.Context, key string, p []byte, offset int64) (int, error) {
	f, err := os.Open(d.path(key))
	if err != nil {
		return 0, d.classify(err)
	}
	defer f.Close()
	n, err := f.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return n, ErrShort
	}
	return n, err
}

func (d *fileDriver) put(_ context.Context, key string, body Body) error {
	staged, err := d.stage(body)
	if err != nil {
		return err
	}
	defer os.Remove(staged)
	return d.publish(staged, key)
}

func (d *fileDriver) putIf(ctx context.Context, key string, data []byte, match Version) (Version, error) {
	staged, err := d.stage(Body{Parts: []Part{{Bytes: data}}})
	if err != nil {
		return Absent, err
	}
	defer os.Remove(staged)
	stripe := crc32.Checksum([]byte(key), castagnoli) % lockStripes
	lock := flock.New(filepath.Join(d.root, workFolder, fmt.Sprintf("%02d.lock", stripe)))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return Absent, err
	}
	defer lock.Close()
	_, current, err := d.get(ctx, key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return Absent, err
	}
	// An attempt that failed after its rename has left this very body, which may not be durable yet.
	if current != match && current != versionOf(data) {
		return Absent, ErrConflict
	}
	return versionOf(data), d.publish(staged, key)
}

// stage writes the body to a new file in the work folder, and fsyncs it.
func (d *fileDriver) stage(body Body) (string, error) {
	name := filepath.Join(d.root, workFolder, rand.Text()+".part")
	f, err := d.disk.Open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return "", d.classify(err)
	}
	if err := errors.Join(writeBody(f, body), f.SyncData(), f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(name))
	}
	return name, nil
}

// writeBody writes whole pages at a time. On ext4 that costs a third less than copy_file_range from the spans.
func writeBody(f durable.File, body Body) error {
	const stepBytes = 256 << 10
	_, err := io.CopyBuffer(io.NewOffsetWriter(f, 0), body.Reader(), make([]byte, min(body.SizeBytes()+1, stepBytes)))
	return err
}

func (d *fileDriver) publish(staged, key string) error {
	target := d.path(key)
	folder := filepath.Dir(target)
	err := d.disk.Rename(staged, target)
	// A deletion elsewhere may remove the empty folder again between the two calls.
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < 8; tries++ {
		// If the bucket itself has gone, making folders would put an empty one in its place.
		if _, err = os.Stat(staged); err != nil {
			break
		}
		d.synced.Delete(folder)
		if err = d.disk.Mkdir(folder); err == nil {
			err = d.disk.Rename(staged, target)
		}
	}
	if err != nil {
		return d.classify(err)
	}
	if err := d.syncFolder(folder); err != nil {
		return err
	}
	if _, known := d.synced.Load(folder); known {
		return nil
	}
	for f := folder; f != filepath.Dir(d.root); f = filepath.Dir(f) {
		if err := d.syncFolder(filepath.Dir(f)); err != nil && f != d.root {
			return err
		}
	}
	d.synced.Store(folder, true)
	return nil
}

func (d *fileDriver) syncFolder(path string) error {
	err := d.disk.SyncDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // its objects have been deleted since
	}
	return err
}

func (d *fileDriver) list(_ context.Context, prefix, _ string) ([]Object, string, error) {
	var objects []Object
	start := d.path(prefix[:strings.LastIndexByte(prefix, '/')+1])
	err := filepath.WalkDir(start, func(path string, e fs.DirEntry, err error) error {
		var info fs.FileInfo
		key := filepath.ToSlash(strings.TrimPrefix(path, d.root+string(filepath.Separator)))
		switch {
		case err != nil || path == start:
		case e.IsDir() && (key == workFolder || !strings.HasPrefix(key, prefix)):
			return filepath.SkipDir
		case !e.IsDir() && strings.HasPrefix(key, prefix):
			if info, err = e.Info(); err == nil {
				objects = append(objects, Object{Key: key, SizeBytes: info.Size(), Modified: info.ModTime()})
			}
		}
		if err = d.classify(err); errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	return objects, "", err
}

func (d *fileDriver) remove(_ context.Context, keys []string) ([]string, error) {
	for i, key := range keys {
		if err := d.classify(os.Remove(d.path(key))); err != nil && !errors.Is(err, ErrNotFound) {
			return keys[i:], err
		}
		// Remove fails on a folder that still holds something.
		for f := filepath.Dir(d.path(key)); f != d.root && os.Remove(f) == nil; f = filepath.Dir(f) {
			d.synced.Delete(f)
		}
	}
	return nil, nil
}
