// Package coordinator runs state machines whose state lives in an internal topic, one for each partition that this agent leads.
//
// An operation reads or changes its machine under the shard's lock and appends records. Its answer is held until everything
// appended so far is committed, so nothing that could still be lost is ever shown. When a write ends in doubt, the machine is
// thrown away and built again from the log.
package coordinator

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// Record is one entry of the internal topic. A nil Value is a tombstone.
type Record struct{ Key, Value []byte }

// Machine is the state of one partition. The runtime never calls it from two goroutines at once.
type Machine interface {
	// Replay applies a record, in log order. producerID is -1 outside a transaction. The bytes are valid only during the call.
	Replay(record Record, producerID int64) error
	// ReplayMarker ends a transaction whose records Replay was given.
	ReplayMarker(marker batch.Marker)
	// Loaded runs once, after the log is replayed and before any operation.
	Loaded(op *Op)
}

// Log is what the runtime needs of the replicated log.
type Log interface {
	// WatchLeadership reports the current state and then every change, in order.
	WatchLeadership(topic string, fn func(index, leaderEpoch int32, leading bool))
	// Replay waits until all that the log holds is committed, then gives the whole of it.
	Replay(ctx context.Context, topic string, index, leaderEpoch int32, fn func(batch.Batch) error) error
	// Write appends one batch. An error means that nothing was appended.
	Write(Write) error
	// Confirm returns an error if a refusal would end a client's work, and this agent may have been deposed without knowing.
	Confirm(ctx context.Context, topic string, index int32, refusal error) error
}

// Write is one batch on its way to the log. Done runs once, on another goroutine; nil means committed.
type Write struct {
	Topic              string
	Index, LeaderEpoch int32
	Batch              batch.Batch
	Guard              Guard
	// Bumped is set with a marker whose producer epoch was raised to end the transaction.
	Bumped  bool
	Timeout time.Duration
	Done    func(error)
}

// Guard is the log's proof that a transaction was verified; the runtime only carries it.
type Guard any

// Options configures a Runtime.
type Options[M Machine] struct {
	Topic string
	Log   Log
	// Partitions is the topic's current number of partitions, 0 while it does not exist.
	Partitions func() int32
	// WriteTimeout bounds the wait for a commit. Nil means 5 s.
	WriteTimeout func() time.Duration
	// NewMachine returns the empty state of a partition.
	NewMachine func(index, leaderEpoch int32) M
	Logger     *slog.Logger
	Metrics    prometheus.Registerer
}

const defaultWriteTimeout = 5 * time.Second

// Runtime holds a shard for each led partition of one topic.
type Runtime[M Machine] struct {
	options Options[M]
	metrics *metrics
	loaders sync.WaitGroup

	mu     sync.RWMutex
	shards map[int32]*shard
	closed bool
}

// Start follows the leadership of the topic until Close.
func Start[M Machine](options Options[M]) *Runtime[M] {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	if options.WriteTimeout == nil {
		options.WriteTimeout = func() time.Duration { return defaultWriteTimeout }
	}
	r := &Runtime[M]{options: options, metrics: newMetrics(options.Metrics, options.Topic), shards: map[int32]*shard{}}
	options.Log.WatchLeadership(options.Topic, r.leadershipChanged)
	return r
}

// Close drops every shard. Waiting operations end with NOT_COORDINATOR.
func (r *Runtime[M]) Close() {
	r.mu.Lock()
	r.closed = true
	shards := r.shards
	r.shards = nil
	r.mu.Unlock()
	for _, s := range shards {
		s.stop(r.notCoordinator(s.index))
	}
	r.loaders.Wait()
}

// PartitionFor is the partition that holds key, or -1 while the topic does not exist.
func (r *Runtime[M]) PartitionFor(key string) int32 { return PartitionFor(key, r.options.Partitions()) }

// Led lists the partitions that have a shard here, loaded or not, in order.
func (r *Runtime[M]) Led() []int32 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.shards))
}

