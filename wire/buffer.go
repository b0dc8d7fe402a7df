package wire

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	minBufferShift = 12
	maxBufferShift = 23
	minBufferBytes = 1 << minBufferShift
)

// pools has one pool for each power of two from 4 KiB to 8 MiB. Larger buffers are left to the collector.
var pools [maxBufferShift - minBufferShift + 1]sync.Pool

// buffer is pooled memory with a count of its users.
type buffer struct {
	bytes []byte
	users atomic.Int32
	pool  *sync.Pool
	// release is drop, bound once so that handing it out allocates nothing.
	release func()
}

// takeBuffer returns a buffer of at least size bytes, with one user.
func takeBuffer(size int) *buffer {
	var b *buffer
	var pool *sync.Pool
	if shift := bits.Len(uint(max(size, minBufferBytes) - 1)); shift <= maxBufferShift {
		pool, size = &pools[shift-minBufferShift], 1<<shift
		b, _ = pool.Get().(*buffer)
	}
	if b == nil {
		b = &buffer{bytes: make([]byte, size), pool: pool}
		b.release = b.drop
	}
	b.users.Store(1)
	return b
}

func (b *buffer) drop() {
	if b.users.Add(-1) == 0 && b.pool != nil {
		b.pool.Put(b)
	}
}

// part hands the first size bytes, and the caller's use of the buffer, to a Part.
func (b *buffer) part(size int) Part { return Part{Bytes: b.bytes[:size], Release: b.release} }
