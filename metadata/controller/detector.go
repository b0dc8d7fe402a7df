package controller

import "time"

const (
	// SilenceLimit is how long an agent may go unheard before it is fenced.
	SilenceLimit = 2 * time.Second
	// maxSilenceStep is the most silence that one step of the clock can add. A longer step means
	// that the watcher itself was paused, which says nothing about the agent.
	maxSilenceStep = 250 * time.Millisecond
)

// Detector judges one agent from the probes sent to it. Its zero value trusts the agent.
type Detector struct {
	last    time.Time
	silence time.Duration
	refused bool
}

// Heard records an answer.
func (d *Detector) Heard() { d.silence, d.refused = 0, false }

// Refused records that nothing listens on the agent's port, or that another process does.
func (d *Detector) Refused() { d.refused = true }

// Advance lets time pass. Call it several times a second.
func (d *Detector) Advance(now time.Time) {
	if !d.last.IsZero() {
		d.silence += min(now.Sub(d.last), maxSilenceStep)
	}
	d.last = now
}

// Dead reports whether the agent is to be fenced.
func (d *Detector) Dead() bool { return d.refused || d.silence >= SilenceLimit }

// Healthy reports whether the agent was heard lately enough to vouch for it.
func (d *Detector) Healthy() bool { return !d.refused && d.silence < SilenceLimit/2 }
