package replica

import (
	"fmt"
	"time"

	"firn/tier"
)

// following is what a follower knows beyond its metadata. It lasts for one leader epoch.
type following struct {
	learned bool // the log is a prefix of the leader's, and reaches tiers
	tiers   tier.Tiers
}

// obey applies a leader's frame and turns it into the answer. It reports whether that is worth sending.
//
// Every frame names the log position that it is meant for, so one that is late or repeated changes nothing.
func (p *Partition) obey(from int32, m *message, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	verdict := kindDiffers
	switch {
	case p.removed || p.state.Leader != from || p.state.LeaderEpoch != m.leaderEpoch || p.jobs[jobRestore].running:
		m.answer(kindRefused)
		return true
	case p.position() == m.at:
		var err error
		if verdict, err = p.apply(m, now); err != nil {
			p.host.alarm(p, err)
			verdict = kindRefused
		}
	}
	wanted := m.wantsAnswer || verdict != kindAccepted
	m.answer(verdict)
	m.at, m.partitionEpoch = p.position(), p.state.PartitionEpoch
	m.complete = p.follow.learned && p.doubt == doubt{} && p.log.Complete()
	return wanted
}

func (p *Partition) apply(m *message, now time.Time) (kind, error) {
	switch m.kind {
	case kindTruncate:
		return kindDiffers, p.truncate(m.to, m.at.end)
	case kindReset:
		p.follow = following{}
		defer p.notify()
		return kindDiffers, p.log.Reset(tier.Seed{Offset: m.to.end, State: m.payload.Bytes})
	default:
		if dropped, err := p.dropDamaged(); dropped || err != nil {
			return kindDiffers, err
		}
		return kindAccepted, p.extend(m, now)
	}
}

// extend takes the frame's news even if its bytes are refused: a full disk makes room only by learning what the bucket has.
func (p *Partition) extend(m *message, now time.Time) (err error) {
	if len(m.payload.Bytes) > 0 {
		err = p.log.Replicate(m.payload.Bytes, now)
	}
	o := p.log.Offsets()
	if watermark := min(m.highWatermark, o.End); watermark > o.Committed {
		p.log.Commit(watermark)
		p.notify()
	}
	// What is in the bucket is news only to a log that reaches it.
	reaches := o.End >= max(m.tiers.ManifestEnd, m.tiers.Start)
	if reaches && (!p.follow.learned || p.follow.tiers != m.tiers) {
		p.log.Learn(m.tiers)
		p.notify()
	}
	p.follow.learned, p.follow.tiers = reaches, m.tiers
	return err
}

// truncate cuts the log back to where it and the leader's last agree on the epoch of leaders.
func (p *Partition) truncate(leaders position, end int64) error {
	o := p.log.Offsets()
	target := min(leaders.end, end)
	if _, ours := p.log.EndOfEpoch(leaders.epoch); ours >= 0 {
		target = min(target, ours)
	}
	if target == end {
		return fmt.Errorf("the leader's epoch %d ends at %d, which does not shorten this log of %d records",
			leaders.epoch, leaders.end, end)
	}
	if target < o.Committed && p.log.EpochAt(o.Committed-1) >= p.state.LossEpoch {
		return fmt.Errorf("agent %d leads without offsets %d to %d, which this agent holds as committed; "+
			"this copy is kept and stays out of the ISR: save its folder, then empty this agent's disk to accept the loss",
			p.state.Leader, target, o.Committed-1)
	}
	// Truncating reads the log, so a damaged one may never get to where it agrees with the leader's.
	if dropped, err := p.dropDamaged(); dropped || err != nil {
		return err
	}
	p.follow = following{}
	return p.log.Truncate(target)
}
