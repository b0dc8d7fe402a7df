package group

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"firn/agent/coordinator"
	"firn/agent/fleet"
	"firn/agent/replica"
	"firn/internal/idle"
	"firn/metadata"
	"firn/wire/batch"
)

// Options configures the coordinator of an agent.
type Options struct {
	Member   *fleet.Member
	Replicas *replica.Manager
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// Open starts the coordinator of an agent.
func Open(options Options) *Coordinator {
	var current atomic.Pointer[imageView]
	deleted := make(chan struct{}, 1)
	options.Member.Watch(func(image *metadata.Image) {
		view, deletions := viewOf(image, current.Load())
		current.Store(view)
		if deletions {
			idle.Wake(deleted)
		}
	})
	log := electedLog{coordinator.Replicas(options.Replicas), &current}
	c := New(log, func() Cluster { return current.Load() }, options.Logger, options.Metrics)
	go func() {
		for {
			select {
			case <-deleted:
				c.dropDeletedTopics()
			case <-c.closing.Done():
				return
			}
		}
	}()
	return c
}

// electedLog holds a load back until the view shows the election. An older view could lack a topic whose offsets the
// previous coordinator stored, and those would pass for the offsets of a deleted topic.
type electedLog struct {
	coordinator.Log
	current *atomic.Pointer[imageView]
}

func (l electedLog) Replay(ctx context.Context, topic string, index, leaderEpoch int32, fn func(batch.Batch) error) error {
	for {
		if p := l.current.Load().image.Topic(topic).Partition(index); p != nil && p.LeaderEpoch >= leaderEpoch {
			return l.Log.Replay(ctx, topic, index, leaderEpoch, fn)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
}
