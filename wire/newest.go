package wire

import (
	"net"
	"sync/atomic"
)

// Newest closes a connection once a set number of later ones have come. On a port that strangers can reach, they then
// neither take the descriptors that the logs need nor keep anybody out.
type Newest struct {
	ring []atomic.Pointer[net.Conn]
	next int
}

// NewNewest keeps so many connections.
func NewNewest(count int) *Newest { return &Newest{ring: make([]atomic.Pointer[net.Conn], count)} }

// Add is for the goroutine that accepts. Any goroutine may call spare, after which conn is left open.
func (n *Newest) Add(conn net.Conn) (spare func()) {
	place := &n.ring[n.next]
	n.next = (n.next + 1) % len(n.ring)
	if oldest := place.Swap(&conn); oldest != nil {
		_ = (*oldest).Close() // it nearly always is already
	}
	return func() { place.CompareAndSwap(&conn, nil) }
}
