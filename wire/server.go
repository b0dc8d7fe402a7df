package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
)

const acceptRetryDelay = 50 * time.Millisecond

// Limits may change while a server runs.
type Limits struct {
	// MaxIdle closes a connection without traffic or unanswered requests. Zero or less is no limit.
	MaxIdle time.Duration
	// LoginTime closes a connection on which LoggedIn has not been called.
	LoginTime time.Duration
	// MaxConnections is lowered to leave a third of the process's file descriptors for logs, peers and the bucket.
	MaxConnections, MaxConnectionsPerIP int
}

// Options configure a Server.
type Options struct {
	Limits func() Limits
	// RequestMemoryBytes is the budget for all requests being read and handled.
	RequestMemoryBytes int64
	Logger             *slog.Logger
	Metrics            prometheus.Registerer
}

// Server runs the connections of any number of listeners under shared limits.
type Server struct {
	limits    func() Limits
	fileLimit int
	budget    *budget
	logger    *slog.Logger
	logRate   *rate.Limiter
	metrics   *metrics
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup

	mu        sync.Mutex
	conns     map[*Conn]struct{}
	byAddress map[netip.Addr]int
}

// NewServer returns a server that has no listener yet.
func NewServer(o Options) *Server {
	s := &Server{
		limits: o.Limits, fileLimit: math.MaxInt32, budget: newBudget(o.RequestMemoryBytes),
		logger: cmp.Or(o.Logger, slog.Default()), logRate: rate.NewLimiter(1, 20), metrics: newMetrics(o.Metrics),
		conns: map[*Conn]struct{}{}, byAddress: map[netip.Addr]int{},
	}
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		s.fileLimit = int(min(files.Cur, math.MaxInt32)) / 3 * 2
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.running.Go(s.watchConnections)
	return s
}

// Serve accepts connections until the listener or the server is closed, with TLS unless secure is nil.
// open runs on each new connection's goroutine, before any TLS handshake.
func (s *Server) Serve(listener net.Listener, secure *tls.Config, open func(*Conn) (Session, error)) {
	defer context.AfterFunc(s.ctx, func() { _ = listener.Close() })()
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.warn("cannot accept a connection", "listener", listener.Addr(), "error", err)
			time.Sleep(acceptRetryDelay)
			continue
		}
		if secure != nil {
			socket = tls.Server(UnderTLS(socket), secure)
		}
		if err := s.start(socket, open); err != nil {
			if !errors.Is(err, context.Canceled) {
				s.reportDrop(socket, "limit", err.Error())
			}
			_ = transport(socket).Close()
		}
	}
}

func (s *Server) start(socket net.Conn, open func(*Conn) (Session, error)) error {
	remote, _ := netip.ParseAddrPort(socket.RemoteAddr().String())
	address, limits := remote.Addr().Unmap(), s.limits()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		resetOnClose(socket, true)
		return s.ctx.Err()
	case len(s.conns) >= min(limits.MaxConnections, s.fileLimit):
		return fmt.Errorf("%d connections are open: raise max.connections or the limit on open files", len(s.conns))
	case s.byAddress[address] >= limits.MaxConnectionsPerIP:
		return fmt.Errorf("its address has %d connections: raise max.connections.per.ip", s.byAddress[address])
	}
	resetOnClose(socket, true) // until Conn.count ends that
	now := time.Now()
	c := &Conn{
		server: s, socket: socket, address: address, frames: NewFrameReader(socket, math.MaxInt32), sender: NewSender(socket),
		answered: make(chan struct{}, 1), watch: watch{opened: now, active: now, verified: now},
	}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	s.conns[c] = struct{}{}
	s.byAddress[address]++
	s.metrics.connections.Inc()
	s.running.Go(func() {
		defer s.forget(c)
		c.serve(open)
	})
	return nil
}

func (s *Server) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	if s.byAddress[c.address]--; s.byAddress[c.address] == 0 {
		delete(s.byAddress, c.address)
	}
	s.metrics.connections.Dec()
}

func (s *Server) connections() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

func (s *Server) watchConnections() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		now, conns := time.Now(), s.connections()
		// All are judged before any is closed, or a request that came once there was room could be doubted with the crowd.
		var condemned []*Conn
		for _, c := range conns {
			if reason, detail := c.watch.verdict(c, s.limits(), now); reason != "" && c.ctx.Err() == nil {
				s.reportDrop(c.socket, reason, detail)
				condemned = append(condemned, c)
			}
		}
		for _, c := range condemned {
			c.Close()
		}
		s.shedUnsent(conns, now)
	}
}

// reportDrop counts a closed connection, and logs it if there is something to say.
func (s *Server) reportDrop(socket net.Conn, reason, detail string) {
	s.metrics.dropped.WithLabelValues(reason).Inc()
	if detail != "" {
		s.warn("closing a client connection", "client", socket.RemoteAddr(), "cause", detail)
	}
}

// warn is rate limited, because strangers can cause it.
func (s *Server) warn(message string, args ...any) {
	if s.logRate.Allow() {
		s.logger.Warn(message, args...)
	}
}

// Close closes every listener and connection, and waits for the handlers to return.
func (s *Server) Close() {
	s.cancel()
	for _, c := range s.connections() {
		c.Flush()
		c.Close()
	}
	s.running.Wait()
}
