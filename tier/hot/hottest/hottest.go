// Package hottest is a file system for tests that can fail any operation and show what a power cut would leave.
package hottest

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"firn/internal/durable"
)

const sectorBytes = 512

// Hook runs before each operation that changes the disk. An error fails the operation; a failed write stores half its bytes.
type Hook func(operation, path string) error

// FS works on the real files under one folder, without ever syncing them, and tracks what would be durable.
type FS struct {
	dir string

	mu   sync.Mutex
	root *node
	hook Hook
}

// A node is a file or, when it has entries, a folder.
type node struct {
	entries, durableEntries map[string]*node
	data, durable           []byte
	dirty                   map[int]bool // sectors
}

func newFolder() *node { return &node{entries: map[string]*node{}} }

// New takes what dir holds already to be durable.
func New(dir string) *FS { return &FS{dir: dir, root: load(dir)} }

func load(path string) *node {
	if data, err := os.ReadFile(path); err == nil {
		return &node{data: data, durable: slices.Clone(data), dirty: map[int]bool{}}
	}
	folder := newFolder()
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		folder.entries[entry.Name()] = load(filepath.Join(path, entry.Name()))
	}
	folder.durableEntries = maps.Clone(folder.entries)
	return folder
}

// SetHook replaces the hook. It may be nil.
func (fs *FS) SetHook(hook Hook) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.hook = hook
}

// do runs an operation unless the hook fails it, in which case it runs failed, if there is one.
func (fs *FS) do(operation, path string, run func() error, failed func()) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.hook != nil {
		if err := fs.hook(operation, path); err != nil {
			if failed != nil {
				failed()
			}
			return err
		}
	}
	return run()
}

// folder finds a folder, and makes the nodes on the way to it.
func (fs *FS) folder(path string) *node {
	relative, inside := strings.CutPrefix(path, fs.dir)
	if !inside {
		return newFolder()
	}
	n := fs.root
	for name := range strings.FieldsFuncSeq(relative, func(r rune) bool { return r == filepath.Separator }) {
		if n.entries[name] == nil {
			n.entries[name] = newFolder()
		}
		n = n.entries[name]
	}
	return n
}

func (fs *FS) entries(path string) (siblings map[string]*node, name string) {
	return fs.folder(filepath.Dir(path)).entries, filepath.Base(path)
}

// Open implements durable.FS.
func (fs *FS) Open(path string, flag int) (durable.File, error) {
	f := &file{fs: fs, path: path}
	return f, fs.do("open", path, func() (err error) {
		if f.File, err = (durable.OS{}).Open(path, flag); err != nil {
			return err
		}
		siblings, name := fs.entries(path)
		if siblings[name] == nil {
			siblings[name] = &node{dirty: map[int]bool{}}
		}
		if f.node = siblings[name]; flag&os.O_TRUNC != 0 {
			f.node.data = nil
		}
		return nil
	}, nil)
}

// Mkdir implements durable.FS.
func (fs *FS) Mkdir(path string) error {
	return fs.do("mkdir", path, func() error {
		fs.folder(path)
		return durable.OS{}.Mkdir(path)
	}, nil)
}

// Remove implements durable.FS.
func (fs *FS) Remove(path string) error {
	return fs.do("remove", path, func() error {
		siblings, name := fs.entries(path)
		delete(siblings, name)
		return durable.OS{}.Remove(path)
	}, nil)
}

// Rename implements durable.FS.
func (fs *FS) Rename(from, to string) error {
	return fs.do("rename", from, func() error {
		if err := os.Rename(from, to); err != nil {
			return err
		}
		source, oldName := fs.entries(from)
		target, newName := fs.entries(to)
		target[newName] = source[oldName]
		delete(source, oldName)
		return nil
	}, nil)
}

// SyncDir implements durable.FS.
func (fs *FS) SyncDir(path string) error {
	return fs.do("syncdir", path, func() error {
		n := fs.folder(path)
		n.durableEntries = maps.Clone(n.entries)
		return nil
	}, nil)
}

type file struct {
	durable.File
	fs   *FS
	path string
	node *node
}

func resize(data []byte, size int) []byte {
	return append(data, make([]byte, max(0, size-len(data)))...)[:size]
}

func (f *file) WriteAt(data []byte, position int64) (n int, err error) {
	write := func(data []byte) error {
		end := int(position) + len(data)
		f.node.data = resize(f.node.data, max(end, len(f.node.data)))
		copy(f.node.data[position:], data)
		for sector := int(position) / sectorBytes; sector*sectorBytes < end; sector++ {
			f.node.dirty[sector] = true
		}
		n, err = f.File.WriteAt(data, position)
		return err
	}
	err = f.fs.do("write", f.path, func() error { return write(data) }, func() {
		if len(data) > sectorBytes || position > 0 {
			_ = write(data[:len(data)/2])
		}
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.do("truncate", f.path, func() error {
		f.node.data = resize(f.node.data, int(size))
		return f.File.Truncate(size)
	}, nil)
}

// SyncData, when it fails, forgets which sectors were dirty, as Linux does.
func (f *file) SyncData() error {
	return f.fs.do("sync", f.path, func() error {
		f.node.durable = f.node.written(len(f.node.data), func() bool { return true })
		clear(f.node.dirty)
		return nil
	}, func() { clear(f.node.dirty) })
}

// written is the durable content at a length, with those dirty sectors that reach chooses.
func (n *node) written(size int, reach func() bool) []byte {
	content := resize(slices.Clone(n.durable), size)
	for _, sector := range slices.Sorted(maps.Keys(n.dirty)) {
		if from, to := sector*sectorBytes, min(size, len(n.data), (sector+1)*sectorBytes); from < to && reach() {
			copy(content[from:to], n.data[from:to])
		}
	}
	return content
}

// PowerCut writes to dir one state that the disk could be in after losing power now: each unsynced
// sector, length and folder entry has reached it or not. With a nil source of chance all have, as after kill -9.
// It may be called from a hook, and otherwise only while the file system is not in use.
func (fs *FS) PowerCut(dir string, chance *rand.Rand) error {
	return fs.root.image(dir, func() bool { return chance == nil || chance.IntN(2) == 0 })
}

func (n *node) image(path string, reach func() bool) error {
	if n.entries == nil {
		size := len(n.durable)
		if reach() {
			size = len(n.data)
		}
		return os.WriteFile(path, n.written(size, reach), 0o600)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(n.entries)), maps.Keys(n.durableEntries))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		child := n.durableEntries[name]
		if reach() {
			child = n.entries[name]
		}
		if child == nil {
			continue
		}
		if err := child.image(filepath.Join(path, name), reach); err != nil {
			return err
		}
	}
	return nil
}
