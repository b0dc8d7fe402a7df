package replica

import (
	"slices"
	"time"

	"firn/tier"
)

// doubt is what is wrong with a local log. The controller must hear of it before the replica does anything else.
type doubt struct {
	// unreported is set until the controller has taken the replica out of the ISR.
	unreported bool
	// damaged is set while the log holds bad bytes that the bucket cannot replace.
	damaged bool
}

// inspect looks for damage that the log has come across.
func (p *Partition) inspect() {
	err := p.log.Damage()
	if err != nil && !p.doubt.damaged {
		p.doubt.unreported = true
		p.host.alarm(p, err)
	}
	p.doubt.damaged = err != nil
}

// disown tells the controller that the log is not whole, so that a whole replica leads if there is one.
func (p *Partition) disown(b *Burst, now time.Time) {
	p.resign(b)
	p.request(request{kind: disown}, now)
}

// dropDamaged empties a damaged log that the leader is known to have whole, so that it is copied anew.
func (p *Partition) dropDamaged() (dropped bool, err error) {
	if !p.doubt.damaged || p.doubt.unreported || slices.Contains(p.state.ISR, p.self.ID) {
		return false, nil
	}
	if err := p.log.Reset(tier.Seed{}); err != nil {
		return false, err
	}
	p.doubt, p.follow = doubt{}, following{}
	p.notify()
	return true, nil
}
