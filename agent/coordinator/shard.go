package coordinator

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

const (
	minReloadDelay = 10 * time.Millisecond
	maxReloadDelay = 5 * time.Second
)

// shard is one life of one partition's machine: from a load until leadership ends or a write fails.
type shard struct {
	topic              string
	index, leaderEpoch int32
	log                Log
	writeTimeout       func() time.Duration
	reload             func(*shard, error)
	logger             *slog.Logger
	metrics            *metrics
	delay              time.Duration
	openedAt           time.Time

	ctx    context.Context
	cancel context.CancelCauseFunc
	loaded chan struct{}

	// mu serialises operations.
	mu      sync.Mutex
	machine Machine
	timers  timers
	written uint64

	// commitMu is apart from mu so that the log's callbacks never wait for an operation.
	commitMu  sync.Mutex
	committed uint64
	held      []heldCall
}

// heldCall runs once that many writes are committed.
type heldCall struct {
	writes uint64
	fn     func()
}

// nextDelay backs off while shards keep failing young.
func (s *shard) nextDelay() time.Duration {
	if time.Since(s.openedAt) > 2*maxReloadDelay {
		return minReloadDelay
	}
	return min(max(2*s.delay, minReloadDelay), maxReloadDelay)
}

func (s *shard) stop(cause error) { s.cancel(cause) }

func (s *shard) load(machine Machine) {
	select {
	case <-time.After(s.delay):
	case <-s.ctx.Done():
		return
	}
	began := time.Now()
	err := s.log.Replay(s.ctx, s.topic, s.index, s.leaderEpoch, func(b batch.Batch) error { return ReplayBatch(machine, b) })
	if err != nil {
		// The cause has no code that clients retry: a Java producer takes an unknown one as fatal.
		s.reload(s, kafkaerr.New(kerr.CoordinatorLoadInProgress, "%s-%d could not be loaded yet: %v", s.topic, s.index, err))
		return
	}
	s.metrics.loadSeconds.Observe(time.Since(began).Seconds())
	s.metrics.shards.Inc()
	context.AfterFunc(s.ctx, func() {
		s.metrics.shards.Dec()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.timers.stop()
	})
	s.machine = machine
	s.run(machine.Loaded)
	close(s.loaded)
}

// ReplayBatch gives a machine one batch of its log.
func ReplayBatch(machine Machine, b batch.Batch) error {
	if b.IsControl() {
		if marker, ok := b.Marker(); ok {
			machine.ReplayMarker(marker)
		}
		return nil
	}
	producerID := int64(-1)
	if b.IsTransactional() {
		producerID = b.ProducerID()
	}
	return b.Records(func(r batch.Record) error {
		if err := machine.Replay(Record{Key: r.Key, Value: r.Value}, producerID); err != nil {
			return fmt.Errorf("record at offset %d: %w", r.Offset, err)
		}
		return nil
	})
}

// run performs one operation, unless the shard has stopped.
func (s *shard) run(fn func(*Op)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	defer func() {
		// One group's or transaction's bug must not take the agent down, nor leave a half-changed machine in use.
		if value := recover(); value != nil {
			s.logger.Error("a coordinator operation panicked", "panic", value, "stack", string(debug.Stack()))
			s.reload(s, fmt.Errorf("internal error: %v", value))
		}
	}()
	op := Op{Now: time.Now(), shard: s}
	fn(&op)
	s.timers.arm(s.fire)

	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	for _, fn := range op.afterCommit {
		s.held = append(s.held, heldCall{s.written, fn})
	}
	s.release()
}

// fire runs each due timer as an operation of its own.
func (s *shard) fire() {
	for more := true; more; {
		more = false
		s.run(func(op *Op) {
			if fn := s.timers.popDue(op.Now); fn != nil {
				fn(op)
				more = true
			}
		})
	}
}

// write appends a batch. The caller holds s.mu.
func (s *shard) write(w Write) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	count := s.written + 1
	w.Topic, w.Index, w.LeaderEpoch, w.Timeout = s.topic, s.index, s.leaderEpoch, s.writeTimeout()
	w.Done = func(err error) { s.settle(count, err) }
	if err := s.log.Write(w); err != nil {
		return clientError(err)
	}
	s.written = count
	return nil
}

// settle takes the outcome of a write. A log commits in order, so one commit stands for all before it.
func (s *shard) settle(count uint64, err error) {
	if err != nil {
		s.reload(s, err)
		return
	}
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.committed = max(s.committed, count)
	s.release()
}

// release runs the calls whose writes are committed. The caller holds s.commitMu.
func (s *shard) release() {
	if s.ctx.Err() != nil {
		s.held = nil
		return
	}
	due := 0
	for due < len(s.held) && s.held[due].writes <= s.committed {
		s.held[due].fn()
		due++
	}
	clear(s.held[:due])
	if due == len(s.held) {
		s.held = s.held[:0]
	} else {
		s.held = s.held[due:]
	}
}
