package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier"
	"firn/wire/kafkaerr"
)

// leadership is what a leader knows beyond its metadata. It lasts for one leader epoch.
type leadership struct {
	epoch      int32
	epochStart int64
	followers  []*follower
	// joining are proposed ISR members. The controller may have admitted them already, so the high watermark
	// waits for them until the partition epoch moves.
	joining []int32
	// refused is set when a proposal failed. It may still take effect until another one raises the partition epoch.
	refused bool
	waiters []waiter
	guards  guards
	// pausedAt is when writes stopped for a handover or a park.
	pausedAt time.Time
	// sealed lets a parking leader commit to its end, whatever the size of the ISR.
	sealed bool
	// parkedTail is where a parking leader has packed its log.
	parkedTail tier.ParkedTail
}

// takeOffice begins to lead once the log has all that it must, and reports whether it leads.
func (p *Partition) takeOffice(now time.Time) bool {
	if p.lead != nil {
		return true
	}
	end := p.log.Offsets().End
	if end < p.state.Floor && p.parking && !p.state.CheckBucket {
		// Nothing was written since the last park, so there is no need to load the partition for this one.
		if !p.state.Parked {
			p.request(request{kind: uploaded, log: position{end: p.state.Floor}}, now)
		}
		return false
	}
	if p.jobs[jobRestore].running {
		return false
	}
	if p.restored != p.state.LeaderEpoch && (p.state.CheckBucket || end < p.state.Floor) {
		p.start(jobRestore, now)
		return false
	}
	p.log.Lead(p.state.LeaderEpoch)
	p.lead = &leadership{epoch: p.state.LeaderEpoch, epochStart: end}
	p.reconfigure(true, now)
	p.host.leading(p, p.lead.epoch, true)
	p.notify()
	return true
}

// resign stops leading. A waiting write fails even if its offset is committed later, since another leader may
// have put other records there.
func (p *Partition) resign(b *Burst) {
	if p.lead == nil {
		return
	}
	p.failWaiters(b, notLeader(p.id))
	p.log.Follow()
	p.host.leading(p, p.lead.epoch, false)
	p.lead = nil
}

// reconfigure brings the leadership in line with new metadata of the same leader epoch.
func (p *Partition) reconfigure(newPartitionEpoch bool, now time.Time) {
	l := p.lead
	if newPartitionEpoch {
		l.joining, l.refused = nil, false
		l.followers = slices.DeleteFunc(l.followers, func(f *follower) bool {
			return !slices.Contains(p.state.Replicas, f.id)
		})
		for _, id := range p.state.Replicas {
			if id != p.self.ID && l.follower(id) == nil {
				l.followers = append(l.followers, newFollower(id, now))
			}
		}
	}
	for _, f := range l.followers {
		f.inISR = slices.Contains(p.state.ISR, f.id)
		f.counted = f.inISR || slices.Contains(l.joining, f.id)
	}
	if !p.paused() {
		l.pausedAt = time.Time{}
	} else if l.pausedAt.IsZero() {
		l.pausedAt = now
	}
	// Records are deleted only below the high watermark, which a new leader may not have heard yet.
	if o := p.log.Offsets(); o.Start < min(p.state.LogStart, o.End) {
		p.log.Commit(min(p.state.LogStart, o.End))
		p.log.SetStart(min(p.state.LogStart, o.End))
	}
}

func (l *leadership) follower(id int32) *follower {
	for _, f := range l.followers {
		if f.id == id {
			return f
		}
	}
	return nil
}

func (p *Partition) paused() bool { return p.parking || p.state.Successor != 0 }

func (p *Partition) underMinISR() bool { return len(p.state.ISR) < p.topic.MinISROf(p.state) }

// stepLeader reports whether anything is left waiting.
func (p *Partition) stepLeader(b *Burst, now time.Time) bool {
	p.advance(b)
	if p.underMinISR() {
		p.failWaiters(b, kafkaerr.New(kerr.NotEnoughReplicasAfterAppend, "%s", p.shortage()))
	}
	p.expireWaiters(b, now)
	busy := len(p.lead.waiters) > 0
	busy = p.syncIfSole(now) || busy
	for _, f := range p.lead.followers {
		busy = p.tend(b, f, now) || busy
	}
	return p.consultController(b, now) || busy
}

// advance raises the high watermark as far as is safe and completes the writes below it.
func (p *Partition) advance(b *Burst) {
	o := p.log.Offsets()
	watermark := o.End
	switch {
	case p.lead.sealed:
	case !p.topic.MayCommit(p.state):
		// Replicas that left the ISR stay electable for as long as the watermark stands still.
		watermark = o.Committed
	default:
		if len(p.state.ISR) == 1 {
			watermark = o.Synced
		}
		for _, f := range p.lead.followers {
			if f.counted {
				watermark = min(watermark, f.matched)
			}
		}
	}
	if watermark > o.Committed {
		p.log.Commit(watermark)
		p.notify()
	}
	p.completeWaiters(b, max(watermark, o.Committed))
}

// syncIfSole reports whether the log is the only copy that counts and is not all on disk. Writes that arrive during
// one fsync share the next.
func (p *Partition) syncIfSole(now time.Time) bool {
	if len(p.state.ISR) > 1 {
		return false
	}
	return !p.synced(now)
}

// synced reports whether the whole log is on disk, and starts an fsync if not.
func (p *Partition) synced(now time.Time) bool {
	if o := p.log.Offsets(); o.Synced < o.End {
		p.start(jobSync, now)
		return false
	}
	return true
}
