package wire

import (
	"net"
	"sync"
)

// gatherConn lies under TLS and turns the records of one large write into one system call.
type gatherConn struct {
	net.Conn
	mu       sync.Mutex
	gathered []byte // nil unless gathering
}

func (c *gatherConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered == nil {
		return c.Conn.Write(p)
	}
	c.gathered = append(c.gathered, p...)
	return len(p), nil
}

// writeThrough writes p to secure, which is the TLS connection on top of c.
func (c *gatherConn) writeThrough(secure net.Conn, p []byte) (int, error) {
	room := takeBuffer(2 * len(p))
	defer room.drop()
	c.mu.Lock()
	c.gathered = room.bytes[:0]
	c.mu.Unlock()

	n, err := secure.Write(p)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		_, err = c.Conn.Write(c.gathered)
	}
	c.gathered = nil
	return n, err
}
