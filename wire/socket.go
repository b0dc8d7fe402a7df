package wire

import (
	"crypto/tls"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// rawSocket returns nil unless the bytes of c are those of a TCP socket.
func rawSocket(c net.Conn) syscall.RawConn {
	if tcp, ok := c.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// transport is the connection under any TLS. Closing it never waits to say goodbye.
func transport(c net.Conn) net.Conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if under, ok := c.(*cipherConn); ok {
		return under.Conn
	}
	return c
}

// resetOnClose chooses whether closing the connection, or the end of the process, resets it.
func resetOnClose(c net.Conn, reset bool) {
	if tcp, ok := transport(c).(*net.TCPConn); ok {
		lingerSeconds := -1
		if reset {
			lingerSeconds = 0
		}
		_ = tcp.SetLinger(lingerSeconds) // fails only once the connection is closed
	}
}

// peerClosed notices a closed connection without reading from it.
func peerClosed(c net.Conn) (closed bool) {
	if raw := rawSocket(transport(c)); raw != nil {
		_ = raw.Control(func(fd uintptr) {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: pollPeerClosed}}, 0)
			closed = n > 0
		})
	}
	return closed
}

// readSocket reads from a socket that never blocks.
func readSocket(fd uintptr, p []byte) (n int, err error) {
	for {
		if n, err = unix.Read(int(fd), p); err != unix.EINTR {
			return n, err
		}
	}
}
