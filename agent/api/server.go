// Package api answers Kafka's requests: each one is authorized, passed to the part that owns it, and answered.
package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"firn/agent/auth"
	"firn/agent/group"
	"firn/agent/quota"
	"firn/agent/replica"
	"firn/agent/status"
	"firn/agent/txn"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
	"firn/wire"
)

// loginTime is how long a connection has for its TLS handshake and its login.
const loginTime = 10 * time.Second

// Fleet is the agent's membership, a *fleet.Member.
type Fleet interface {
	ID() int32
	Image() *metadata.Image
	Voters() []store.Voter
	Submit(context.Context, controller.Event) (controller.Result, error)
}

// Deps are the parts of an agent that requests reach.
type Deps struct {
	Fleet        Fleet
	Policy       *auth.Policy
	Replicas     *replica.Manager
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Status       *status.Service

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Server serves Kafka clients.
type Server struct {
	Deps
	connections *wire.Server
	routes      map[kmsg.Key]*route
	quotas      quota.Meter
	traffic     traffic
	fetchRoom   fetchRoom

	// refusalLog bounds the log lines that clients can cause.
	refusalLog *rate.Limiter
	refusals   *prometheus.CounterVec
	throttled  *prometheus.CounterVec
}

// New returns a server that has no listener yet.
func New(deps Deps) *Server {
	deps.Logger = cmp.Or(deps.Logger, slog.Default())
	factory := promauto.With(deps.Metrics)
	s := &Server{
		Deps: deps, routes: routeTable(), refusalLog: rate.NewLimiter(10, 100),
		refusals: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_auth_refusals_total", Help: "Failed logins, and operations that ACLs denied.",
		}, []string{"kind"}),
		throttled: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_quota_throttled_seconds_total", Help: "Pauses that client quotas imposed.",
		}, []string{"quota"}),
	}
	s.fetchRoom.warnings.Interval = time.Minute
	s.traffic.register(factory)
	memoryBytes := deps.Fleet.Image().Settings().QueuedMaxRequestBytes
	if memoryBytes <= 0 {
		memoryBytes = math.MaxInt64
	}
	s.connections = wire.NewServer(wire.Options{Limits: s.limits, RequestMemoryBytes: memoryBytes, Logger: deps.Logger, Metrics: deps.Metrics})
	return s
}

func (s *Server) limits() wire.Limits {
	settings := s.Fleet.Image().Settings()
	return wire.Limits{
		MaxIdle: milliseconds(settings.ConnectionsMaxIdleMs), LoginTime: loginTime,
		MaxConnections: settings.MaxConnections, MaxConnectionsPerIP: settings.MaxConnectionsPerIP,
	}
}

// milliseconds saturates, because Kafka's settings write "never" as 2^63-1.
func milliseconds(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// Serve accepts clients on the policy's listener of that name. It returns nil once the socket or the server is closed.
func (s *Server) Serve(socket net.Listener, name string) error {
	listener, ok := s.Policy.Listener(name)
	if !ok {
		return fmt.Errorf("there is no listener named %q", name)
	}
	s.connections.Serve(socket, listener.TLS, func(conn *wire.Conn) (wire.Session, error) { return s.open(conn, listener) })
	return nil
}

// Close closes every listener and connection, and waits for the handlers to return.
func (s *Server) Close() { s.connections.Close() }
