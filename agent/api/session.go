package api

import (
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
	"firn/agent/replica"
	"firn/wire"
)

// session is the state of one connection. Only that connection's goroutine changes it.
type session struct {
	*Server
	conn     *wire.Conn
	listener auth.Listener
	// identity is empty until the client has logged in.
	identity auth.Identity
	sasl     saslState
	// burst gathers the writes of the Produce requests that one read brought.
	burst         replica.Burst
	refusedFirsts refusedFirsts
	fetches       *fetchSession
}

// saslState is where a connection stands in logging in.
type saslState struct {
	mechanism string
	// login is the exchange under way, whose tokens are bare after a handshake of version 0.
	login auth.Login
	bare  bool
	// expires, unless zero, is when the client must have logged in again.
	expires time.Time
	// userSeenAt is the latest revision of the metadata in which the user was found.
	userSeenAt uint64
}

func (s *Server) open(conn *wire.Conn, listener auth.Listener) (wire.Session, error) {
	user := auth.Anonymous
	if secure, ok := conn.Socket().(*tls.Conn); ok {
		if err := secure.Handshake(); err != nil {
			return nil, fmt.Errorf("listener %s is %s, and the TLS handshake failed: %w", listener.Name, listener.Protocol, err)
		}
		user = auth.CertificateUser(secure.ConnectionState())
	}
	opened := &session{Server: s, conn: conn, listener: listener}
	if !listener.Protocol.UsesSASL() {
		opened.become(user)
	}
	return opened, nil
}

func (s *session) become(user string) {
	s.identity = auth.NewIdentity(user, s.conn.Address())
	s.conn.LoggedIn()
}

func (s *session) loggedIn() bool { return s.identity.Principal != "" }

func (s *session) userIsGone() bool {
	image := s.Fleet.Image()
	if s.sasl.mechanism == "" || s.sasl.userSeenAt == image.Revision {
		return false
	}
	s.sasl.userSeenAt = image.Revision
	return !s.Policy.HasUser(image, s.identity.User())
}

// Admit lets a stranger do nothing but log in.
func (s *session) Admit(key kmsg.Key) (wire.Admission, error) {
	switch {
	case s.sasl.login != nil && (s.sasl.bare || key == kmsg.SASLAuthenticate):
		return wire.Admission{MaxBytes: strangerRequestBytes, Bare: s.sasl.bare}, nil
	case s.routes[key] == nil:
		return wire.Admission{}, fmt.Errorf("API %d is not served; check that the client speaks Kafka's protocol over %s", key, s.listener.Protocol)
	case s.sasl.login != nil:
		return wire.Admission{}, fmt.Errorf("it sent %s in the middle of a login", key.Name())
	case !s.loggedIn() && key != kmsg.ApiVersions && key != kmsg.SASLHandshake:
		return wire.Admission{}, fmt.Errorf("it sent %s without logging in; set security.protocol=%s in the client", key.Name(), s.listener.Protocol)
	case !s.loggedIn():
		return wire.Admission{MaxBytes: strangerRequestBytes}, nil
	case !s.sasl.expires.IsZero() && key != kmsg.SASLHandshake && time.Now().After(s.sasl.expires):
		return wire.Admission{}, errors.New("it did not log in again within connections.max.reauth.ms")
	case s.userIsGone():
		return wire.Admission{}, fmt.Errorf("its user %q has been deleted", s.identity.User())
	}
	return wire.Admission{MaxBytes: maxRequestBytes(key, s.Fleet.Image().Settings().SocketRequestMaxBytes), Streamed: key == kmsg.Produce}, nil
}

// Handle dispatches one request.
func (s *session) Handle(req *wire.Request) {
	image := s.Fleet.Image()
	c := &call{session: s, ctx: s.conn.Context(), req: req, image: image, rules: s.Policy.Rules(image)}
	switch r := s.routes[req.Key]; {
	case req.Bare:
		c.bareToken()
	case req.Version >= r.minVersion && req.Version <= r.maxVersion:
		r.serve(c)
	case req.Key == kmsg.ApiVersions:
		c.refuseAPIVersion(r)
	default:
		c.hangUp(fmt.Errorf("%s is served at versions %d to %d, not %d", req.Key.Name(), r.minVersion, r.maxVersion, req.Version))
	}
}

// Flush runs after a run of Produce requests, before the connection waits for anything.
func (s *session) Flush() { s.burst.Flush(time.Now()) }

// Close runs when the connection has ended.
func (s *session) Close() {
	s.Flush()
	s.fetches.close()
}
