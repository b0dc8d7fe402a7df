package replica

import (
	"errors"
	"time"

	"firn/tier"
	"firn/wire"
)

// lane picks a connection to a peer, so that a replica that is catching up delays no live write.
type lane int

const (
	liveLane lane = iota
	catchUpLane
)

const (
	// frameBytes is how much of the log one frame carries. A larger batch travels alone.
	frameBytes = 2 << 20
	// suspectAfter is how long a follower may owe an answer before its link is checked for life.
	suspectAfter = 2 * time.Second
)

// phase is how far a leader has come with a follower.
type phase int

const (
	unknown    phase = iota // the follower must be asked where its log ends
	probing                 // it has been asked, or told to truncate or reset
	catchingUp              // one frame at a time
	streaming               // every write, at once
)

// follower is a leader's view of another replica.
type follower struct {
	id      int32
	inISR   bool
	counted bool // the high watermark waits for it
	phase   phase
	// session changes whenever the leader starts over, so that answers to earlier frames count for nothing.
	session uint32
	retry   backoff

	sent          position // where its log will end once it has every frame
	sentWatermark int64
	sentTiers     tier.Tiers
	reachedEnd    bool // the last catch-up frame ended at the log's end

	matched        int64 // it has this much of the leader's log; -1 if unknown
	agentEpoch     int64 // the registration that said so
	partitionEpoch int32 // the metadata that it had then
	complete       bool

	// It lags if it has not reached mark, the log's end at markedAt, in replica.lag.time.max.ms.
	mark     int64
	markedAt time.Time
}

func newFollower(id int32, now time.Time) *follower {
	return &follower{id: id, matched: -1, markedAt: now}
}

func (f *follower) startOver() {
	f.phase = unknown
	f.session++
}

// tend retries, measures lag and spreads news. It reports whether the follower needs more attention.
func (p *Partition) tend(b *Burst, f *follower, now time.Time) bool {
	o := p.log.Offsets()
	if f.matched >= f.mark && f.phase == streaming {
		f.mark, f.markedAt = o.End, now
	}
	if !f.counted && !p.host.Image().Agent(f.id).Live() {
		f.markedAt = now
		return false
	}
	throttled := f.phase == catchingUp && f.matched == f.sent.end // it owes no answer
	if f.phase != unknown && !throttled && now.Sub(f.markedAt) > suspectAfter {
		p.host.suspect(f.id, now)
	}
	idle := f.phase == streaming && f.matched == o.End
	if idle && !f.counted && !p.mayJoin(f, o) && f.retry.due(now) {
		// What keeps it out of the ISR is on its side, so ask again.
		f.retry.fail(now)
		p.probe(b, f)
	} else if f.phase == unknown && f.retry.due(now) {
		p.probe(b, f)
	}
	p.push(b, f)
	if f.phase == streaming && (f.sentWatermark != o.Committed || f.sentTiers != o.Tiers) &&
		p.host.ready(p, f.id, liveLane) {
		p.sendAppend(b, f, liveLane, o, wire.Part{}, f.sent.end)
	}
	return !idle || !f.inISR || f.sentWatermark != o.Committed || f.sentTiers != o.Tiers
}

// probe asks a follower whether its log is the leader's, and if not where it ends.
func (p *Partition) probe(b *Burst, f *follower) {
	if p.host.ready(p, f.id, liveLane) {
		p.command(b, f, &message{kind: kindAppend, at: p.position()})
	}
}

// command starts a new session with a frame that the follower always answers.
func (p *Partition) command(b *Burst, f *follower, m *message) {
	f.startOver()
	f.phase = probing
	m.wantsAnswer = true
	p.send(b, f, liveLane, m, p.log.Offsets())
}

func (p *Partition) send(b *Burst, f *follower, l lane, m *message, o tier.Offsets) {
	m.topicID, m.index, m.leaderEpoch, m.session = p.id.TopicID, p.id.Index, p.lead.epoch, f.session
	m.highWatermark, m.tiers = o.Committed, o.Tiers
	p.host.send(b, p, f.id, l, m)
}

// sendAppend sends records that run from the follower's end up to next, or just the news if there are none.
func (p *Partition) sendAppend(b *Burst, f *follower, l lane, o tier.Offsets, records wire.Part, next int64) {
	m := &b.scratch
	*m = message{kind: kindAppend, at: f.sent, payload: records, wantsAnswer: next > f.sent.end}
	p.send(b, f, l, m, o)
	f.sentWatermark, f.sentTiers = o.Committed, o.Tiers
	switch {
	case next > p.lead.epochStart:
		f.sent = position{epoch: p.lead.epoch, end: next}
	case next > f.sent.end:
		f.sent = position{epoch: p.log.EpochAt(next - 1), end: next}
	}
}

