package replica

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier"
	"firn/tier/producer"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// leases tells coordinators which partitions this agent leads, in order and with no partition locked.
type leases struct {
	mu         sync.Mutex
	held       map[tier.ID]int32
	watchers   map[string][]func(index, leaderEpoch int32, leading bool)
	pending    []func()
	delivering bool
}

func (m *Manager) leading(p *Partition, leaderEpoch int32, serving bool) {
	if !p.topic.Internal {
		return
	}
	l := &m.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[tier.ID]int32{}
	}
	if serving {
		l.held[p.id] = leaderEpoch
	} else {
		delete(l.held, p.id)
	}
	for _, fn := range l.watchers[p.id.Topic] {
		l.tell(func() { fn(p.id.Index, leaderEpoch, serving) })
	}
}

func (l *leases) tell(news func()) {
	l.pending = append(l.pending, news)
	if l.delivering {
		return
	}
	l.delivering = true
	go func() {
		for {
			l.mu.Lock()
			pending := l.pending
			l.pending, l.delivering = nil, len(pending) > 0
			l.mu.Unlock()
			if len(pending) == 0 {
				return
			}
			for _, news := range pending {
				news()
			}
		}
	}()
}

// WatchLeadership tells fn of the partitions of an internal topic that this agent leads now, and then of each change.
// fn must not block.
func (m *Manager) WatchLeadership(topic string, fn func(index, leaderEpoch int32, leading bool)) {
	l := &m.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchers == nil {
		l.watchers = map[string][]func(int32, int32, bool){}
	}
	l.watchers[topic] = append(l.watchers[topic], fn)
	for id, epoch := range l.held {
		if id.Topic == topic {
			l.tell(func() { fn(id.Index, epoch, true) })
		}
	}
}

// Replay waits until all that the log holds now is committed, and then gives fn every batch of it.
func (m *Manager) Replay(ctx context.Context, topic string, index, leaderEpoch int32, fn func(batch.Batch) error) error {
	p, err := m.Leader(topic, index)
	if err != nil {
		return err
	}
	end := p.Offsets().End
	err = p.await(ctx, func() (bool, error) {
		if p.lead == nil || p.lead.epoch != leaderEpoch {
			return false, notLeader(p.id)
		}
		return p.log.Offsets().Committed >= end, nil
	})
	if err != nil {
		return err
	}
	return p.tiered.Replay(ctx, end, fn)
}

// Write is a coordinator's or a marker's write, with acks=all.
type Write struct {
	Topic string
	Index int32
	// LeaderEpoch, unless -1, is the only one under which to write.
	LeaderEpoch int32
	Batch       batch.Batch
	// Bumped marks a marker under transaction.version 2, which has the next transaction's epoch.
	Bumped  bool
	Guard   Guard
	Timeout time.Duration
	// Done runs once, on another goroutine, and must not block. After an error the batch may still commit.
	Done func(error)
}

type doneFunc func(error)

func (f doneFunc) Done(err error) Flusher {
	f(err)
	return nil
}

var bursts = sync.Pool{New: func() any { return new(Burst) }}

// Write appends a batch. After an error nothing was appended and Done is not called.
func (m *Manager) Write(w Write) error {
	p, err := m.Leader(w.Topic, w.Index)
	if err != nil {
		return err
	}
	origin := producer.FromCoordinator
	if w.Bumped {
		origin = producer.FromCoordinatorV2
	}
	b := bursts.Get().(*Burst)
	now := time.Now()
	written, _, err := p.Append(b, Append{
		Batch: w.Batch, Origin: origin, LeaderEpoch: w.LeaderEpoch, Guard: w.Guard,
		Waiter: doneFunc(w.Done), Deadline: now.Add(w.Timeout),
	}, now)
	if written.Duplicate {
		// Its waiter may be told at once, and the caller may hold a lock that Done takes.
		go b.Flush(now)
		return nil
	}
	b.Flush(now)
	bursts.Put(b)
	if err == ErrUnverified { //nolint:errorlint // never wrapped
		return kafkaerr.New(kerr.InvalidTxnState, "%v", err)
	}
	return err
}

// GuardTransaction is Partition.Guard for a coordinator, whose batches have no sequences.
func (m *Manager) GuardTransaction(topic string, index int32, producerID int64, epoch int16) (Guard, bool, error) {
	p, err := m.Leader(topic, index)
	if err != nil {
		return Guard{}, false, err
	}
	return p.Guard(producerID, epoch, 0, time.Now())
}
