package store

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	loopback         = "127.0.0.1"
	natsUser         = "firn"
	hostStartTimeout = 30 * time.Second

	// undialable is what a server tells others about its own address. NATS would dial that behind the peer port's back;
	// no such port exists, so the attempt ends before any packet is sent.
	undialable = loopback + ":65536"
)

// host is this agent's NATS server for one generation. Other agents reach it only through the peer port.
type host struct {
	generation generation
	server     *server.Server
	ctx        context.Context
	cancel     context.CancelFunc
	expiry     time.Time // of a generation that is only prepared
}

func clientService(g generation, storeID string) string { return "kv/" + g.ID + "/" + storeID }
func routeService(g generation, storeID string) string  { return "kv-route/" + g.ID + "/" + storeID }

func (s *Store) startHost(g generation, dir string) (_ *host, err error) {
	h := &host{generation: g}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			s.stopHost(h)
		}
	}()
	if err := dropIndexes(dir); err != nil {
		return nil, err
	}
	options := &server.Options{
		ServerName: s.storeID, NoSigs: true, DontListen: true, MaxPayload: 2 * maxEntryBytes,
		JetStream: true, StoreDir: dir, SyncAlways: true, DisableJetStreamBanner: true,
		// Left unset, these follow the space free at start, and a nearly full disk would stop all decisions.
		JetStreamMaxStore: 1 << 40, JetStreamMaxMemory: 1 << 30,
		CustomClientAuthentication: tokenCheck(s.peers.Tokens()),
	}
	if len(g.Voters) > 1 {
		if err := s.configureCluster(h.ctx, options, g); err != nil {
			return nil, err
		}
	}
	if h.server, err = server.NewServer(options); err != nil {
		return nil, err
	}
	h.server.SetLogger(natsLogger{s.logger.With("part", "nats", "generation", g.Number), s.stop, func() { s.giveUpVote(g) }}, false, false)
	h.server.Start()
	if s.ctx.Err() != nil {
		return nil, s.Err()
	}
	if !h.server.ReadyForConnections(hostStartTimeout) {
		return nil, errors.New("the embedded NATS server did not start")
	}
	s.peers.Handle(clientService(g, s.storeID), func(conn net.Conn) { splice(h.ctx, conn, h.server.InProcessConn) })
	if address := h.server.ClusterAddr(); address != nil {
		s.peers.Handle(routeService(g, s.storeID), func(link net.Conn) { acceptRoute(h.ctx, link, address) })
	}
	return h, nil
}

func (s *Store) stopHost(h *host) {
	s.peers.Handle(clientService(h.generation, s.storeID), nil)
	s.peers.Handle(routeService(h.generation, s.storeID), nil)
	if h.server != nil {
		h.server.Shutdown()
		h.server.WaitForShutdown()
	}
	h.cancel()
}

// splice joins a connection to a new one until either ends.
func splice(ctx context.Context, near net.Conn, dial func() (net.Conn, error)) {
	defer near.Close()
	far, err := dial()
	if err != nil {
		return
	}
	defer far.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		cancel()
	}
	go pump(near, far)
	go pump(far, near)
	<-ctx.Done()
}

// tokenCheck keeps other local users out of the loopback ports.
type tokenCheck []string

func (tokens tokenCheck) Check(client server.ClientAuthentication) bool {
	given := []byte(client.GetOpts().Password)
	return slices.ContainsFunc(tokens, func(token string) bool { return subtle.ConstantTimeCompare(given, []byte(token)) == 1 })
}

// natsLogger keeps NATS's routine complaints about absent voters out of the log: the store reports those itself.
type natsLogger struct {
	logger  *slog.Logger
	fail    func(error)
	damaged func()
}

func (l natsLogger) Noticef(format string, args ...any) { l.Debugf(format, args...) }
func (l natsLogger) Tracef(format string, args ...any)  { l.Debugf(format, args...) }

func (l natsLogger) Warnf(format string, args ...any) {
	// NATS has no other way to say that it has left a Raft group out, or is about to fail, for this reason.
	if strings.Contains(fmt.Sprintf(format, args...), "Snapshot corrupt") {
		l.damaged()
	}
	l.Debugf(format, args...)
}

func (l natsLogger) Debugf(format string, args ...any) {
	if l.logger.Enabled(context.Background(), slog.LevelDebug) {
		l.logger.Debug(fmt.Sprintf(format, args...))
	}
}

func (l natsLogger) Errorf(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); strings.Contains(message, "connect to route") || strings.Contains(message, "Error flushing") {
		l.logger.Debug(message)
	} else {
		l.logger.Warn(message)
	}
}

func (l natsLogger) Fatalf(format string, args ...any) {
	l.fail(fmt.Errorf("the embedded NATS server failed: %s", fmt.Sprintf(format, args...)))
}