func (r *Runtime[M]) leadershipChanged(index, leaderEpoch int32, leading bool) {
	r.mu.Lock()
	old := r.shards[index]
	if r.closed || (leading && old != nil && old.leaderEpoch == leaderEpoch) {
		r.mu.Unlock()
		return
	}
	delete(r.shards, index)
	if leading {
		r.open(index, leaderEpoch, 0)
	}
	r.mu.Unlock()
	if old != nil {
		old.stop(r.notCoordinator(index))
	}
}

// reload replaces a shard whose machine may differ from the log.
func (r *Runtime[M]) reload(s *shard, cause error) {
	r.mu.Lock()
	current := r.shards[s.index] == s
	if current {
		r.open(s.index, s.leaderEpoch, s.nextDelay())
	}
	r.mu.Unlock()
	if current {
		r.metrics.reloads.Inc()
		s.logger.Warn("loading the coordinator's state again", "cause", cause)
	}
	s.stop(clientError(cause))
}

// open starts a shard. The caller holds r.mu.
func (r *Runtime[M]) open(index, leaderEpoch int32, delay time.Duration) {
	s := &shard{
		topic: r.options.Topic, index: index, leaderEpoch: leaderEpoch,
		log: r.options.Log, writeTimeout: r.options.WriteTimeout, metrics: r.metrics, reload: r.reload,
		logger: r.options.Logger.With("topic", r.options.Topic, "partition", index),
		loaded: make(chan struct{}), delay: delay, openedAt: time.Now(),
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	r.shards[index] = s
	r.loaders.Go(func() { s.load(r.options.NewMachine(index, leaderEpoch)) })
}

func (r *Runtime[M]) notCoordinator(index int32) error {
	return kafkaerr.New(kerr.NotCoordinator, "this agent does not lead %s-%d; find the coordinator again", r.options.Topic, index)
}

// loadPatience is how long a request waits for a loading shard. Most loads take less than a client's retry would.
const loadPatience = 500 * time.Millisecond

// ready returns the loaded shard of a partition.
func (r *Runtime[M]) ready(ctx context.Context, index int32) (*shard, error) {
	r.mu.RLock()
	s := r.shards[index]
	r.mu.RUnlock()
	if s == nil {
		return nil, r.notCoordinator(index)
	}
	select {
	case <-s.loaded:
		return s, nil
	default:
	}
	select {
	case <-s.loaded:
		return s, nil
	case <-s.ctx.Done():
		return nil, context.Cause(s.ctx)
	case <-ctx.Done():
	case <-time.After(loadPatience):
	}
	return nil, kafkaerr.New(kerr.CoordinatorLoadInProgress, "%s-%d is being loaded; try again", s.topic, index)
}

// Do runs fn on a partition's machine and returns its outcome, error or not, once all that it saw or wrote is committed.
func Do[M Machine, T any](ctx context.Context, r *Runtime[M], index int32, fn func(M, *Op) (T, error)) (T, error) {
	return Await(ctx, r, index, func(machine M, op *Op, reply Reply[T]) {
		value, err := fn(machine, op)
		reply.Send(op, value, err)
	})
}

// Await is Do for an answer that a later operation or timer may give: the machine keeps reply until then.
func Await[M Machine, T any](ctx context.Context, r *Runtime[M], index int32, fn func(M, *Op, Reply[T])) (T, error) {
	var zero T
	s, err := r.ready(ctx, index)
	if err != nil {
		return zero, err
	}
	reply := make(Reply[T], 1)
	s.run(func(op *Op) { fn(s.machine.(M), op, reply) })
	select {
	case outcome := <-reply:
		if outcome.err != nil && s.log.Confirm(ctx, s.topic, index, outcome.err) != nil {
			return zero, r.notCoordinator(index)
		}
		return outcome.value, outcome.err
	case <-s.ctx.Done():
		return zero, context.Cause(s.ctx)
	case <-ctx.Done():
		return zero, clientError(ctx.Err())
	}
}

// Reply is a request that waits for its answer.
type Reply[T any] chan outcome[T]

type outcome[T any] struct {
	value T
	err   error
}

// Send answers once all that was appended up to the end of op is committed. Only the first answer counts.
func (r Reply[T]) Send(op *Op, value T, err error) {
	op.AfterCommit(func() {
		select {
		case r <- outcome[T]{value, err}:
		default:
		}
	})
}
