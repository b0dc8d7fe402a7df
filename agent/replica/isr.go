package replica

import (
	"slices"
	"time"

	"firn/metadata/controller"
	"firn/tier"
)

// settleTime is how long a leader that has stopped taking writes waits for the last ones to commit.
const settleTime = 500 * time.Millisecond

// consultController asks for the one change that the partition needs most. It reports whether one is needed.
func (p *Partition) consultController(b *Burst, now time.Time) bool {
	o := p.log.Offsets()
	if p.parking {
		return p.park(b, o, now)
	}
	if p.state.Successor != 0 && p.handOver(o, now) {
		return true
	}
	return p.proposeISR(o, now) || p.state.Successor != 0
}

// handOver passes the leadership on once the successor has every byte, acks=1 writes included.
func (p *Partition) handOver(o tier.Offsets, now time.Time) bool {
	successor := p.lead.follower(p.state.Successor)
	if successor == nil || successor.matched < o.End {
		return false
	}
	if agent := p.host.Image().Agent(successor.id); agent == nil || agent.Epoch != successor.agentEpoch {
		return false
	}
	if o.Committed == o.End || p.underMinISR() || now.Sub(p.lead.pausedAt) > settleTime {
		p.request(request{kind: handOver, successor: successor.id}, now)
	}
	return true
}

// proposeISR drops followers that lag, admits those that have caught up, and confirms what the controller waits for.
func (p *Partition) proposeISR(o tier.Offsets, now time.Time) bool {
	l, image := p.lead, p.host.Image()
	maxLag := time.Duration(image.Settings().ReplicaLagTimeMaxMs) * time.Millisecond
	lags := func(f *follower) bool { return now.Sub(f.markedAt) > maxLag }
	joins := func(f *follower) bool { return !l.refused && !lags(f) && p.mayJoin(f, o) }
	changes := func(f *follower) bool { return f.inISR && lags(f) || !f.inISR && joins(f) }

	unconfirmed := len(p.state.ISR) == 1 && !p.state.SoleSynced
	synced := len(p.state.ISR) == 1 && o.Synced >= max(o.Committed, l.epochStart)
	if !slices.ContainsFunc(l.followers, changes) && !l.refused && !p.state.CheckBucket && (!unconfirmed || !synced) {
		return unconfirmed || len(l.joining) > 0
	}
	if p.asking.running || !p.asking.backoff.due(now) {
		return true
	}
	isr := []controller.Member{{ID: p.self.ID, Epoch: p.self.Epoch}}
	for _, f := range l.followers {
		switch agent := image.Agent(f.id); {
		case agent == nil:
		case f.inISR && !lags(f):
			isr = append(isr, controller.Member{ID: f.id, Epoch: agent.Epoch})
		case !f.inISR && joins(f):
			isr = append(isr, controller.Member{ID: f.id, Epoch: f.agentEpoch})
			l.joining, f.counted = append(l.joining, f.id), true
		}
	}
	p.request(request{kind: alterISR, isr: isr, synced: synced && len(isr) == 1}, now)
	return true
}

// mayJoin reports whether a follower has all that is committed, under the registration and the assignment it has now.
func (p *Partition) mayJoin(f *follower, o tier.Offsets) bool {
	if f.phase != streaming || !f.complete || f.partitionEpoch != p.state.PartitionEpoch ||
		f.matched < max(o.Committed, p.lead.epochStart) {
		return false
	}
	image := p.host.Image()
	return image.MayJoinISR(p.state, f.id) && image.Agent(f.id).Epoch == f.agentEpoch
}
