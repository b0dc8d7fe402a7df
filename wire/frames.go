package wire

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
)

const (
	lengthBytes = 4
	// maxReadAheadBytes is the most that is read without knowing where the frame ends.
	maxReadAheadBytes = 256 << 10
	// A read that completes a frame above largeFrameBytes stops tailBytes past it, which leaves little to move.
	largeFrameBytes = 64 << 10
	tailBytes       = 1 << 10
	// maxGuessBytes is the largest buffer that is taken on the strength of earlier frames.
	maxGuessBytes = 2 << 20
)

// ErrFrameSize means that a frame's length is negative or over the limit.
var ErrFrameSize = errors.New("bad frame size")

// FrameReader reads frames that start with a 4-byte length. One read may bring many.
// It borrows a buffer for as long as it has bytes, and gives it back before it waits.
type FrameReader struct {
	conn          net.Conn
	raw           syscall.RawConn // nil under TLS
	secure        *tls.Conn
	under         *cipherConn
	maxFrameBytes int
	received      atomic.Int64

	held       *buffer
	start, end int
	// guessBytes sizes the next buffer.
	guessBytes int

	// These carry a call into syscall and back.
	needBytes int
	failure   error
	syscall   func(fd uintptr) bool
}

// NewFrameReader takes over all reading from c.
func NewFrameReader(c net.Conn, maxFrameBytes int) *FrameReader {
	r := &FrameReader{conn: c, raw: rawSocket(c), maxFrameBytes: maxFrameBytes}
	r.secure, r.under = cipherOf(c)
	r.syscall = r.call
	return r
}

// Next returns a frame without its length. It is valid until the next call, and the caller may change it.
// The error is io.EOF if the connection ended between frames.
func (r *FrameReader) Next() ([]byte, error) {
	size, err := r.peekSize()
	if err != nil {
		return nil, err
	}
	frame, err := r.peek(lengthBytes + size)
	if err != nil {
		return nil, err
	}
	r.start, r.needBytes = r.start+len(frame), 0
	r.guessBytes = min(max(r.guessBytes-r.guessBytes/16, len(frame)+tailBytes), maxGuessBytes)
	return frame[lengthBytes:], nil
}

// More reports whether a whole frame is buffered, so that Next will not wait.
func (r *FrameReader) More() bool {
	return r.end-r.start >= lengthBytes && int(binary.BigEndian.Uint32(r.held.bytes[r.start:])) <= r.end-r.start-lengthBytes
}

// Retain keeps the latest frame valid until release has run, once. It allocates nothing.
func (r *FrameReader) Retain() (release func()) {
	r.held.users.Add(1)
	return r.held.release
}

func (r *FrameReader) peekSize() (int, error) {
	prefix, err := r.peek(lengthBytes)
	if err != nil {
		return 0, err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if size < 0 || size > r.maxFrameBytes {
		return 0, fmt.Errorf("%w: %d bytes, where the limit is %d", ErrFrameSize, size, r.maxFrameBytes)
	}
	return size, nil
}

// peek returns the next n bytes without consuming them.
func (r *FrameReader) peek(n int) ([]byte, error) {
	for r.end-r.start < n {
		r.needBytes = n
		if err := r.read(); err != nil {
			if errors.Is(err, io.EOF) && r.end > r.start {
				err = io.ErrUnexpectedEOF
			}
			r.start = r.end
			r.rest()
			return nil, err
		}
	}
	return r.held.bytes[r.start : r.start+n : r.start+n], nil
}

func (r *FrameReader) read() error {
	switch {
	case r.under != nil:
		return r.readSecure()
	case r.raw == nil:
		return r.readStream()
	}
	r.failure = nil
	if err := r.raw.Read(r.syscall); err != nil {
		return err
	}
	return r.failure
}

func (r *FrameReader) readSecure() error {
	for err := r.secure.Handshake(); ; err = r.under.receive(max(r.needBytes, r.guessBytes)) {
		if err != nil {
			return err
		}
		room := r.room()
		n, err := r.under.decrypt(r.secure, room)
		if n > 0 {
			r.filled(n, len(room))
			return nil // TLS repeats any error that matters
		}
		if !errors.Is(err, errNoneArrived) {
			return err
		}
		r.rest()
	}
}

// readStream is for a connection that is no socket.
func (r *FrameReader) readStream() error {
	room := r.room()
	n, err := r.conn.Read(room)
	if r.filled(n, len(room)); n > 0 {
		return nil
	}
	return err
}

func (r *FrameReader) call(fd uintptr) (done bool) {
	room := r.room()
	n, err := readSocket(fd, room)
	switch {
	case n > 0:
		r.filled(n, len(room))
	case errors.Is(err, syscall.EAGAIN):
		r.rest()
		return false
	case err == nil:
		r.failure = io.EOF
	default:
		r.failure = err
	}
	return true
}

func (r *FrameReader) filled(n, roomBytes int) {
	r.end += n
	r.received.Add(int64(n))
	if n == roomBytes && r.guessBytes < maxReadAheadBytes {
		r.guessBytes = min(2*len(r.held.bytes), maxReadAheadBytes)
	}
}

// room returns the space for the next read, in a buffer where needBytes fit.
func (r *FrameReader) room() []byte {
	wanted := max(r.needBytes+tailBytes, r.guessBytes)
	fits := r.held != nil && r.start+r.needBytes <= len(r.held.bytes)
	if !fits || r.start > 0 && r.end-r.start <= tailBytes {
		r.move(wanted, r.held != nil && len(r.held.bytes) >= wanted && r.held.users.Load() == 1)
	}
	limit := r.start + maxReadAheadBytes
	if r.needBytes > largeFrameBytes {
		limit = r.start + r.needBytes + tailBytes
	}
	return r.held.bytes[r.end:min(limit, len(r.held.bytes))]
}

// move puts the unread bytes at the start of a buffer.
func (r *FrameReader) move(size int, inPlace bool) {
	old := r.held
	if !inPlace {
		r.held = takeBuffer(size)
	}
	if old != nil {
		copy(r.held.bytes, old.bytes[r.start:r.end])
	}
	r.start, r.end = 0, r.end-r.start
	if old != nil && !inPlace {
		old.drop()
	}
}

// rest gives back the memory that is not needed during a wait.
func (r *FrameReader) rest() {
	switch needed := max(r.needBytes, r.end-r.start); {
	case r.held == nil:
	case r.start == r.end:
		r.held.drop()
		r.held, r.start, r.end = nil, 0, 0
	case needed <= largeFrameBytes && len(r.held.bytes) > maxReadAheadBytes:
		r.move(needed, false)
	}
}
