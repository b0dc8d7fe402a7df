package porttest

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReservedPortGoesOnlyToOneWhoNamesIt(t *testing.T) {
	listenOnce := func(address string) string {
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		return listener.Addr().String()
	}
	reserved := map[string]bool{}
	for range 100 {
		reserved[listenOnce(Reserve(t))] = true
	}
	for range 1000 {
		require.False(t, reserved[listenOnce("127.0.0.1:0")])
	}
}
