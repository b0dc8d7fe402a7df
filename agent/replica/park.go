package replica

import (
	"time"

	"firn/tier"
)

// maxLogsPerPackJob keeps several packs on their way at once.
const maxLogsPerPackJob = 256

// park gets the whole log into the bucket and tells the controller so.
func (p *Partition) park(b *Burst, o tier.Offsets, now time.Time) bool {
	switch {
	case p.state.Parked:
		return false
	case max(o.ManifestEnd, p.state.Floor) >= o.End:
		p.request(request{kind: uploaded, log: position{end: o.End}}, now)
	case p.lead.parkedTail.End == o.End:
		p.request(request{kind: uploaded, log: position{end: o.End}, tail: p.lead.parkedTail}, now)
	case p.jobs[jobPack].running || p.jobs[jobUpload].running:
	case o.Committed == o.End && p.log.FitsPack():
		p.start(jobPack, now)
	case o.Committed == o.End:
		p.start(jobUpload, now)
	case p.underMinISR() || now.Sub(p.lead.pausedAt) > settleTime:
		// These writes will be kept, but never had the copies that their producers asked for.
		p.failWaiters(b, notLeader(p.id))
		if p.synced(now) {
			p.request(request{kind: seal, log: position{end: o.End}}, now)
		}
	}
	return true
}

// packed takes the outcome of a jobPack that was started under leaderEpoch.
func (p *Partition) packed(b *Burst, tail tier.ParkedTail, leaderEpoch int32, err error, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs[jobPack].end(err, now)
	if err == nil && p.lead != nil && p.lead.epoch == leaderEpoch {
		p.lead.parkedTail = tail
	}
	p.step(b, now)
}

// pack runs a jobPack together with those queued behind it.
func (m *Manager) pack(b *Burst, first *task) {
	tasks := append(m.jobs.take(jobPack, maxLogsPerPackJob-1), first)
	logs := make([]*tier.Log, len(tasks))
	for i, t := range tasks {
		logs[i] = t.partition.tiered
	}
	tails, err := m.store.Park(m.ctx, logs)
	if err != nil && m.ctx.Err() == nil {
		m.alarm(first.partition, err)
	}
	now := time.Now()
	for i, t := range tasks {
		t.partition.packed(b, tails[i], t.leaderEpoch, err, now)
	}
	b.Flush(now)
}

// Abandon is Close for a cluster that is parked: its next life deletes these logs, so they are not put on disk.
func (m *Manager) Abandon() {
	m.stop()
	m.store.Abandon()
}
