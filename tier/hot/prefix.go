package hot

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"

	"firn/wire/batch"
)

const prefixHeaderBytes = envelopeBytes + 3*8

// Prefix describes a local copy of all that the bucket held of a partition at one time.
type Prefix struct{ End, CompactedEnd, SizeBytes int64 }

type prefix struct {
	Prefix
	file *handle
}

// Prefix describes the stored prefix. It is zero when there is none.
func (l *Log) Prefix() Prefix {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.prefix == nil {
		return Prefix{}
	}
	return l.prefix.Prefix
}

// StorePrefix replaces the prefix, durably, by the batches that fill emits.
func (l *Log) StorePrefix(end, compactedEnd int64, fill func(emit func(batch.Batch) error) error) error {
	fs, draft := l.disk.fs, filepath.Join(l.disk.dir, trashName, rand.Text())
	described, err := writePrefix(fs, draft, Prefix{End: end, CompactedEnd: compactedEnd}, fill)
	if err == nil {
		err = l.installPrefix(draft, described)
	}
	if err != nil {
		return errors.Join(err, fs.Remove(draft))
	}
	_, err = l.Sync()
	return err
}

func writePrefix(fs FS, path string, p Prefix, fill func(emit func(batch.Batch) error) error) (_ Prefix, err error) {
	file, err := fs.Open(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return p, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	out := bufio.NewWriterSize(io.NewOffsetWriter(file, prefixHeaderBytes), scanBufferBytes)
	err = fill(func(b batch.Batch) error {
		p.SizeBytes += int64(len(b))
		_, err := out.Write(b)
		return err
	})
	if err := errors.Join(err, out.Flush()); err != nil {
		return p, err
	}
	if _, err := file.WriteAt(envelope(prefixMagic, p), 0); err != nil {
		return p, err
	}
	return p, file.SyncData()
}

func (l *Log) installPrefix(draft string, p Prefix) error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.repair(); err != nil {
		return err
	}
	if err := l.makeFolder(); err != nil {
		return err
	}
	if err := l.disk.fs.Rename(draft, filepath.Join(l.dir, prefixName)); err != nil {
		return err
	}
	l.dropPrefix()
	l.usePrefix(p)
	l.entriesChanged = true
	return nil
}

func (l *Log) usePrefix(p Prefix) {
	l.prefix = &prefix{p, l.disk.pool.handle(filepath.Join(l.dir, prefixName))}
	l.grow(p.SizeBytes)
}

func (l *Log) dropPrefix() {
	if l.prefix != nil {
		l.prefix.file.retire()
		l.grow(-l.prefix.SizeBytes)
		l.prefix = nil
	}
}

// openPrefix ignores a prefix that is damaged, since the bucket has another copy.
func (l *Log) openPrefix() error {
	file, err := os.Open(filepath.Join(l.dir, prefixName))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	header, err := io.ReadAll(io.LimitReader(file, prefixHeaderBytes))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	var p Prefix
	if _, err = openEnvelope(prefixMagic, header, &p); err == nil {
		l.usePrefix(p)
	} else if !unusable(err) {
		return err
	}
	return nil
}

// ScanPrefix passes fn each verified batch of the prefix and returns its end. A damaged prefix is dropped.
func (l *Log) ScanPrefix(fn func(batch.Batch) error) (end int64, err error) {
	l.mu.Lock()
	p := l.prefix
	if p == nil {
		l.mu.Unlock()
		return 0, nil
	}
	file, err := p.file.acquire()
	l.mu.Unlock()
	if err != nil {
		return 0, err
	}
	defer p.file.release()
	c := newCursor(file, p.file.path, prefixHeaderBytes, prefixHeaderBytes+p.SizeBytes)
	defer c.close()
	err = c.each(func(b batch.Batch) error {
		if b.BaseOffset() < end || b.LastOffset() >= p.End {
			return c.damaged("the offsets are out of order")
		}
		end = b.LastOffset() + 1
		return fn(b)
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(err, ErrDamaged) && l.prefix == p {
		l.dropPrefix()
	}
	return p.End, err
}
