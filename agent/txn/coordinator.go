// Package txn is the transaction coordinator: it gives out producer ids, decides transactions and writes their markers.
package txn

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"firn/agent/coordinator"
	"firn/agent/peer"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// callTimeout bounds one call to the controller or another agent.
const callTimeout = 5 * time.Second

// Fleet is this agent's membership: a *fleet.Member.
type Fleet interface {
	ID() int32
	Image() *metadata.Image
	Confirm(context.Context) (*metadata.Image, error)
	Submit(context.Context, controller.Event) (controller.Result, error)
}

// Groups is the group coordinator, through which the markers of the offsets topic go.
type Groups interface {
	WriteMarker(ctx context.Context, index int32, marker batch.Marker) error
}

// Options configures a Coordinator.
type Options struct {
	Fleet Fleet
	// Log holds the transaction log, and takes the markers of every partition that this agent leads.
	Log     coordinator.Log
	Groups  Groups
	Peers   *peer.Node
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Coordinator serves the transactional ids whose partitions of the transaction log this agent leads.
type Coordinator struct {
	options Options
	logger  *slog.Logger
	metrics metrics
	ids     producerIDs
	limit   *coordinator.KeyLimit
	runtime *coordinator.Runtime[*machine]
}

// Start follows the leadership of the transaction log, and serves other agents, until Close.
func Start(o Options) *Coordinator {
	c := &Coordinator{
		options: o,
		logger:  cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		metrics: newMetrics(o.Metrics),
		ids:     producerIDs{fleet: o.Fleet, asking: semaphore.NewWeighted(1)},
	}
	c.limit = coordinator.NewKeyLimit("firn.max.transactional.ids", "transactional ids", c.logger)
	started := make(chan struct{})
	c.runtime = coordinator.Start(coordinator.Options[*machine]{
		Topic: metadata.TransactionsTopic, Log: o.Log, Partitions: c.logPartitions, Logger: o.Logger, Metrics: o.Metrics,
		NewMachine: func(index, leaderEpoch int32) *machine {
			<-started // a machine may need c.runtime as soon as it is loaded
			return newMachine(c, index, leaderEpoch)
		},
	})
	close(started)
	peer.Serve(o.Peers, enrolMethod, c.serveEnrol)
	peer.Serve(o.Peers, markMethod, c.serveMark)
	return c
}

// Close stops all work. The next coordinator finishes what is left.
func (c *Coordinator) Close() { c.runtime.Close() }

// PartitionFor is the partition of the transaction log that holds an id, or -1 while there is no such topic.
func (c *Coordinator) PartitionFor(transactionalID string) int32 {
	return c.runtime.PartitionFor(transactionalID)
}

func (c *Coordinator) logPartitions() int32 {
	if t := c.options.Fleet.Image().Topic(metadata.TransactionsTopic); t != nil {
		return int32(len(t.Partitions))
	}
	return 0
}

// NewProducer returns an id for a producer that is idempotent but not transactional.
func (c *Coordinator) NewProducer(ctx context.Context) (Producer, error) {
	for {
		if id, ok := c.ids.take(); ok {
			return Producer{ID: id}, nil
		}
		if err := c.ids.refill(ctx); err != nil {
			return NoProducer, err
		}
	}
}

// Init gives a transactional id to the caller and fences its last holder, whose open transaction is aborted.
// A producer that only wants a new epoch names itself as held; a new one passes NoProducer.
func (c *Coordinator) Init(ctx context.Context, transactionalID string, held Producer, timeoutMs int32) (Producer, error) {
	if err := checkID(transactionalID); err != nil {
		return NoProducer, err
	}
	if limit := c.options.Fleet.Image().Settings().TransactionMaxTimeoutMs; timeoutMs <= 0 || int64(timeoutMs) > limit {
		return NoProducer, kafkaerr.New(kerr.InvalidTransactionTimeout,
			"transaction.timeout.ms is %d, but must be from 1 to %d (transaction.max.timeout.ms)", timeoutMs, limit)
	}
	s, err := c.apply(ctx, transactionalID, true, func(s *State, nowMs int64, take takeID) (*State, error) {
		return s.initialized(held, timeoutMs, nowMs, take)
	})
	if err != nil {
		return NoProducer, err
	}
	return s.Producer, nil
}

// Add makes partitions part of the producer's transaction, which begins if need be.
func (c *Coordinator) Add(ctx context.Context, transactionalID string, p Producer, partitions []TopicPartition, version2 bool) error {
	_, err := c.apply(ctx, transactionalID, false, func(s *State, nowMs int64, _ takeID) (*State, error) {
		return s.with(p, partitions, version2, nowMs)
	})
	return err
}

// Verify says of each partition whether it is part of the producer's transaction.
func (c *Coordinator) Verify(ctx context.Context, transactionalID string, p Producer, partitions []TopicPartition) []error {
	s, err := c.apply(ctx, transactionalID, false, func(s *State, _ int64, _ takeID) (*State, error) { return nil, s.heldBy(p) })
	errs := repeat(err, len(partitions))
	for i, partition := range partitions {
		if err == nil && !s.includes(partition) {
			errs[i] = kafkaerr.New(kerr.TransactionAbortable, "%s was not added to the transaction, or the transaction has ended", partition)
		}
	}
	return errs
}

// End commits or aborts. It answers once the decision is durable, with the producer that holds the id from then on.
func (c *Coordinator) End(ctx context.Context, transactionalID string, p Producer, commit, version2 bool) (Producer, error) {
	s, err := c.apply(ctx, transactionalID, false, func(s *State, nowMs int64, take takeID) (*State, error) {
		return s.ended(p, commit, version2, nowMs, take)
	})
	if err != nil {
		return NoProducer, err
	}
	return s.successor(), nil
}

func (c *Coordinator) apply(ctx context.Context, id string, again bool, decide change) (*State, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	for {
		s, err := coordinator.Await(ctx, c.runtime, c.PartitionFor(id), func(m *machine, op *coordinator.Op, reply coordinator.Reply[*State]) {
			m.apply(op, id, decide, again, reply)
		})
		if !errors.Is(err, errNoProducerID) {
			return s, err
		}
		if err := c.ids.refill(ctx); err != nil {
			return nil, err
		}
	}
}

// checkID refuses what the key of a record cannot hold.
func checkID(transactionalID string) error {
	if transactionalID == "" || len(transactionalID) > math.MaxInt16 {
		return kafkaerr.New(kerr.InvalidRequest, "a transactional id must have from 1 to %d bytes", math.MaxInt16)
	}
	return nil
}

// Describe returns the state of a transactional id.
func (c *Coordinator) Describe(ctx context.Context, transactionalID string) (*State, error) {
	if err := checkID(transactionalID); err != nil {
		return nil, err
	}
	return coordinator.Do(ctx, c.runtime, c.PartitionFor(transactionalID), func(m *machine, _ *coordinator.Op) (*State, error) {
		if s := m.states[transactionalID]; s != nil {
			return s, nil
		}
		return nil, kafkaerr.New(kerr.TransactionalIDNotFound, "no producer has used this transactional id, or it has expired")
	})
}

// List returns the state of every transactional id that this agent coordinates.
func (c *Coordinator) List(ctx context.Context) (map[string]*State, error) {
	all := map[string]*State{}
	for _, index := range c.runtime.Led() {
		states, err := coordinator.Do(ctx, c.runtime, index, func(m *machine, _ *coordinator.Op) (map[string]*State, error) {
			return maps.Clone(m.states), nil
		})
		if err != nil && !errors.Is(err, kerr.NotCoordinator) {
			return nil, err
		}
		maps.Copy(all, states)
	}
	return all, nil
}

func (c *Coordinator) takeID() (int64, bool) { return c.ids.take() }

func (c *Coordinator) admitID(held int) error {
	return c.limit.Admit(held, c.options.Fleet.Image().Settings().FirnMaxTransactionalIDs, c.logPartitions())
}

func (c *Coordinator) idExpiry() time.Duration {
	return time.Duration(c.options.Fleet.Image().Settings().TransactionalIDExpirationMs) * time.Millisecond
}

func (c *Coordinator) timedOut(transactionalID string, s *State) {
	c.metrics.timeouts.Inc()
	c.logger.Info("aborting a transaction that timed out", "transactional_id", transactionalID, "timeout_ms", s.TimeoutMs)
}

func repeat(err error, n int) []error { return slices.Repeat([]error{err}, n) }
