// Package peer carries everything that agents say to each other over one authenticated port.
package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"firn/agent/auth/certs"
	"firn/wire"
)

const (
	connectTimeout   = 2 * time.Second
	handshakeTimeout = 5 * time.Second
	acceptRetryDelay = 50 * time.Millisecond
	maxHandshakes    = 1024
)

// Options configure a Node.
type Options struct {
	Listener  net.Listener     // the Node closes it
	Address   string           // where others reach the listener; defaults to its own address
	Authority *certs.Authority // nil: no TLS and no authentication
	Cluster   string           // may be set later by SetCluster
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
}

// Node is one agent's end of all its links.
type Node struct {
	listener  net.Listener
	address   string
	authority *certs.Authority
	tls       *tls.Config
	logger    *slog.Logger
	refused   prometheus.Counter
	warnings  rate.Sometimes

	ctx       context.Context // ends on Close
	cancel    context.CancelFunc
	accepting sync.WaitGroup

	mu       sync.RWMutex
	cluster  string
	services map[string]func(net.Conn)
	methods  map[string]method
	links    map[string]*link
}

// New starts accepting links.
func New(o Options) *Node {
	n := &Node{
		listener:  o.Listener,
		address:   cmp.Or(o.Address, o.Listener.Addr().String()),
		authority: o.Authority,
		logger:    cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		warnings:  rate.Sometimes{Interval: time.Minute},
		cluster:   o.Cluster,
		services:  map[string]func(net.Conn){},
		methods:   map[string]method{},
		links:     map[string]*link{},
		refused: promauto.With(o.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "firn_peer_failed_handshakes_total",
			Help: "Connections to the peer port that lacked the secret or did not speak the peer protocol.",
		}),
	}
	if o.Authority != nil {
		n.tls = o.Authority.PeerTLS()
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.Handle(rpcService, n.serveCalls)
	n.accepting.Go(n.accept)
	return n
}

// Address is where other agents reach this one.
func (n *Node) Address() string { return n.address }

// SetCluster names the cluster that both ends of every later link must belong to.
func (n *Node) SetCluster(cluster string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cluster = cluster
}

// Tokens guard loopback ports that sit behind this one. Present the first and accept any.
// Without a secret the peer port itself is open, and the token only tells clusters apart.
func (n *Node) Tokens() []string {
	if n.authority != nil {
		return n.authority.Tokens()
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	return []string{n.cluster}
}

// Handle runs fn, on a goroutine of its own, for each link to the named service. fn owns the connection and closes it.
// A nil fn withdraws the service.
func (n *Node) Handle(service string, fn func(net.Conn)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if fn == nil {
		delete(n.services, service)
		return
	}
	n.services[service] = fn
}

// Dial opens a link to a service of the agent at address. Without a secret the result is a bare *net.TCPConn.
func (n *Node) Dial(ctx context.Context, address, service string) (net.Conn, error) {
	if n.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	raw, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := raw
	if n.tls != nil {
		conn = tls.Client(wire.UnderTLS(raw), n.tls)
	}
	n.mu.RLock()
	greeting := hello{cluster: n.cluster, service: service}
	n.mu.RUnlock()
	if err := handshake(ctx, raw, func() error { return greet(conn, greeting) }); err != nil {
		return nil, fmt.Errorf("link to the agent at %s: %w", address, err)
	}
	return conn, nil
}

// handshake bounds an exchange on raw, which it closes unless the exchange succeeds in time.
func handshake(ctx context.Context, raw net.Conn, exchange func() error) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	err := exchange()
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
	}
	return err
}

func (n *Node) accept() {
	handshakes := wire.NewNewest(maxHandshakes)
	for {
		raw, err := n.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			n.warnings.Do(func() { n.logger.Warn("cannot accept on the peer port", "error", err) })
			time.Sleep(acceptRetryDelay)
			continue
		}
		spare := handshakes.Add(raw)
		go func() {
			if conn, serve := n.admit(raw, spare); serve != nil {
				serve(conn)
			}
		}()
	}
}

// admit returns a nil service if it refused the connection. It calls spare before the other end learns that it is in.
func (n *Node) admit(raw net.Conn, spare func()) (conn net.Conn, serve func(net.Conn)) {
	conn = raw
	if n.tls != nil {
		conn = tls.Server(wire.UnderTLS(raw), n.tls)
	}
	err := handshake(n.ctx, raw, func() error {
		greeting, err := readHello(conn)
		spare()
		if err != nil {
			n.noteStranger(raw, err)
			return err
		}
		serve, err = n.find(greeting)
		return errors.Join(err, answer(conn, err))
	})
	if err != nil {
		return nil, nil
	}
	return conn, serve
}

func (n *Node) noteStranger(raw net.Conn, err error) {
	if hungUp(err) {
		return
	}
	n.refused.Inc()
	n.warnings.Do(func() {
		n.logger.Warn("refused a connection to the peer port; if it came from an agent, give both the same FIRN_SECRET",
			"from", raw.RemoteAddr().String(), "error", err)
	})
}

func (n *Node) find(greeting hello) (func(net.Conn), error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	switch serve := n.services[greeting.service]; {
	case greeting.version != protocolVersion:
		return nil, fmt.Errorf("it speaks peer protocol %d, not %d: upgrade the older agent", protocolVersion, greeting.version)
	case greeting.cluster != n.cluster && n.cluster == "":
		return nil, errors.New("it is still starting")
	case greeting.cluster != n.cluster:
		return nil, errors.New("it belongs to another cluster, or to another life of this one")
	case serve == nil:
		return nil, errors.New("it does not offer that service now")
	default:
		return serve, nil
	}
}

// Close stops listening and ends all calls. Links given to a service stay that service's to close.
func (n *Node) Close() error {
	n.cancel()
	err := n.listener.Close()
	n.accepting.Wait()
	return err
}
