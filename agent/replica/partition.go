// Package replica runs each partition on this agent as leader or follower.
//
// Partition is a state machine: it takes the time as an argument, keeps its records in a storage, and leaves
// everything that waits (the network, fsync, the bucket, the controller) to a host. Manager is the real host.
package replica

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/tier"
	"firn/tier/producer"
	"firn/wire/batch"
)

// storage is the part of tier.Log that replication decides over. None of it waits for the bucket.
type storage interface {
	Offsets() tier.Offsets
	Lead(leaderEpoch int32)
	Follow()
	Learn(tier.Tiers)
	Append(batch.Batch, producer.Origin, time.Time) (tier.Appended, error)
	Replicate(batches []byte, now time.Time) error
	Commit(highWatermark int64)
	Truncate(end int64) error
	LastEpoch() int32
	EndOfEpoch(epoch int32) (found int32, end int64)
	EpochAt(offset int64) int32
	Seed() (tier.Seed, error)
	Reset(tier.Seed) error
	Complete() bool
	FitsPack() bool
	Lost() bool
	Damage() error
	SetStart(offset int64)
	Read(tier.ReadRequest) (tier.Records, error)
	OpenTransaction(producerID int64, epoch int16) bool
}

// host does a partition's slow work. It is called under the partition's lock, so it must neither block nor call back.
type host interface {
	// Image is the newest metadata. It may be ahead of what a partition has been given.
	Image() *metadata.Image
	// ready reports whether the link to an agent is up and has room.
	ready(p *Partition, to int32, l lane) bool
	send(b *Burst, p *Partition, to int32, l lane, m *message)
	// suspect says that an agent has left frames unanswered for a long time.
	suspect(to int32, now time.Time)
	// start runs a job and reports its end to Partition.finished, or for a jobPack to Partition.packed.
	start(p *Partition, j job)
	// ask sends a request to the controller and reports its end to Partition.answered.
	ask(p *Partition, r request)
	// activate makes the host call Partition.tick until that returns false.
	activate(p *Partition)
	// leading says that a leadership began to serve, or ended.
	leading(p *Partition, leaderEpoch int32, serving bool)
	alarm(p *Partition, err error)
}

// job is work on a partition's log that waits for the disk or the bucket.
type job int

const (
	jobSync    job = iota // fsync the log
	jobRestore            // take what the bucket has beyond the log's end
	jobUpload             // upload all that is committed
	jobPack               // put all that is committed in a pack, for a park
	jobKinds
)

const (
	firstRetryDelay = 20 * time.Millisecond
	maxRetryDelay   = time.Second
)

// backoff spaces the attempts at something that keeps failing.
type backoff struct {
	until time.Time
	delay time.Duration
}

func (b *backoff) fail(now time.Time) {
	b.delay = min(max(2*b.delay, firstRetryDelay), maxRetryDelay)
	b.until = now.Add(b.delay)
}

func (b *backoff) due(now time.Time) bool { return !now.Before(b.until) }

// attempt tracks one kind of job or request, of which a partition has at most one under way.
type attempt struct {
	running bool
	backoff backoff
}

func (a *attempt) begin(now time.Time) bool {
	if a.running || !a.backoff.due(now) {
		return false
	}
	a.running = true
	return true
}

func (a *attempt) end(err error, now time.Time) {
	a.running = false
	if err != nil {
		a.backoff.fail(now)
		return
	}
	a.backoff = backoff{}
}

// Watcher hears that a partition's high watermark, start or role changed.
type Watcher interface {
	// Changed runs under the partition's lock.
	Changed()
}

// Partition is this agent's replica of one partition.
type Partition struct {
	id   tier.ID
	self controller.Member
	host host
	log  storage
	// tiered is the same log in full, for the calls that wait. The state machine never uses it.
	tiered *tier.Log

	mu       sync.Mutex
	topic    *metadata.Topic
	state    *metadata.Partition
	parking  bool
	removed  bool
	ticking  bool
	lead     *leadership // nil unless this agent leads and has all that it must have
	follow   following
	doubt    doubt
	jobs     [jobKinds]attempt
	asking   attempt
	restored int32 // the leader epoch for which the last restore ran
	watchers map[Watcher]struct{}
}

