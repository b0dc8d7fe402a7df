package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
	"firn/agent/quota"
	"firn/metadata"
	"firn/wire"
)

// call is one request being served.
type call struct {
	*session
	// ctx ends when the connection closes.
	ctx context.Context
	req *wire.Request
	// image and rules are those of the moment when the request arrived.
	image *metadata.Image
	rules *auth.Rules
	// overQuota marks a Fetch that gets no records.
	overQuota bool
	// listed counts the entries of the answer. turn is set once it has a place there.
	listed int
	turn   chan struct{}
}

// decode returns false, having hung up, if the request is malformed.
func (c *call) decode(into kmsg.Request) bool {
	err := c.req.Decode(into)
	if err != nil {
		c.hangUp(err)
	}
	return err == nil
}

// hangUp leaves the request unanswered, and closes the connection after the earlier answers. Only a handler may call it.
func (c *call) hangUp(cause error) {
	c.logRefusal("closing a client connection", "cause", cause)
	c.req.NoReply()
	c.conn.Finish()
}

func (c *call) logRefusal(message string, args ...any) {
	if c.refusalLog.Allow() {
		c.Logger.Warn(message, append(args, "client", c.conn.Socket().RemoteAddr(), "principal", c.identity.Principal)...)
	}
}

// throttle charges bytes to the client's quota and pauses its connection if that is spent.
// The result belongs in the answer's ThrottleMillis.
func (c *call) throttle(kind quota.Kind, bytes int) int32 {
	c.traffic.add(kind, bytes)
	pause := c.quotas.Charge(c.Fleet.Image(), kind, c.identity.User(), c.req.ClientID, bytes, time.Now())
	if pause > 0 {
		c.conn.Throttle(pause)
		c.throttled.WithLabelValues(string(kind)).Add(pause.Seconds())
	}
	return int32(pause.Milliseconds())
}

// advertised is where this connection's client reaches an agent. It is false unless the agent is live and has the listener.
func (s *session) advertised(agent *metadata.Agent) (metadata.Listener, bool) {
	if agent.Live() {
		for _, l := range agent.Listeners {
			if l.Name == s.listener.Name {
				return l, true
			}
		}
	}
	return metadata.Listener{}, false
}
