package harness

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

// Direction is one half of a proxied connection.
type Direction int

const (
	Requests Direction = iota // towards the target
	Replies                   // from the target
)

// Fault is what happens to bytes on their way.
type Fault struct {
	Hold  bool // nothing arrives until the fault ends, as when packets are dropped
	Delay time.Duration
}

// flow is one direction of the connections of one caller, or of any if nil.
type flow struct {
	caller    *Node
	direction Direction
}

// Proxy forwards TCP connections to a target, and can hold, delay or reset them.
type Proxy struct {
	Address string

	target   string
	identify func(net.Conn) *Node

	mu     sync.Mutex
	faults map[flow]Fault
	links  context.Context // the open connections end with it
	reset  context.CancelFunc
}

// NewProxy starts a proxy in front of a loopback address.
func NewProxy(t T, target string) *Proxy {
	return newProxy(t, target, func(net.Conn) *Node { return nil })
}

func newProxy(t T, target string, identify func(net.Conn) *Node) *Proxy {
	p := &Proxy{Address: FreeAddress(t), target: target, identify: identify, faults: map[flow]Fault{}}
	p.links, p.reset = context.WithCancel(context.Background())
	listener, err := net.Listen("tcp", p.Address)
	require.NoError(t, err)
	t.Cleanup(func() {
		listener.Close()
		p.Reset()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(conn)
		}
	}()
	return p
}

// Impair applies a fault to one direction of every connection.
func (p *Proxy) Impair(direction Direction, fault Fault) { p.impair(flow{nil, direction}, fault) }

func (p *Proxy) impair(f flow, fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults[f] = fault
}

// Heal ends all faults.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.faults)
}

// Reset closes the open connections.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reset()
	p.links, p.reset = context.WithCancel(context.Background())
}

// half is one direction of one connection. Finding its caller is slow, so that
// waits until some fault is in force.
type half struct {
	caller    func() *Node
	direction Direction
}

func (p *Proxy) fault(h half) Fault {
	p.mu.Lock()
	faults := maps.Clone(p.faults)
	p.mu.Unlock()
	if len(faults) == 0 {
		return Fault{}
	}
	return cmp.Or(faults[flow{h.caller(), h.direction}], faults[flow{nil, h.direction}])
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.links)
	p.mu.Unlock()
	defer cancel()
	caller := sync.OnceValue(func() *Node { return p.identify(client) })
	go p.forward(ctx, cancel, half{caller, Requests}, client, server)
	go p.forward(ctx, cancel, half{caller, Replies}, server, client)
	<-ctx.Done()
}

// chunk is what one read brought. One without bytes is the end of the stream,
// which is held and delayed like any other.
type chunk struct {
	bytes []byte
	due   time.Time
}

func (p *Proxy) forward(ctx context.Context, done func(), f half, from, to net.Conn) {
	defer done()
	chunks := make(chan chunk, 64)
	go p.read(ctx, f, from, chunks)
	for c := range chunks {
		if wait := time.Until(c.due); wait > 0 {
			Sleep(ctx, wait)
		}
		for p.fault(f).Hold && ctx.Err() == nil {
			Sleep(ctx, 10*time.Millisecond)
		}
		if len(c.bytes) == 0 || ctx.Err() != nil {
			return
		}
		if _, err := to.Write(c.bytes); err != nil {
			return
		}
	}
}

func (p *Proxy) read(ctx context.Context, f half, from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, 64<<10)
	for n := 1; n > 0; {
		n, _ = from.Read(buffer)
		select {
		case chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(p.fault(f).Delay)}:
		case <-ctx.Done():
			return
		}
	}
}
