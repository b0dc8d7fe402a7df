package store

import (
	"context"
	"io"
	"net"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"firn/internal/idle"
)

// configureCluster routes to other voters through loopback ports, since NATS lets nobody dial for it.
// The voters dial in a ring. Where both of a pair dial, NATS closes one connection or both as duplicates.
func (s *Store) configureCluster(ctx context.Context, options *server.Options, g generation) error {
	tokens := s.peers.Tokens()
	options.DontListen, options.Host, options.Port = false, loopback, server.RANDOM_PORT // routes need a client port
	options.CustomRouterAuthentication = tokenCheck(tokens)
	options.Cluster = server.ClusterOpts{
		Name: g.ID, Host: loopback, Port: server.RANDOM_PORT, Advertise: undialable, NoAdvertise: true,
		Username: natsUser, Password: tokens[0], AuthTimeout: 10,
		PoolSize: -1, PingInterval: time.Second, MaxPingsOut: 5,
		Compression: server.CompressionOpts{Mode: server.CompressionOff},
	}
	seats := len(g.Voters)
	for ahead := 1; ahead <= seats/2; ahead++ {
		voter := g.Voters[(g.seat(s.storeID)+ahead)%seats]
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		go forwardRoutes(ctx, listener, func() (net.Conn, error) {
			return s.dialVoter(ctx, voter, routeService(g, voter.StoreID))
		})
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", Host: listener.Addr().String(), User: url.UserPassword(natsUser, tokens[0])})
	}
	return nil
}

func forwardRoutes(ctx context.Context, listener net.Listener, dial func() (net.Conn, error)) {
	for ctx.Err() == nil {
		own, err := listener.Accept()
		if err != nil {
			idle.Sleep(ctx, retryDelay)
			continue
		}
		go func() {
			defer own.Close()
			if link, err := dial(); err == nil {
				carryRoute(ctx, own.(*net.TCPConn), link)
			}
		}()
	}
}

func acceptRoute(ctx context.Context, link net.Conn, ownServer *net.TCPAddr) {
	defer link.Close()
	if own, err := new(net.Dialer).DialContext(ctx, "tcp", ownServer.String()); err == nil {
		carryRoute(ctx, own.(*net.TCPConn), link)
	}
}

// carryRoute joins this agent's server to a link, and never lets one of the server's writes fail: it sees only an EOF.
// NATS closes a route on a failed write while its reader may be about to register it. The dead route then stays
// registered for good, and every later connection between the two servers is refused as its duplicate.
func carryRoute(ctx context.Context, own *net.TCPConn, link net.Conn) {
	defer own.Close()
	defer context.AfterFunc(ctx, func() { _, _ = own.Close(), link.Close() })()
	go func() {
		_, _ = io.Copy(own, link)
		_, _ = link.Close(), own.CloseWrite()
	}()
	_, _ = io.Copy(link, own)
	_ = link.Close()
	_, _ = io.Copy(io.Discard, own)
}