// push sends a follower what it lacks, straight from the log, while its link has room.
func (p *Partition) push(b *Burst, f *follower) {
	for f.phase == streaming || f.phase == catchingUp && f.matched == f.sent.end {
		o, l := p.log.Offsets(), liveLane
		if f.phase == catchingUp {
			l = catchUpLane
		}
		if f.phase == catchingUp && (f.reachedEnd || f.sent.end == o.End) {
			f.phase = streaming
			continue
		}
		if f.sent.end >= o.End || !p.host.ready(p, f.id, l) {
			return
		}
		records, err := p.log.Read(tier.ReadRequest{
			Offset: f.sent.end, Limit: o.End, MaxBytes: frameBytes, AtLeastOne: true, LocalOnly: true,
		})
		if err != nil || records.Size == 0 {
			// If the records have left the disk, the next probe ends in a reset.
			if err != nil && f.sent.end >= p.log.Offsets().LocalStart && !errors.Is(err, tier.ErrNotLocal) {
				p.host.alarm(p, err)
			}
			f.startOver()
			return
		}
		p.sendAppend(b, f, l, o, records.Part, records.Next)
		f.reachedEnd = records.Next >= o.End
	}
}

// hear takes a follower's answer, which came from its registration agentEpoch.
func (p *Partition) hear(b *Burst, from int32, agentEpoch int64, m *message, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil || p.lead.epoch != m.leaderEpoch {
		return
	}
	f := p.lead.follower(from)
	if f == nil || m.session != f.session || agentEpoch < f.agentEpoch {
		return
	}
	f.agentEpoch, f.partitionEpoch, f.complete = agentEpoch, m.partitionEpoch, m.complete
	switch {
	case m.kind == kindRefused:
		f.startOver()
		f.retry.fail(now)
	case m.kind == kindAccepted && f.phase != probing:
		f.matched = max(f.matched, m.at.end)
		if f.phase == streaming && f.inISR && !p.paused() {
			p.advance(b)
			p.push(b, f)
			return
		}
	default:
		p.reconcile(b, f, m.at, now)
	}
	p.step(b, now)
}

// reconcile decides how to go on with a follower whose log ends at theirs. Only one leader writes in an epoch, so two
// logs that hold the same offset in the same epoch are alike up to it.
func (p *Partition) reconcile(b *Burst, f *follower, theirs position, now time.Time) {
	o := p.log.Offsets()
	f.startOver()
	f.matched = -1
	if !p.host.ready(p, f.id, liveLane) {
		return
	}
	if theirs.end < max(o.LocalStart, o.Start) || !f.counted && theirs.end < o.ManifestEnd {
		seed, err := p.log.Seed()
		if err != nil {
			p.host.alarm(p, err)
			f.retry.fail(now)
			return
		}
		if seed.Offset > theirs.end {
			p.command(b, f, &message{
				kind: kindReset, at: theirs, to: position{end: seed.Offset}, payload: wire.Part{Bytes: seed.State},
			})
			return
		}
	}
	if ours := p.nearest(theirs, o); ours.epoch != theirs.epoch || ours.end < theirs.end {
		p.command(b, f, &message{kind: kindTruncate, at: theirs, to: ours})
		return
	}
	f.matched, f.sent, f.sentWatermark, f.reachedEnd = theirs.end, theirs, -1, false
	f.phase = catchingUp
	if f.counted {
		f.phase = streaming
	}
}

// nearest is the end of the leader's latest epoch that is no later than the follower's.
func (p *Partition) nearest(theirs position, o tier.Offsets) position {
	if theirs.epoch < 0 {
		return position{epoch: theirs.epoch, end: o.End}
	}
	epoch, end := p.log.EndOfEpoch(theirs.epoch)
	if end < 0 {
		return position{epoch: p.lead.epoch, end: p.lead.epochStart}
	}
	return position{epoch: epoch, end: end}
}

// linkLost says that frames to an agent, or its answers, may have been dropped.
func (p *Partition) linkLost(to int32, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil {
		return
	}
	if f := p.lead.follower(to); f != nil {
		if !p.ticking {
			f.markedAt = now
		}
		f.startOver()
		p.keepTicking()
	}
}
