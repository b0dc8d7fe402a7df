package batch

import (
	"cmp"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

// Policy is what a topic and the request's version ask of a produced batch.
type Policy struct {
	MaxBytes                              int
	RequireKeys, LogAppendTime, AllowZstd bool
	// BeforeMaxMs and AfterMaxMs bound how far a record's timestamp may lie from now.
	BeforeMaxMs, AfterMaxMs int64
	Codec                   Codec
	// Level is the compression level for a batch that has to be rewritten. 0 is the codec's default.
	Level int
	// MaxInflatedRecordBytes, unless 0, bounds each record of a compressed batch.
	MaxInflatedRecordBytes int
}

// Rejection is the error for a well-formed batch some of whose records break the Policy.
type Rejection struct {
	cause error
	// Records names the first of them, for the Produce response.
	Records []RecordError
}

// RecordError says what is wrong with one record.
type RecordError struct {
	Index   int32
	Message string
}

const (
	maxRecordErrors = 100
	// maxBatchBytes keeps a batch within one segment, and within one frame to a follower.
	maxBatchBytes = 128 << 20
)

func (r *Rejection) Error() string { return r.cause.Error() }
func (r *Rejection) Unwrap() error { return r.cause }

// Validate checks one partition's payload of a Produce request and returns the batch to append.
// That is data itself, perhaps with its header corrected, unless the records have to be recompressed or renumbered.
func Validate(data []byte, p Policy, nowMs int64) (Batch, error) {
	b, err := onlyBatch(data)
	if err != nil {
		return nil, err
	}
	if err := p.checkHeader(b); err != nil {
		return nil, err
	}
	body, held, err := producedGate.open(b, max(maxProducedBytes, min(p.MaxBytes, maxStoredBytes/maxExpansion)*maxExpansion))
	if err != nil {
		return nil, err
	}
	defer held.release()
	maxTimestamp, numbered, err := p.checkRecords(b, body, nowMs)
	if err != nil {
		return nil, err
	}
	if err := p.checkInflatedRecords(b, body); err != nil {
		return nil, err
	}
	if target := cmp.Or(p.Codec, b.Codec()); target != b.Codec() || !numbered {
		if b, err = p.rewrite(b, body, target); err != nil {
			return nil, err
		}
	}
	// Only the broker sets these two flags.
	flags := b[atFlags] &^ (flagLogAppendTime | flagDeleteHorizon)
	if p.LogAppendTime {
		flags, maxTimestamp = flags|flagLogAppendTime, nowMs
	}
	if flags != b[atFlags] || maxTimestamp != b.MaxTimestamp() {
		b[atFlags] = flags
		b.setInt64(atMaxTimestamp, maxTimestamp)
		b.seal()
	}
	return b, nil
}

func onlyBatch(data []byte) (Batch, error) {
	switch {
	case len(data) <= atMagic || Size(data) > len(data):
		return nil, invalid("a Produce request needs one whole record batch per partition")
	case data[atMagic] < magic:
		return nil, invalid("record batches of magic %d are not supported; use a client for Kafka 0.11 or later", data[atMagic])
	}
	b, rest, err := Next(data)
	if err == nil && len(rest) > 0 {
		return nil, invalid("a Produce request may hold only one record batch per partition, but %d bytes follow the first", len(rest))
	}
	return b, err
}

func (p *Policy) checkHeader(b Batch) error {
	if b.Codec() == Zstd && !p.AllowZstd {
		return kafkaerr.New(kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later; upgrade the client or use another codec")
	}
	if b.BaseOffset() != 0 {
		return invalid("the batch's base offset is %d, but a producer must send 0", b.BaseOffset())
	}
	if err := p.checkSize(b); err != nil {
		return err
	}
	if err := b.CheckCRC(); err != nil {
		return err
	}
	switch {
	case b.Count() <= 0 || b.LastOffsetDelta() != b.Count()-1:
		return invalid("the batch claims %d records and a last offset delta of %d", b.Count(), b.LastOffsetDelta())
	case b.IsControl():
		return invalid("clients may not write control records")
	case b.ProducerID() >= 0 && (b.BaseSequence() < 0 || b.ProducerEpoch() < 0):
		return invalid("the batch of producer %d has sequence %d and epoch %d; neither may be negative", b.ProducerID(), b.BaseSequence(), b.ProducerEpoch())
	case b.ProducerID() < 0 && b.IsTransactional():
		return invalid("a transactional batch needs a producer id")
	case b.IsLogAppendTime() && p.LogAppendTime:
		return kafkaerr.New(kerr.InvalidTimestamp, "a producer may not set the timestamp type to LogAppendTime")
	}
	return nil
}

func (p *Policy) checkSize(b Batch) error {
	if len(b) > maxBatchBytes {
		return kafkaerr.New(kerr.MessageTooLarge, "the batch takes %d bytes, and no setting allows more than %d", len(b), maxBatchBytes)
	}
	if len(b) > p.MaxBytes {
		return kafkaerr.New(kerr.MessageTooLarge, "the batch takes %d bytes, but the topic's max.message.bytes is %d", len(b), p.MaxBytes)
	}
	return nil
}

// checkRecords walks the body once. numbered reports whether the offset deltas count up from 0.
func (p *Policy) checkRecords(b Batch, body []byte, nowMs int64) (maxTimestamp int64, numbered bool, err error) {
	var (
		f           fields
		faults      faults
		at          int
		misnumbered int64
	)
	earliest, latest := p.timestampRange(nowMs)
	base, fixed := b.BaseTimestamp(), b.IsLogAppendTime()
	maxTimestamp = noTimestamp
	for i := range b.Count() {
		if at = f.parse(body, at); at < 0 {
			return 0, false, malformedRecord(i)
		}
		timestamp := base + f.timestampDelta
		if fixed {
			timestamp = b.MaxTimestamp()
		}
		if f.key.length < 0 && p.RequireKeys {
			faults.missingKey(i)
		} else if (timestamp < earliest || timestamp > latest) && timestamp != noTimestamp {
			faults.badTimestamp(i, timestamp, earliest, latest)
		}
		maxTimestamp = max(maxTimestamp, timestamp)
		misnumbered |= f.offsetDelta ^ int64(i)
	}
	if err := b.checkConsumed(body, at); err != nil {
		return 0, false, err
	}
	return maxTimestamp, misnumbered == 0, faults.err()
}

// checkInflatedRecords takes a body that is well formed.
func (p *Policy) checkInflatedRecords(b Batch, body []byte) error {
	if p.MaxInflatedRecordBytes == 0 || len(body) <= p.MaxInflatedRecordBytes || b.Codec() == None {
		return nil
	}
	for at := 0; at < len(body); {
		size, start := varint(body, at, varintBytes)
		if at = start + int(size); int(size) > p.MaxInflatedRecordBytes {
			return invalid("a record decompresses to %d bytes, but the topic's max.decompressed.message.bytes is %d", size, p.MaxInflatedRecordBytes)
		}
	}
	return nil
}

func (p *Policy) timestampRange(nowMs int64) (earliest, latest int64) {
	if p.LogAppendTime {
		return math.MinInt64, math.MaxInt64
	}
	return nowMs - p.BeforeMaxMs, nowMs + min(p.AfterMaxMs, math.MaxInt64-nowMs)
}

func (p *Policy) rewrite(b Batch, body []byte, target Codec) (Batch, error) {
	w := rewriter{header: b.header(), body: make([]byte, 0, len(body))}
	err := b.walk(body, func(r Record) error {
		r.Offset = int64(w.count)
		w.add(r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if b, err = w.finish(target, p.Level); err != nil {
		return nil, err
	}
	return b, p.checkSize(b)
}

// faults collects the records that break a Policy. A bad timestamp decides the error code, as in Kafka.
type faults struct {
	records        []RecordError
	timestampFault string
}

func (f *faults) missingKey(index int32) {
	f.add(index, "a compacted topic accepts only records that have a key")
}

func (f *faults) badTimestamp(index int32, timestamp, earliest, latest int64) {
	if f.timestampFault != "" && len(f.records) == maxRecordErrors {
		return
	}
	message := fmt.Sprintf("timestamp %d is outside [%d, %d]; check the producer's clock, "+
		"or the topic's message.timestamp.before.max.ms and message.timestamp.after.max.ms", timestamp, earliest, latest)
	f.timestampFault = cmp.Or(f.timestampFault, message)
	f.add(index, message)
}

func (f *faults) add(index int32, message string) {
	if len(f.records) < maxRecordErrors {
		f.records = append(f.records, RecordError{index, message})
	}
}

func (f *faults) err() error {
	switch {
	case f.records == nil:
		return nil
	case f.timestampFault != "":
		return &Rejection{kafkaerr.New(kerr.InvalidTimestamp, "%s", f.timestampFault), f.records}
	default:
		return &Rejection{invalid("%s", f.records[0].Message), f.records}
	}
}

func invalid(format string, args ...any) error {
	return kafkaerr.New(kerr.InvalidRecord, format, args...)
}
