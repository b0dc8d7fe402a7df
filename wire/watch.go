package wire

import "time"

const (
	// watchInterval spaces the checks of all connections, which spare each read a deadline of its own.
	watchInterval = 500 * time.Millisecond
	// A request that holds contended memory must bring in a step of it every stallTime, or be done. A step is one of
	// progressSteps, which takes any link that beats a client's own 30 s timeout, and at most maxStepProgressBytes.
	stallTime            = 2 * time.Second
	progressSteps        = 16
	maxStepProgressBytes = 1 << 20
	// handlingTime takes the place of stallTime once a request is read. It outlasts a busy agent.
	handlingTime = 15 * time.Second
	// quietTime is how long a request waits in silence between checks that its client is still there.
	quietTime = 5 * time.Second
)

// watch is what the server's periodic check remembers about a connection.
type watch struct {
	opened time.Time

	trafficBytes     int64
	active, verified time.Time

	reservation, receivedBytes int64
	progressed                 time.Time

	// drained is when the connection last had nothing unsent, or took a step of it.
	unsentBytes, sentBytes int64
	drained                time.Time
}

// verdict says why the connection should be closed, or nothing.
func (w *watch) verdict(c *Conn, limits Limits, now time.Time) (reason, detail string) {
	received := c.frames.received.Load()
	if traffic := received + c.sender.sent.Load(); traffic != w.trafficBytes {
		w.trafficBytes, w.active, w.verified = traffic, now, now
	}
	stepBytes := min(c.reservation.bytes.Load()/progressSteps, maxStepProgressBytes)
	if count := c.reservation.count.Load(); count != w.reservation || received-w.receivedBytes >= stepBytes {
		w.reservation, w.receivedBytes, w.progressed = count, received, now
	}
	waiting, patience := c.unanswered.Load() > 0, stallTime
	if c.reservation.agentsTurn.Load() {
		patience = handlingTime
	}
	switch {
	case !c.loggedIn.Load() && now.Sub(w.opened) > limits.LoginTime:
		return "login_timeout", "it did not log in within " + limits.LoginTime.String()
	case c.reservation.contended() && now.Sub(w.progressed) > patience:
		c.reservation.stalled()
		return "stalled", "its request made no progress while others waited for queued.max.request.bytes"
	case !waiting && limits.MaxIdle > 0 && now.Sub(w.active) > limits.MaxIdle:
		return "idle", ""
	case waiting && now.Sub(w.verified) > quietTime:
		if w.verified = now; peerClosed(c.socket) {
			return "abandoned", ""
		}
	}
	return "", ""
}
