package hot

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"firn/wire/batch"
)

const (
	scanBufferBytes   = 256 << 10
	maxPooledBytes    = 2 << 20
	headerWindowBytes = 8 << 10
	magicPosition     = 16
)

var (
	scanBuffers = sync.Pool{New: func() any { return new(make([]byte, scanBufferBytes)) }}
	// errStop ends a scan early without being a failure.
	errStop = errors.New("stop")
)

// A cursor reads the batches of one file through a buffer.
type cursor struct {
	file      io.ReaderAt
	path      string
	position  int64
	sizeBytes int64

	pooled *[]byte
	buffer []byte
	window []byte // the bytes from position on that were read already
}

func newCursor(file io.ReaderAt, path string, position, sizeBytes int64) *cursor {
	pooled := scanBuffers.Get().(*[]byte)
	return &cursor{file: file, path: path, position: position, sizeBytes: sizeBytes, pooled: pooled, buffer: *pooled}
}

// close keeps a buffer that has grown, or every read of large batches would allocate one.
func (c *cursor) close() {
	if len(c.buffer) <= maxPooledBytes {
		*c.pooled = c.buffer
	}
	scanBuffers.Put(c.pooled)
}

func (c *cursor) more() bool { return c.position < c.sizeBytes }

func (c *cursor) damaged(reason any) error {
	return fmt.Errorf("%w: %s at byte %d: %v", ErrDamaged, c.path, c.position, reason)
}

// fill makes the window at least needBytes long, reading up to aheadBytes if it has to read.
func (c *cursor) fill(needBytes, aheadBytes int) error {
	if len(c.window) >= needBytes {
		return nil
	}
	leftBytes := c.sizeBytes - c.position
	if int64(needBytes) > leftBytes {
		return c.damaged("the batch is cut short")
	}
	if needBytes > len(c.buffer) {
		c.buffer = make([]byte, needBytes+needBytes/8)
	}
	kept := copy(c.buffer, c.window)
	c.window = c.buffer[:min(int64(max(needBytes, aheadBytes)), leftBytes)]
	_, err := c.file.ReadAt(c.window[kept:], c.position+int64(kept))
	if errors.Is(err, io.EOF) {
		return c.damaged("the file is cut short")
	}
	if errors.Is(err, syscall.EIO) {
		return fmt.Errorf("%w: %w", ErrDamaged, err) // a bad sector, or a file system that checks its own sums
	}
	return err
}

// header returns the next batch's header alone, and the batch's length.
func (c *cursor) header(aheadBytes int) (batch.Batch, int, error) {
	if err := c.fill(batch.HeaderBytes, aheadBytes); err != nil {
		return nil, 0, err
	}
	size := batch.Size(c.window)
	if size < batch.HeaderBytes || int64(size) > c.sizeBytes-c.position || c.window[magicPosition] != 2 {
		return nil, 0, c.damaged("no batch starts here")
	}
	return c.window[:batch.HeaderBytes], size, nil
}

// batch returns the next batch with its checksum verified. It is valid until the cursor moves.
func (c *cursor) batch() (batch.Batch, error) {
	_, size, err := c.header(scanBufferBytes)
	if err == nil {
		err = c.fill(size, scanBufferBytes)
	}
	if err != nil {
		return nil, err
	}
	b := batch.Batch(c.window[:size])
	if err := b.CheckCRC(); err != nil {
		return nil, c.damaged(err)
	}
	if b.LastOffset() < b.BaseOffset() {
		return nil, c.damaged("the batch ends before it begins")
	}
	return b, nil
}

func (c *cursor) skip(sizeBytes int) {
	c.position += int64(sizeBytes)
	c.window = c.window[min(sizeBytes, len(c.window)):]
}

// A view is a segment as it was at one moment, readable without the log's mutex until it is released.
type view struct {
	summary
	file   File
	handle *handle
	index  index
	epochs Epochs

	segment    *segment
	trustedEnd int64 // for the offset at which it was opened
}

func (v *view) release() { v.handle.release() }

// seek walks headers to the last boundary within both limits, and returns the boundary after it too.
func (v *view) seek(maxOffset, maxPosition int64) (at, next boundary, err error) {
	if maxOffset >= v.End && maxPosition >= v.SizeBytes {
		at = boundary{v.End, v.SizeBytes}
		return at, at, nil
	}
	c := newCursor(v.file, v.handle.path, v.index.position(maxOffset-v.Base, maxPosition), v.SizeBytes)
	defer c.close()
	for walked := false; c.more(); walked = true {
		header, size, err := c.header(headerWindowBytes)
		if err != nil {
			return at, next, err
		}
		at = boundary{header.BaseOffset(), c.position}
		if at.offset < v.Base || at.offset > maxOffset || (walked && at != next) {
			return at, next, c.damaged("the offsets are out of order")
		}
		next = boundary{header.LastOffset() + 1, c.position + int64(size)}
		if next.offset > maxOffset || next.position > maxPosition {
			if at.offset < maxOffset && maxOffset < next.offset {
				_, err = c.batch() // a limit inside a batch is rare, and is also how a damaged header looks
			}
			return at, next, err
		}
		c.skip(size)
	}
	return at, next, c.damaged("the segment ends early")
}

// scan checks each batch between two boundaries, the fields outside its checksum too, and passes it to fn.
func (v *view) scan(from, to boundary, fn func(batch.Batch) error) error {
	c := newCursor(v.file, v.handle.path, from.position, to.position)
	defer c.close()
	offset := from.offset
	return c.each(func(b batch.Batch) error {
		if epoch := v.epochs.At(offset); b.BaseOffset() != offset || (epoch >= 0 && b.LeaderEpoch() != epoch) {
			return c.damaged("the batch has the wrong offset or leader epoch")
		}
		offset = b.LastOffset() + 1
		return fn(b)
	})
}

// each passes fn every remaining batch. While fn runs, the cursor's position is the batch's.
func (c *cursor) each(fn func(batch.Batch) error) error {
	for c.more() {
		b, err := c.batch()
		if err == nil {
			err = fn(b)
		}
		if err != nil {
			return err
		}
		c.skip(len(b))
	}
	return nil
}
