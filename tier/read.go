package tier

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/cold"
	"firn/tier/hot"
	"firn/tier/producer"
	"firn/wire"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// readAttempts bounds how often a read starts again because the records moved to the bucket under it.
const readAttempts = 8

var (
	// ErrNotLocal is returned under ReadRequest.LocalOnly for an offset that has left the disk.
	ErrNotLocal = hot.ErrNotLocal
	// ErrPending says that a read from the bucket has begun, and that ReadRequest.Wake will tell when to ask again.
	ErrPending = cold.ErrPending
)

// ReadRequest asks for whole batches, starting with the one that holds Offset and ending at or below Limit.
type ReadRequest struct {
	Offset, Limit           int64
	MaxBytes                int
	AtLeastOne, WithAborted bool
	// LocalOnly reads for a follower: from the disk as it is, below the log start and the compacted end too.
	LocalOnly bool
	Wake      chan<- struct{}
}

// Records is the answer to a read. The caller runs Part.Release if it is set.
type Records struct {
	Part    wire.Part
	Size    int
	Next    int64 // the offset after the last batch
	Aborted []producer.Aborted
}

// hotStart is the first offset that readers get from the disk.
func (l *Log) hotStart(o Offsets) int64 { return max(l.soundStart(o), min(o.CompactedEnd, o.End)) }

// Read never waits for the bucket: it returns ErrPending instead.
func (l *Log) Read(r ReadRequest) (records Records, err error) {
	for range readAttempts {
		o := l.Offsets()
		switch {
		case r.Offset > o.End || (r.Offset < o.Start && !r.LocalOnly):
			return Records{}, l.outOfRange(r.Offset)
		case r.LocalOnly && r.Offset < o.LocalStart:
			return Records{}, ErrNotLocal
		case r.Offset >= min(r.Limit, o.End):
			return Records{Next: r.Offset}, nil
		case r.LocalOnly || r.Offset >= o.ManifestEnd || r.Offset >= l.hotStart(o):
			records, err = l.readHot(r)
			if errors.Is(err, hot.ErrDamaged) && !r.LocalOnly && r.Offset < l.hotStart(o) {
				continue
			}
		default:
			records, err = l.readCold(r)
		}
		if !errors.Is(err, ErrNotLocal) {
			break
		}
	}
	if errors.Is(err, ErrPending) {
		return Records{}, ErrPending
	}
	return records, l.store.storageError(err)
}

func (l *Log) outOfRange(offset int64) error {
	o := l.Offsets()
	return kafkaerr.New(kerr.OffsetOutOfRange, "offset %d is outside %s, which runs from %d to %d", offset, l.id, o.Start, o.End)
}

func (l *Log) readHot(r ReadRequest) (Records, error) {
	span, err := l.hot.Read(hot.Query{Offset: r.Offset, Limit: r.Limit, MaxBytes: r.MaxBytes, AtLeastOne: r.AtLeastOne})
	if err != nil || span.SizeBytes == 0 {
		return Records{Next: r.Offset}, err
	}
	records := Records{Size: span.SizeBytes, Next: span.Next, Part: wire.Part{File: span.File, Offset: span.Position, Length: span.SizeBytes, Release: span.Release}}
	if r.WithAborted {
		if records.Aborted, err = l.abortedFrom(r.Offset, r.Offset, span.Next); err != nil {
			span.Release()
			return Records{}, err
		}
	}
	return records, nil
}

// abortedFrom returns the aborted transactions that overlap [from, to) and end at markersFrom or later.
// It fails with ErrNotLocal if some of those markers may have left the disk.
func (l *Log) abortedFrom(markersFrom, from, to int64) ([]producer.Aborted, error) {
	aborted := slices.DeleteFunc(l.hot.Aborted(from, to), func(txn producer.Aborted) bool { return txn.LastOffset < markersFrom })
	if l.Offsets().LocalStart > markersFrom {
		return nil, ErrNotLocal
	}
	return aborted, nil
}

func (l *Log) readCold(r ReadRequest) (Records, error) {
	t := l.term.Load()
	if t == nil {
		return Records{}, l.notLeader()
	}
	got, err := t.cold.TryRead(cold.ReadRequest{Offset: r.Offset, Limit: r.Limit, MaxBytes: r.MaxBytes, AtLeastOne: r.AtLeastOne, WithAborted: r.WithAborted}, r.Wake)
	if err != nil || len(got.Bytes) == 0 {
		return Records{Next: r.Offset}, l.bucketError(t, r.Offset, err)
	}
	records := Records{Size: len(got.Bytes), Next: got.Next, Part: wire.Part{Bytes: got.Bytes, Release: func() {}}}
	if r.WithAborted {
		later, err := l.abortedFrom(got.ManifestEnd, r.Offset, got.Next)
		if err != nil {
			return Records{}, err
		}
		records.Aborted = slices.Concat(got.Aborted, later)
	}
	return records, nil
}

// bucketError gives a failed read of the bucket the code that makes a client do the right thing.
func (l *Log) bucketError(t *term, offset int64, err error) error {
	switch {
	case err == nil || errors.Is(err, ErrPending):
		return err
	case errors.Is(err, cold.ErrExpired):
		view, _ := t.cold.View()
		l.SetStart(view.Start)
		return l.outOfRange(offset)
	default:
		return kafkaerr.New(kerr.KafkaStorageError, "cannot read offset %d of %s from the bucket: %v", offset, l.id, err)
	}
}

// Replay passes fn every batch from the log start up to limit. A batch is valid during the call only.
// A pinned log that is Complete needs no bucket.
func (l *Log) Replay(ctx context.Context, limit int64, fn func(batch.Batch) error) error {
	if !l.Complete() {
		if err := l.mirror(ctx); err != nil {
			return err
		}
	}
	l.replays.RLock()
	defer l.replays.RUnlock()
	o := l.Offsets()
	limit = min(limit, o.End)
	emit := func(b batch.Batch) error {
		if err := ctx.Err(); err != nil || b.LastOffset() < o.Start || b.LastOffset() >= limit {
			return err
		}
		return fn(b)
	}
	offset, err := l.replayOld(ctx, o, emit)
	if err != nil {
		return err
	}
	return l.hot.Scan(max(offset, o.Start), limit, emit)
}

// replayOld emits what lies before the segments that are served, and returns its end.
func (l *Log) replayOld(ctx context.Context, o Offsets, emit func(batch.Batch) error) (end int64, err error) {
	if l.config.Load().Pinned {
		return l.hot.ScanPrefix(emit)
	}
	if end = l.hotStart(o); end <= o.Start {
		return end, nil
	}
	remote := l.newCold()
	if err := remote.Load(ctx); err != nil {
		return 0, err
	}
	view, _ := remote.View()
	_, err = remote.Scan(ctx, max(o.Start, view.Start), end, emit)
	return end, err
}
