package harness

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// Cut holds back all that one agent sends another, whichever of them dialled.
// The other direction and clients are not affected.
func (f *Firn) Cut(from, to *Node) { f.impair(from, to, Fault{Hold: true}) }

// Isolate cuts an agent off from all others, both ways.
func (f *Firn) Isolate(n *Node) {
	for _, other := range f.Nodes {
		if other != n {
			f.Cut(n, other)
			f.Cut(other, n)
		}
	}
}

// Delay makes all that one agent sends another arrive late.
func (f *Firn) Delay(from, to *Node, by time.Duration) { f.impair(from, to, Fault{Delay: by}) }

// Heal ends every Cut and Delay. What was held back now arrives.
func (f *Firn) Heal() {
	for _, n := range f.Nodes {
		n.proxy.Heal()
	}
}

// ResetLinks closes every connection between agents, losing what was held back.
func (f *Firn) ResetLinks() {
	for _, n := range f.Nodes {
		n.proxy.Reset()
	}
}

func (f *Firn) impair(from, to *Node, fault Fault) {
	require.True(f.t, f.options.Proxied, "network faults need FirnOptions.Proxied")
	to.proxy.impair(flow{from, Requests}, fault)
	from.proxy.impair(flow{to, Replies}, fault)
}

// network knows which agent is behind a connection, though all dial from 127.0.0.1.
type network struct {
	mu    sync.Mutex
	nodes []*Node
}

func (w *network) add(n *Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes = append(w.nodes, n)
}

// caller finds the agent that holds the other end of conn, or nil.
func (w *network) caller(conn net.Conn) *Node {
	w.mu.Lock()
	nodes := w.nodes
	w.mu.Unlock()
	socket := dialledSocket(conn)
	for _, n := range nodes {
		if proc, err := n.proc(); err == nil {
			if files, _ := proc.FileDescriptorTargets(); slices.Contains(files, socket) {
				return n
			}
		}
	}
	return nil
}

// dialledSocket names the far end of a loopback connection as /proc/PID/fd does.
func dialledSocket(conn net.Conn) string {
	const none = "no socket"
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return none
	}
	from, to := conn.RemoteAddr().(*net.TCPAddr).Port, conn.LocalAddr().(*net.TCPAddr).Port
	// A read of the table can miss a row while other sockets come and go.
	for range 3 {
		sockets, _ := proc.NetTCP() //nolint:staticcheck // netlink is quicker, but this is quick enough
		for _, s := range sockets {
			if int(s.LocalPort) == from && int(s.RemPort) == to {
				return fmt.Sprintf("socket:[%d]", s.Inode)
			}
		}
	}
	return none
}
