// Package coldtest stands in for a leader's hot log and for a consumer, in tests of the bucket's side.
package coldtest

import (
	"context"
	"fmt"
	"math"
	"slices"

	"firn/tier/cold"
	"firn/tier/producer"
	"firn/wire/batch"
)

// Record is what a consumer sees. An empty Value is a tombstone.
type Record struct {
	Offset, TimestampMs int64
	Key, Value          string
}

// Log keeps all that was ever written to a partition.
type Log struct {
	Epoch      int32
	NowMs, End int64
	ListKeys   bool
	Batches    []batch.Batch
	Aborted    []producer.Aborted
	// Open has the first offset of each producer's open transaction.
	Open  map[int64]int64
	spans [][2]int64
}

// NewLog returns an empty log.
func NewLog() *Log { return &Log{NowMs: 1_700_000_000_000, Open: map[int64]int64{}} }

func (l *Log) add(b batch.Batch) {
	b.Stamp(l.End, l.Epoch)
	l.Batches, l.End = append(l.Batches, b), b.LastOffset()+1
}

// Write adds a batch of alternating keys and values, in a transaction if producerID is above 0.
func (l *Log) Write(producerID int64, pairs ...string) {
	var records []batch.Record
	for pair := range slices.Chunk(pairs, 2) {
		r := batch.Record{Timestamp: l.NowMs, Key: []byte(pair[0])}
		if pair[1] != "" {
			r.Value = []byte(pair[1])
		}
		records = append(records, r)
	}
	who := batch.NoProducer
	if producerID > 0 {
		who = batch.Producer{ID: producerID, Transactional: true}
		if _, open := l.Open[producerID]; !open {
			l.Open[producerID] = l.End
		}
	}
	l.add(batch.Build(who, records))
}

// Finish ends a producer's transaction.
func (l *Log) Finish(producerID int64, commit bool) {
	if first, open := l.Open[producerID]; open {
		delete(l.Open, producerID)
		if l.spans = append(l.spans, [2]int64{first, l.End}); !commit {
			l.Aborted = append(l.Aborted, producer.Aborted{ProducerID: producerID, FirstOffset: first, LastOffset: l.End})
		}
	}
	l.add(batch.BuildMarker(batch.Marker{ProducerID: producerID, Commit: commit}, l.NowMs))
}

// StableAt is where the oldest transaction open at end begins, or end.
func (l *Log) StableAt(end int64) int64 {
	stable := end
	for _, first := range l.Open {
		stable = min(stable, first)
	}
	for _, span := range l.spans {
		if span[1] >= end {
			stable = min(stable, span[0])
		}
	}
	return stable
}

// Scan gives the batches between two offsets.
func (l *Log) Scan(base, end int64) cold.Scan {
	return func(emit func(batch.Batch) error) error {
		for _, b := range l.Batches {
			if b.BaseOffset() >= base && b.BaseOffset() < end {
				if err := emit(b); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// StateAt is the state that Segment records at an offset.
func StateAt(end int64) []byte { return fmt.Append(nil, "state at ", end) }

// Segment is the log from base to its end.
func (l *Log) Segment(base int64) cold.Segment {
	return cold.Segment{
		Base: base, End: l.End, OpenOffset: l.StableAt(l.End), Scan: l.Scan(base, l.End), State: StateAt(l.End), Compress: true, ListKeys: l.ListKeys,
		Aborted: slices.DeleteFunc(slices.Clone(l.Aborted), func(a producer.Aborted) bool { return a.LastOffset < base }),
	}
}

// Upload appends what the partition lacks, as far as it knows.
func (l *Log) Upload(ctx context.Context, p *cold.Partition) error {
	view, _ := p.View()
	if view.End == l.End {
		return nil
	}
	return p.Append(ctx, l.Epoch, l.Segment(view.End))
}

// Committed is what a read_committed consumer would see between two offsets if nothing were ever removed.
func (l *Log) Committed(from, limit int64) []Record {
	records, _ := visible(slices.Concat(l.Batches...), l.Aborted, from, limit) // the batches are our own
	return records
}

func visible(data []byte, aborted []producer.Aborted, from, limit int64) (records []Record, err error) {
	for b := range batch.All(data) {
		if err := b.CheckCRC(); err != nil {
			return nil, err
		}
		if b.IsControl() || slices.ContainsFunc(aborted, func(a producer.Aborted) bool {
			return a.ProducerID == b.ProducerID() && a.FirstOffset <= b.BaseOffset() && b.BaseOffset() < a.LastOffset
		}) {
			continue
		}
		err := b.Records(func(r batch.Record) error {
			if r.Offset >= from && r.Offset < limit {
				records = append(records, Record{r.Offset, r.Timestamp, string(r.Key), string(r.Value)})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Consume reads as a read_committed consumer does, in fetches of maxBytes, up to the bucket's stable end.
func Consume(ctx context.Context, p *cold.Partition, from int64, maxBytes int) (all []Record, err error) {
	for limit := p.Manifest().StableEnd(); from < limit; {
		got, err := p.Read(ctx, cold.ReadRequest{Offset: from, Limit: limit, MaxBytes: maxBytes, AtLeastOne: true, WithAborted: true})
		if err != nil {
			return nil, err
		}
		next := from
		for b := range batch.All(got.Bytes) {
			if next = b.LastOffset() + 1; b.Count() == 0 && len(b) != len(got.Bytes) {
				return nil, fmt.Errorf("the fetch at %d has an empty batch beside another", from)
			}
		}
		if next <= from || next != got.Next {
			return nil, fmt.Errorf("the fetch at %d leads to %d and claims %d", from, next, got.Next)
		}
		records, err := visible(got.Bytes, got.Aborted, from, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		all, from = append(all, records...), next
	}
	return all, nil
}
