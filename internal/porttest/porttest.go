// Package porttest gives tests loopback ports that a server can leave and come back to.
package porttest

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// Reserve returns an address to listen on, whose port the kernel gives to nobody else until the test ends.
// An open connection holds it, which keeps off those who ask for any free port but not one who names it.
func Reserve(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = dialled.Close() })
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = accepted.Close() })
	return listener.Addr().String()
}
