package wire

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// Up to maxPreadBytes of a file are cheaper to copy into a shared writev than to send by a call of their own.
	maxPreadBytes = 16 << 10
	// maxStepBytes bounds what one step copies.
	maxStepBytes = 128 << 10
	// maxVectors is under IOV_MAX everywhere.
	maxVectors = 512
)

var errSocketFull = errors.New("the socket is full")

// writer sends one list of parts, a system call at a time. One goroutine uses it at a time.
type writer struct {
	conn   net.Conn
	raw    syscall.RawConn // nil if writes to conn can only wait
	secure *tls.Conn
	under  *cipherConn
	parts  []Part
	next   int
	corked bool
	// encryptedBytes of the parts are in records that have not all been sent.
	encryptedBytes int

	// These carry a call into syscall and back. The functions are bound once, to allocate nothing.
	vectors         [][]byte
	wait            bool
	written         int
	failure         error
	syscall         func(fd uintptr) bool
	corkOn, corkOff func(fd uintptr)
}

func (w *writer) init(c net.Conn) {
	w.conn, w.raw, w.syscall = c, rawSocket(c), w.call
	w.corkOn, w.corkOff = func(fd uintptr) { setCork(fd, 1) }, func(fd uintptr) { setCork(fd, 0) }
	if w.secure, w.under = cipherOf(c); w.under != nil {
		w.raw = w.under.raw
	}
}

// load takes the parts, and returns the list that was last sent for reuse.
func (w *writer) load(parts []Part) (spare []Part) {
	spare, w.parts, w.next = w.parts[:0], parts, 0
	return spare
}

func (w *writer) empty() bool { return w.next == len(w.parts) }

// advance moves past n written bytes, and releases the parts that are done.
func (w *writer) advance(n int) {
	for ; !w.empty(); w.next++ {
		p := &w.parts[w.next]
		if size := p.Size(); n >= size {
			n -= size
			p.release()
			*p = Part{}
			continue
		}
		if p.File != nil {
			p.Offset, p.Length = p.Offset+int64(n), p.Length-n
		} else {
			p.Bytes = p.Bytes[n:]
		}
		return
	}
}

func (w *writer) discard() int {
	size := sizeOf(w.parts[w.next:])
	w.advance(size)
	return size
}

// step makes one write. Unless told to wait it may return errSocketFull.
func (w *writer) step(wait bool) (n int, err error) {
	if w.advance(0); w.empty() {
		return 0, nil
	}
	switch {
	case w.under != nil:
		n, err = w.stepSecure(wait)
	case w.raw != nil:
		n, err = w.stepSocket(wait)
	default:
		n, err = w.join(w.conn.Write)
	}
	w.advance(n)
	return n, err
}

func (w *writer) stepSocket(wait bool) (int, error) {
	if err := w.collectVectors(); err != nil {
		return 0, err
	}
	if more := max(len(w.vectors), 1) < len(w.parts)-w.next; more && !w.corked {
		w.corked = true
		_ = w.raw.Control(w.corkOn)
	}
	return w.send(wait)
}

// stepSecure counts bytes as written only once all their records have been.
func (w *writer) stepSecure(wait bool) (n int, err error) {
	if w.encryptedBytes == 0 {
		w.encryptedBytes, err = w.join(func(p []byte) (int, error) { return len(p), w.under.encrypt(w.secure, p) })
	}
	if err == nil {
		err = w.under.drain(func(records []byte) (int, error) {
			w.vectors = append(w.vectors[:0], records)
			return w.send(wait)
		})
	}
	if !errors.Is(err, errSocketFull) {
		n, w.encryptedBytes = w.encryptedBytes, 0
	}
	return n, err
}

func (w *writer) send(wait bool) (int, error) {
	w.wait, w.written, w.failure = wait, 0, nil
	err := w.raw.Write(w.syscall)
	clear(w.vectors)
	if err == nil {
		err = w.failure
	}
	return w.written, err
}

func (w *writer) uncork() {
	if w.corked {
		w.corked = false
		_ = w.raw.Control(w.corkOff)
	}
}

// collectVectors lists the leading parts that are in memory, reading small spans of files into it.
func (w *writer) collectVectors() error {
	w.vectors = w.vectors[:0]
	var room *buffer
	var free []byte
	for i := w.next; i < len(w.parts) && len(w.vectors) < maxVectors; i++ {
		p := &w.parts[i]
		if p.File != nil {
			if room == nil && p.Length <= maxPreadBytes {
				room = takeBuffer(min(maxStepBytes, (len(w.parts)-i)*p.Length))
				defer room.drop() // this branch runs once
				free = room.bytes
			}
			if p.Length > min(maxPreadBytes, len(free)) {
				break
			}
			if err := readSpan(*p, free[:p.Length]); err != nil {
				return err
			}
			p.release()
			room.users.Add(1)
			*p, free = Part{Bytes: free[:p.Length], Release: room.release}, free[p.Length:]
		}
		w.vectors = append(w.vectors, p.Bytes)
	}
	return nil
}

func readSpan(p Part, into []byte) error {
	if _, err := p.File.ReadAt(into, p.Offset); err != nil {
		return fmt.Errorf("read %s: %w", p.File.Name(), err)
	}
	return nil
}

// call writes the vectors or, if there are none, the file part that is next.
func (w *writer) call(fd uintptr) (done bool) {
	var n int
	var err error
	switch len(w.vectors) {
	case 0:
		p := &w.parts[w.next]
		offset := p.Offset
		n, err = unix.Sendfile(int(fd), int(p.File.Fd()), &offset, p.Length)
	case 1:
		n, err = unix.Write(int(fd), w.vectors[0])
	default:
		n, err = unix.Writev(int(fd), w.vectors)
	}
	switch {
	case n > 0 || errors.Is(err, unix.EINTR):
		w.written = max(n, 0)
	case errors.Is(err, unix.EAGAIN):
		if w.wait {
			return false
		}
		w.failure = errSocketFull
	case err == nil:
		w.failure = io.ErrUnexpectedEOF // the file is shorter than the part
	default:
		w.failure = err
	}
	return true
}

// join passes the leading parts to write as one, because each write costs TLS a record.
func (w *writer) join(write func([]byte) (int, error)) (int, error) {
	if p := w.parts[w.next]; p.File == nil && (len(p.Bytes) >= maxStepBytes || w.next == len(w.parts)-1) {
		return write(p.Bytes[:min(len(p.Bytes), maxStepBytes)])
	}
	room := takeBuffer(maxStepBytes)
	defer room.drop()
	filled := 0
	for i := w.next; i < len(w.parts) && filled < maxStepBytes; i++ {
		p := w.parts[i]
		into := room.bytes[filled:min(filled+p.Size(), maxStepBytes)]
		if p.File == nil {
			copy(into, p.Bytes)
		} else if err := readSpan(p, into); err != nil {
			return 0, err
		}
		filled += len(into)
	}
	return write(room.bytes[:filled])
}
