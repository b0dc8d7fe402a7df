//go:build !linux

package wire

import "golang.org/x/sys/unix"

const pollPeerClosed = unix.POLLHUP

// setCork does nothing: clearing TCP_NOPUSH on macOS does not send what was held back.
func setCork(uintptr, int) {}
