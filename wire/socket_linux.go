package wire

import "golang.org/x/sys/unix"

// pollPeerClosed is the poll event of a socket whose other end has closed.
const pollPeerClosed = unix.POLLRDHUP

// setCork holds back short packets, so that headers share packets with the file bytes around them.
func setCork(fd uintptr, on int) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, on)
}
