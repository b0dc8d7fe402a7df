package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/internal/idle"
	"firn/metadata"
	"firn/wire/batch"
)

const (
	markMethod = "txn.mark"

	// markerWriteTimeout is below callTimeout, so that one slow partition does not cost the answers of the others.
	markerWriteTimeout  = callTimeout - time.Second
	minMarkerRetryDelay = 5 * time.Millisecond
	maxMarkerRetryDelay = 250 * time.Millisecond
	markerWarningDelay  = 30 * time.Second
)

// marking is one transaction's markers for one leader.
type marking struct {
	Marker     batch.Marker
	Partitions []TopicPartition
}

// deliver implements host.
func (c *Coordinator) deliver(op *coordinator.Op, m *machine, id string, marker batch.Marker, partitions []TopicPartition) {
	ctx := op.Context()
	op.AfterCommit(func() {
		go func() {
			if !c.markUntilDone(ctx, id, marker, partitions) {
				return
			}
			// If this fails the machine is gone, and its successor sends the markers again.
			_, _ = coordinator.Do(ctx, c.runtime, m.index, func(current *machine, op *coordinator.Op) (struct{}, error) {
				if current == m {
					m.complete(op, id)
				}
				return struct{}{}, nil
			})
		}()
	})
}

// markUntilDone reports false if ctx ends first.
func (c *Coordinator) markUntilDone(ctx context.Context, id string, marker batch.Marker, partitions []TopicPartition) bool {
	c.metrics.ending.Inc()
	defer c.metrics.ending.Dec()
	warnAt := time.Now().Add(markerWarningDelay)
	for delay := minMarkerRetryDelay; ctx.Err() == nil; delay = min(2*delay, maxMarkerRetryDelay) {
		var cause error
		if partitions, cause = c.markOnce(ctx, marker, partitions); len(partitions) == 0 {
			if marker.Commit {
				c.metrics.commits.Inc()
			} else {
				c.metrics.aborts.Inc()
			}
			return true
		}
		c.metrics.markerRetries.Inc()
		if now := time.Now(); now.After(warnAt) {
			warnAt = now.Add(markerWarningDelay)
			c.logger.Warn("a transaction cannot end until all its partitions take writes",
				"transactional_id", id, "partition", partitions[0].String(), "partitions", len(partitions), "cause", cause)
		}
		idle.Sleep(ctx, delay)
	}
	return false
}

// markOnce makes one call to each leader, all at once. It returns the partitions that still lack the marker, and why the first does.
func (c *Coordinator) markOnce(ctx context.Context, marker batch.Marker, partitions []TopicPartition) (left []TopicPartition, cause error) {
	var mu sync.Mutex
	mark := func(leader *metadata.Agent, led []TopicPartition) {
		errs := call(ctx, c, leader, markMethod, marking{marker, led}, len(led), c.serveMark)
		mu.Lock()
		defer mu.Unlock()
		for i, err := range errs {
			// A partition that has seen a later epoch has had this transaction ended.
			if err != nil && !errors.Is(err, kerr.InvalidProducerEpoch) {
				if left = append(left, led[i]); cause == nil {
					cause = err
				}
			}
		}
	}
	var calls sync.WaitGroup
	byLeader := c.byLeader(ctx, partitions)
	for leader, led := range byLeader {
		if len(byLeader) == 1 {
			mark(leader, led)
		} else {
			calls.Go(func() { mark(leader, led) })
		}
	}
	calls.Wait()
	return left, cause
}

// byLeader groups partitions, with those that have no leader under nil. It leaves out the ones that were deleted.
func (c *Coordinator) byLeader(ctx context.Context, partitions []TopicPartition) map[*metadata.Agent][]TopicPartition {
	img, current := c.options.Fleet.Image(), false
	if slices.ContainsFunc(partitions, func(p TopicPartition) bool { return lookUp(img, p) == nil }) {
		// A lagging Image lacks new topics too, and a marker left out would hold their readers up for ever.
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if confirmed, err := c.options.Fleet.Confirm(ctx); err == nil {
			img, current = confirmed, true
		}
	}
	groups := map[*metadata.Agent][]TopicPartition{}
	for _, p := range partitions {
		if !current || lookUp(img, p) != nil {
			leader := leaderOf(img, p)
			groups[leader] = append(groups[leader], p)
		}
	}
	return groups
}

func (c *Coordinator) serveMark(ctx context.Context, m marking) (outcomes, error) {
	return toOutcomes(c.WriteMarkers(ctx, m.Marker, m.Partitions)), nil
}

// WriteMarkers writes a marker to partitions that this agent leads, and waits until each is committed or has failed.
func (c *Coordinator) WriteMarkers(ctx context.Context, marker batch.Marker, partitions []TopicPartition) []error {
	ctx, cancel := context.WithTimeout(ctx, markerWriteTimeout)
	defer cancel()
	errs, nowMs := make([]error, len(partitions)), time.Now().UnixMilli()
	var writes sync.WaitGroup
	for i, p := range partitions {
		if p.Topic == metadata.OffsetsTopic {
			writes.Go(func() { errs[i] = c.options.Groups.WriteMarker(ctx, p.Index, marker) })
			continue
		}
		writes.Add(1)
		done := func(err error) {
			errs[i] = err
			writes.Done()
		}
		err := c.options.Log.Write(coordinator.Write{
			Topic: p.Topic, Index: p.Index, LeaderEpoch: -1, Timeout: markerWriteTimeout, Done: done,
			Batch: batch.BuildMarker(marker, nowMs), Bumped: marker.Bumped,
		})
		if err != nil {
			done(err)
		}
	}
	writes.Wait()
	return errs
}
