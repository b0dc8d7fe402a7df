package wire

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

type closable struct {
	net.Conn
	closed bool
}

func (c *closable) Close() error { c.closed = true; return nil }

func TestAConnectionIsClosedByLaterOnesUnlessSpared(t *testing.T) {
	newest, first, spared := NewNewest(2), new(closable), new(closable)
	tooLate := newest.Add(first)
	newest.Add(spared)()
	require.False(t, first.closed)
	third := new(closable)
	newest.Add(third)
	require.True(t, first.closed)
	tooLate()
	newest.Add(new(closable))
	newest.Add(new(closable))
	require.False(t, spared.closed)
	require.True(t, third.closed)
}