func newPartition(id tier.ID, self controller.Member, h host, log storage) *Partition {
	return &Partition{id: id, self: self, host: h, log: log, restored: -1, doubt: doubt{unreported: log.Lost()}}
}

// update gives the partition its newest metadata.
func (p *Partition) update(b *Burst, topic *metadata.Topic, parking bool, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	previous, state := p.state, topic.Partitions[p.id.Index]
	p.topic, p.state, p.parking = topic, state, parking

	if previous == nil || previous.LeaderEpoch != state.LeaderEpoch || previous.Leader != state.Leader {
		p.resign(b)
		p.follow = following{}
	} else if p.lead != nil {
		p.reconfigure(previous.PartitionEpoch != state.PartitionEpoch, now)
	}
	if previous == nil || previous.PartitionEpoch != state.PartitionEpoch {
		p.asking.backoff = backoff{}
	}
	p.step(b, now)
	if previous != state {
		p.notify()
	}
}

// remove ends the partition's life on this agent.
func (p *Partition) remove(b *Burst) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removed = true
	p.resign(b)
	p.notify()
}

// tick drives timeouts and retries. It reports whether the partition needs more ticks.
func (p *Partition) tick(b *Burst, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inspect()
	p.ticking = p.step(b, now)
	return p.ticking
}

// step does whatever the partition's state calls for, and reports whether anything is left waiting.
func (p *Partition) step(b *Burst, now time.Time) bool {
	var busy bool
	switch {
	case p.removed:
	case p.doubt.unreported:
		busy = true
		p.disown(b, now)
	case p.state.Leader == p.self.ID:
		busy = !p.takeOffice(now) || p.stepLeader(b, now)
	case slices.Contains(p.state.Awaiting, p.self.ID) && !slices.ContainsFunc(p.state.Reports, p.isOwn):
		busy = true
		if !p.jobs[jobRestore].running {
			p.request(request{kind: reportLog, log: p.position()}, now)
		}
	}
	if busy {
		p.keepTicking()
	}
	return busy
}

func (p *Partition) isOwn(report metadata.LogEnd) bool { return report.Agent == p.self.ID }

func (p *Partition) keepTicking() {
	if !p.ticking {
		p.ticking = true
		p.host.activate(p)
	}
}

func (p *Partition) start(j job, now time.Time) {
	if p.jobs[j].begin(now) {
		p.host.start(p, j)
	}
}

// finished takes the outcome of a job that was started under leaderEpoch.
func (p *Partition) finished(b *Burst, j job, leaderEpoch int32, err error, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if end := p.log.Offsets().End; err == nil && j == jobRestore && end < p.state.Floor {
		// Going on would give offsets that clients have seen to other records.
		err = fmt.Errorf("the bucket holds the log up to offset %d, but held it up to %d; "+
			"bring back its manifest, or %s", end, p.state.Floor, tier.AcceptParkedLoss)
		p.host.alarm(p, err)
	}
	p.jobs[j].end(err, now)
	switch {
	case err != nil && j == jobSync:
		p.host.alarm(p, err)
		p.failWaiters(b, storageError(p.id, err))
	case err == nil && j == jobRestore:
		p.restored = leaderEpoch
	case err == nil && j == jobSync && p.lead != nil:
		// The path of every write while the ISR is the leader alone. Ticks do the rest.
		p.advance(b)
		p.syncIfSole(now)
		if p.state.SoleSynced && !p.parking && p.state.Successor == 0 {
			return
		}
	}
	p.step(b, now)
}

func (p *Partition) position() position {
	return position{epoch: p.log.LastEpoch(), end: p.log.Offsets().End}
}

// Watch subscribes w until Unwatch.
func (p *Partition) Watch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watchers == nil {
		p.watchers = map[Watcher]struct{}{}
	}
	p.watchers[w] = struct{}{}
}

// Unwatch ends a subscription.
func (p *Partition) Unwatch(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.watchers, w)
}

func (p *Partition) notify() {
	for w := range p.watchers {
		w.Changed()
	}
}
