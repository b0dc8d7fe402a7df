package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"firn/agent/replica"
	"firn/tier"
	"firn/tier/producer"
	"firn/wire/batch"
)

const (
	recordsMethod = "console.records"
	// An agent reads for maxReads pages at a time, for readTime each, readBytes or one batch at once.
	maxReads  = 2
	readTime  = 10 * time.Second
	readBytes = 256 << 10

	recordsPerPage  = 25
	maxValueBytes   = 4096
	maxShownHeaders = 16
	// Looking backward through a compacted log, each stretch of offsets is stretchGrowth times as long as the last.
	maxStretches  = 6
	stretchGrowth = 4
)

// seek says how recordsQuery.At is meant.
type seek int

const (
	beforeOffset seek = iota
	fromOffset
	fromTimeMs
)

type recordsQuery struct {
	TopicID   [16]byte
	Partition int32
	Seek      seek
	At        int64
}

// excerpt holds all the records of [From, To), out of a log that runs from Start to End.
type excerpt struct {
	Start, From, To, End int64
	Records              []record
}

// record is ready to be shown. Key and Value are nil for Kafka's null.
type record struct {
	Offset, TimestampMs int64
	Key, Value          *string
	ValueBytes          int
	Headers             []header
	MoreHeaders         int
	// Note says why a read_committed consumer would not get the record.
	Note       string
	Marker     bool
	OnlyBucket bool
}

type header struct {
	Key   string
	Value *string
}

func (c *Console) readRecords(ctx context.Context, q recordsQuery) (excerpt, error) {
	ctx, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	if c.reads.Acquire(ctx, 1) != nil {
		return excerpt{}, errBusy
	}
	defer c.reads.Release(1)
	p := c.Replicas.Local(q.TopicID, q.Partition)
	if p == nil {
		return excerpt{}, errors.New("the partition has just moved: try again")
	}
	c.Replicas.Settle(ctx, time.Now(), p)
	view, err := p.View(-1, false)
	if err != nil {
		return excerpt{}, err
	}
	e, err := reader{p, view}.excerpt(ctx, q)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the records were not read within %v: check that the bucket answers", readTime)
	}
	return e, err
}

type reader struct {
	partition *replica.Partition
	view      replica.View
}

func (r reader) excerpt(ctx context.Context, q recordsQuery) (e excerpt, err error) {
	e.Start, e.End = r.view.Start, max(r.view.Start, r.view.Committed)
	if q.Seek == fromTimeMs {
		found, ok, err := r.partition.Log().FindTime(ctx, q.At, e.End)
		if err != nil {
			return e, err
		}
		if q.At = e.End; ok {
			q.At = found.Offset
		}
	}
	e.From = min(max(q.At, e.Start), e.End)
	e.To = e.From
	if q.Seek == beforeOffset {
		return e, r.extendBackward(ctx, &e)
	}
	return e, r.extendForward(ctx, &e)
}

var errPageFull = errors.New("the page is full")

func (r reader) extendForward(ctx context.Context, e *excerpt) error {
	e.To = e.End
	err := r.scan(ctx, e.From, e.End, func(found record) error {
		if e.Records = append(e.Records, found); len(e.Records) < recordsPerPage {
			return nil
		}
		e.To = found.Offset + 1
		return errPageFull
	})
	if errors.Is(err, errPageFull) {
		return nil
	}
	return err
}

func (r reader) extendBackward(ctx context.Context, e *excerpt) error {
	length := int64(recordsPerPage)
	for range maxStretches {
		wanted := recordsPerPage - len(e.Records)
		if wanted == 0 || e.From == e.Start {
			break
		}
		from := max(e.Start, e.From-length)
		var last []record
		err := r.scan(ctx, from, e.From, func(found record) error {
			last = append(last[max(0, len(last)-wanted+1):], found)
			return nil
		})
		if err != nil {
			return err
		}
		if len(last) == wanted {
			from = last[0].Offset
		}
		e.From, e.Records, length = from, append(last, e.Records...), length*stretchGrowth
	}
	return nil
}

// scan passes fn each record of [from, to).
func (r reader) scan(ctx context.Context, from, to int64, fn func(record) error) error {
	for offset := from; offset < to; {
		data, read, err := r.read(ctx, offset)
		if err != nil || read.Next <= offset {
			return err
		}
		for b := range batch.All(data) {
			if b.BaseOffset() >= to {
				return nil
			}
			if err := b.CheckCRC(); err != nil {
				return err
			}
			note := r.noteOn(b, read.Aborted)
			err := b.Records(func(raw batch.Record) error {
				if raw.Offset < from || raw.Offset >= to {
					return nil
				}
				return fn(r.present(raw, b.IsControl(), note))
			})
			if err != nil {
				return err
			}
		}
		offset = read.Next
	}
	return nil
}

// read waits for the bucket if it must.
func (r reader) read(ctx context.Context, offset int64) ([]byte, tier.Records, error) {
	wake := make(chan struct{}, 1)
	request := tier.ReadRequest{Offset: offset, Limit: r.view.Committed, MaxBytes: readBytes, AtLeastOne: true, WithAborted: true, Wake: wake}
	for ctx.Err() == nil {
		read, err := r.partition.Read(r.view, request)
		if errors.Is(err, tier.ErrPending) {
			select {
			case <-wake:
			case <-ctx.Done():
			}
			continue
		}
		part := read.Part
		if part.File != nil {
			part.Bytes = make([]byte, part.Length)
			_, err = part.File.ReadAt(part.Bytes, part.Offset)
		}
		if part.Release != nil {
			part.Release()
		}
		return part.Bytes, read, err
	}
	return nil, tier.Records{}, ctx.Err()
}

func (r reader) noteOn(b batch.Batch, aborted []producer.Aborted) string {
	covers := func(txn producer.Aborted) bool {
		return txn.ProducerID == b.ProducerID() && txn.FirstOffset <= b.BaseOffset() && b.BaseOffset() < txn.LastOffset
	}
	switch marker, _ := b.Marker(); {
	case b.IsControl() && marker.Commit:
		return "commit marker"
	case b.IsControl():
		return "abort marker"
	case b.IsTransactional() && slices.ContainsFunc(aborted, covers):
		return "aborted"
	case b.BaseOffset() >= r.view.Stable:
		return "not yet stable"
	}
	return ""
}

func (r reader) present(raw batch.Record, marker bool, note string) record {
	out := record{
		Offset: raw.Offset, TimestampMs: raw.Timestamp, Note: note, Marker: marker,
		OnlyBucket: raw.Offset < max(r.view.LocalStart, r.view.CompactedEnd),
	}
	if marker {
		return out
	}
	out.Key, out.Value, out.ValueBytes = shownField(raw.Key, maxNameBytes), shownField(raw.Value, maxValueBytes), len(raw.Value)
	headers := kbin.Reader{Src: raw.Headers}
	total := int(headers.Varint())
	for range min(total, maxShownHeaders) {
		key := shownUpTo(headers.VarintBytes(), maxNameBytes)
		out.Headers = append(out.Headers, header{key, shownField(headers.VarintBytes(), maxNameBytes)})
	}
	out.MoreHeaders = total - len(out.Headers)
	return out
}

func shownField(field []byte, limitBytes int) *string {
	if field == nil {
		return nil
	}
	return new(shownUpTo(field, limitBytes))
}
