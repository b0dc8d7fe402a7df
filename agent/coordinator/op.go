package coordinator

import (
	"context"
	"time"

	"firn/wire/batch"
)

// Op is a machine's only way out: the clock, the log and its timers. It is valid during one operation.
type Op struct {
	Now         time.Time
	shard       *shard
	afterCommit []func()
}

// Transaction names the producer whose transaction some records belong to.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	Guard         Guard
}

// Append writes records as one atomic batch and replays them into the machine.
// After an error, which is ready for a client, nothing was written or replayed.
func (o *Op) Append(records ...Record) error {
	if err := o.Store(records...); err != nil {
		return err
	}
	return o.replay(records, -1)
}

// Store is Append without the replay, for a machine that makes the change itself.
// One that has made it already must call Reload after an error.
func (o *Op) Store(records ...Record) error {
	if len(records) == 0 {
		return nil
	}
	return o.shard.write(Write{Batch: BuildBatch(batch.NoProducer, records, o.Now)})
}

// AppendTransactional is Append for records that count only once their transaction commits.
func (o *Op) AppendTransactional(t Transaction, records ...Record) error {
	if len(records) == 0 {
		return nil
	}
	producer := batch.Producer{ID: t.ProducerID, Epoch: t.ProducerEpoch, Transactional: true}
	if err := o.shard.write(Write{Batch: BuildBatch(producer, records, o.Now), Guard: t.Guard}); err != nil {
		return err
	}
	return o.replay(records, t.ProducerID)
}

// AppendMarker ends a transaction in the log and in the machine.
func (o *Op) AppendMarker(marker batch.Marker) error {
	if err := o.shard.write(Write{Batch: batch.BuildMarker(marker, o.Now.UnixMilli()), Bumped: marker.Bumped}); err != nil {
		return err
	}
	o.shard.machine.ReplayMarker(marker)
	return nil
}

// Reload throws the machine away and builds it again from the log. Every waiting request fails with cause.
func (o *Op) Reload(cause error) { o.shard.reload(o.shard, cause) }

// AfterCommit runs fn once all that was appended up to the end of this operation is committed, and never if the shard stops
// first. fn must not block, touch the machine or start an operation, except on a new goroutine.
func (o *Op) AfterCommit(fn func()) { o.afterCommit = append(o.afterCommit, fn) }

// Context ends when this machine is thrown away. It may outlive the operation.
func (o *Op) Context() context.Context { return o.shard.ctx }

// After runs fn as an operation of its own when delay has passed. It replaces the timer with an equal key.
func (o *Op) After(key any, delay time.Duration, fn func(*Op)) {
	o.shard.timers.set(key, o.Now.Add(delay), fn)
}

// Cancel removes the timer with that key, if there is one.
func (o *Op) Cancel(key any) { o.shard.timers.cancel(key) }

// Scheduled reports whether a timer with that key is waiting.
func (o *Op) Scheduled(key any) bool { return o.shard.timers.byKey[key] != nil }

// BuildBatch makes the batch that stores records.
func BuildBatch(producer batch.Producer, records []Record, now time.Time) batch.Batch {
	stamped := make([]batch.Record, len(records))
	for i, r := range records {
		stamped[i] = batch.Record{Timestamp: now.UnixMilli(), Key: r.Key, Value: r.Value}
	}
	return batch.Build(producer, stamped)
}

func (o *Op) replay(records []Record, producerID int64) error {
	for _, r := range records {
		if err := o.shard.machine.Replay(r, producerID); err != nil {
			o.Reload(err)
			return clientError(err)
		}
	}
	return nil
}
