package wire

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// cipherConn lies under TLS and carries many of its records in one system call. It also lets a FrameReader and a
// Sender use TLS without waiting, which crypto/tls alone cannot do. For any other user it is the bare socket.
type cipherConn struct {
	net.Conn
	raw syscall.RawConn

	// Only the reading goroutine uses these. arrived lies in inbox.
	inbox      *buffer
	arrived    []byte
	decrypting bool
	// These carry a call into syscall and back.
	wantedBytes int
	failure     error
	syscall     func(fd uintptr) bool

	mu sync.Mutex
	// While there is an outbox, all that TLS writes joins unsent, which keeps its records in order.
	outbox *buffer
	unsent []byte
}

// UnderTLS prepares a TCP connection to be given to crypto/tls, and then to a FrameReader or a Sender.
func UnderTLS(socket net.Conn) net.Conn {
	raw := rawSocket(socket)
	if raw == nil {
		return socket
	}
	c := &cipherConn{Conn: socket, raw: raw}
	c.syscall = c.call
	return c
}

func cipherOf(c net.Conn) (*tls.Conn, *cipherConn) {
	if secure, ok := c.(*tls.Conn); ok {
		if under, ok := secure.NetConn().(*cipherConn); ok {
			return secure, under
		}
	}
	return nil, nil
}

// errNoneArrived is an error after which crypto/tls can be read again.
var errNoneArrived = os.ErrDeadlineExceeded

func (c *cipherConn) Read(p []byte) (int, error) {
	if len(c.arrived) == 0 {
		if c.decrypting {
			return 0, errNoneArrived
		}
		return c.Conn.Read(p)
	}
	n := copy(p, c.arrived)
	if c.arrived = c.arrived[n:]; len(c.arrived) == 0 {
		c.inbox.drop()
		c.inbox, c.arrived = nil, nil
	}
	return n, nil
}

// decrypt fills room from the records that have arrived. It never waits.
func (c *cipherConn) decrypt(secure *tls.Conn, room []byte) (filled int, err error) {
	c.decrypting = true
	for err == nil && filled < len(room) {
		var n int
		n, err = secure.Read(room[filled:])
		filled += n
	}
	c.decrypting = false
	return filled, err
}

// receive waits for more records, and takes about wantedBytes of them. It holds no buffer meanwhile.
func (c *cipherConn) receive(wantedBytes int) error {
	c.wantedBytes = min(wantedBytes, maxReadAheadBytes)
	if err := c.raw.Read(c.syscall); err != nil {
		return err
	}
	return c.failure
}

func (c *cipherConn) call(fd uintptr) (done bool) {
	inbox := takeBuffer(c.wantedBytes)
	n, err := readSocket(fd, inbox.bytes)
	if n > 0 {
		c.inbox, c.arrived, c.failure = inbox, inbox.bytes[:n], nil
		return true
	}
	inbox.drop()
	if c.failure = err; err == nil {
		c.failure = io.EOF
	}
	return !errors.Is(err, syscall.EAGAIN)
}

func (c *cipherConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outbox == nil {
		return c.Conn.Write(p)
	}
	c.unsent = append(c.unsent, p...)
	return len(p), nil
}

// encrypt turns p into records for drain. After the handshake it never waits.
func (c *cipherConn) encrypt(secure *tls.Conn, p []byte) error {
	if err := secure.Handshake(); err != nil {
		return err
	}
	c.mu.Lock()
	c.outbox = takeBuffer(len(p) + len(p)/8)
	c.unsent = c.outbox.bytes[:0]
	c.mu.Unlock()
	_, err := secure.Write(p)
	return err
}

// drain passes the unsent records to write until it fails or they are gone.
func (c *cipherConn) drain(write func([]byte) (int, error)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.unsent) > 0 {
		records := c.unsent
		c.mu.Unlock() // or closing TLS, which writes, would wait for a stalled peer
		n, err := write(records)
		c.mu.Lock()
		if c.unsent = c.unsent[n:]; err != nil {
			return err
		}
	}
	c.outbox.drop()
	c.outbox, c.unsent = nil, nil
	return nil
}
