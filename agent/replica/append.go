package replica

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier"
	"firn/tier/producer"
	"firn/wire"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// copyBelowBytes is the size under which a batch is copied into each link. From there on sendfile is cheaper.
const copyBelowBytes = 64 << 10

// ErrUnverified refuses the first batch of a transaction. Take a Guard, ask the coordinator, and append again.
var ErrUnverified = errors.New("the transaction is not known to include this partition")

// Append is one write to a leader.
type Append struct {
	// Batch is valid, and is stamped in place.
	Batch  batch.Batch
	Origin producer.Origin
	// LeaderEpoch, unless -1, is the only one under which to write.
	LeaderEpoch int32
	Guard       Guard
	// Waiter, unless nil, makes the write acks=all.
	Waiter   Waiter
	Deadline time.Time
}

type waiter struct {
	Waiter
	end      int64
	deadline time.Time
}

// Append writes a batch. Followers get it, and a Waiter is told, no sooner than b is flushed. After an error the
// Waiter is not told, and nothing was written unless the fsync of flush.messages failed, which no internal topic reports.
func (p *Partition) Append(b *Burst, a Append, now time.Time) (written tier.Appended, logStart int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.admit(a); err != nil {
		return written, -1, err
	}
	if written, err = p.log.Append(a.Batch, a.Origin, now); err != nil {
		return written, -1, err
	}
	l, o := p.lead, p.log.Offsets()
	if a.Batch.IsTransactional() {
		l.guards.release(a.Batch, a.Origin)
	}
	if a.Waiter != nil {
		l.waiters = append(l.waiters, waiter{Waiter: a.Waiter, end: written.End, deadline: a.Deadline})
	}
	if written.Duplicate {
		p.completeWaiters(b, o.Committed)
	} else if len(a.Batch) < copyBelowBytes {
		for _, f := range l.followers {
			if f.phase == streaming && f.sent.end == written.Base && p.host.ready(p, f.id, liveLane) {
				p.sendAppend(b, f, liveLane, o, wire.Part{Bytes: a.Batch}, written.End)
			}
		}
	}
	if n := len(b.written); n == 0 || b.written[n-1] != p {
		b.written = append(b.written, p)
	}
	if !p.ticking {
		// Followers of an idle partition were not lagging while nobody looked.
		for _, f := range l.followers {
			f.markedAt = now
		}
		p.keepTicking()
	}
	return written, o.Start, nil
}

func (p *Partition) admit(a Append) error {
	switch {
	case p.lead == nil || p.paused() || a.LeaderEpoch >= 0 && a.LeaderEpoch != p.lead.epoch:
		return notLeader(p.id)
	case a.Waiter != nil && p.underMinISR():
		return kafkaerr.New(kerr.NotEnoughReplicas, "%s", p.shortage())
	case !a.Batch.IsTransactional() || a.Batch.IsControl():
		return nil
	case p.log.OpenTransaction(a.Batch.ProducerID(), a.Batch.ProducerEpoch()):
		return nil
	default:
		return p.checkGuard(a.Guard, a.Batch)
	}
}

// forward sends on what a burst wrote.
func (p *Partition) forward(b *Burst, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil {
		return
	}
	for _, f := range p.lead.followers {
		p.push(b, f)
	}
	p.syncIfSole(now)
}

func (p *Partition) completeWaiters(b *Burst, watermark int64) {
	waiters, done := p.lead.waiters, 0
	for done < len(waiters) && waiters[done].end <= watermark {
		b.outcomes = append(b.outcomes, outcome{waiter: waiters[done].Waiter})
		done++
	}
	clear(waiters[:done])
	if done == len(waiters) {
		p.lead.waiters = waiters[:0]
	} else {
		p.lead.waiters = waiters[done:]
	}
}

func (p *Partition) expireWaiters(b *Burst, now time.Time) {
	kept := p.lead.waiters[:0]
	for _, w := range p.lead.waiters {
		if now.Before(w.deadline) {
			kept = append(kept, w)
			continue
		}
		b.outcomes = append(b.outcomes, outcome{w.Waiter, kafkaerr.New(kerr.RequestTimedOut,
			"the replicas of %s did not all store the write within the request's timeout; it may still commit", name(p.id))})
	}
	clear(p.lead.waiters[len(kept):])
	p.lead.waiters = kept
}

func (p *Partition) failWaiters(b *Burst, err error) {
	if p.lead == nil {
		return
	}
	for _, w := range p.lead.waiters {
		b.outcomes = append(b.outcomes, outcome{w.Waiter, err})
	}
	p.lead.waiters = nil
}
