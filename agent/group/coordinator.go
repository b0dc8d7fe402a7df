// Package group coordinates consumer groups, on the classic protocol and on KIP-848's, and keeps their offsets.
// The state of each partition of __consumer_offsets is a machine on the coordinator runtime.
package group

import (
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/metadata"
	"firn/wire/kafkaerr"
)

// maxNameBytes is the most that the protocol's strings and the stored keys can hold.
const maxNameBytes = math.MaxInt16

// Coordinator serves the groups whose offsets partition this agent leads.
// Its methods return errors that are ready for a client, and keep no reference to a request's bytes.
type Coordinator struct {
	runtime *coordinator.Runtime[*shard]
	cluster func() Cluster
	logger  *slog.Logger
	closing context.Context
	close   context.CancelFunc
}

// New starts a coordinator on any log and source of metadata. An agent uses Open.
func New(log coordinator.Log, cluster func() Cluster, logger *slog.Logger, registerer prometheus.Registerer) *Coordinator {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	c, metrics := &Coordinator{cluster: cluster, logger: logger}, newMetrics(registerer)
	c.closing, c.close = context.WithCancel(context.Background())
	c.runtime = coordinator.Start(coordinator.Options[*shard]{
		Topic: metadata.OffsetsTopic, Log: log, Logger: logger, Metrics: registerer,
		Partitions: func() int32 {
			topic, _ := cluster().Topic(metadata.OffsetsTopic)
			return topic.Partitions
		},
		WriteTimeout: func() time.Duration { return cluster().Config().CommitTimeout },
		NewMachine:   func(_, _ int32) *shard { return newShard(cluster, logger, metrics) },
	})
	return c
}

// Close ends every waiting request with NOT_COORDINATOR.
func (c *Coordinator) Close() {
	c.close()
	c.runtime.Close()
}

// PartitionFor is the partition of __consumer_offsets that holds a group, or -1 while that topic does not exist.
func (c *Coordinator) PartitionFor(group string) int32 { return c.runtime.PartitionFor(group) }

// do runs an operation on the shard of a group.
func do[T any](ctx context.Context, c *Coordinator, id string, fn func(*shard, *coordinator.Op) (T, error)) (T, error) {
	return await(ctx, c, id, func(s *shard, op *coordinator.Op, reply coordinator.Reply[T]) {
		value, err := fn(s, op)
		reply.Send(op, value, err)
	})
}

func await[T any](ctx context.Context, c *Coordinator, id string, fn func(*shard, *coordinator.Op, coordinator.Reply[T])) (T, error) {
	if len(id) > maxNameBytes {
		var zero T
		return zero, kafkaerr.New(kerr.InvalidGroupID, "a group id may have at most %d bytes", maxNameBytes)
	}
	return coordinator.Await(ctx, c.runtime, c.PartitionFor(id), fn)
}

// eachShard runs an operation on every shard and returns the first error.
func (c *Coordinator) eachShard(ctx context.Context, fn func(*shard, *coordinator.Op)) error {
	var first error
	for _, index := range c.runtime.Led() {
		_, err := coordinator.Do(ctx, c.runtime, index, func(s *shard, op *coordinator.Op) (struct{}, error) {
			fn(s, op)
			return struct{}{}, nil
		})
		if first == nil && kafkaerr.Code(err) != kerr.NotCoordinator.Code {
			first = err
		}
	}
	return first
}

var errEmptyGroupID = kafkaerr.New(kerr.InvalidGroupID, "the group id is empty")

func errNoSuchGroup(id string) error {
	return kafkaerr.New(kerr.GroupIDNotFound, "Group %s not found.", id)
}

// checkNames refuses strings that could not be stored or sent back.
func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > maxNameBytes {
			return kafkaerr.New(kerr.InvalidRequest, "a name or id may have at most %d bytes", maxNameBytes)
		}
	}
	return nil
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func orNil(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
