package batch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// Producer says who wrote a batch.
type Producer struct {
	ID            int64
	Epoch         int16
	BaseSequence  int32
	Transactional bool
}

// NoProducer marks a batch that is neither idempotent nor transactional.
var NoProducer = Producer{ID: -1, Epoch: -1, BaseSequence: -1}

// Build returns an uncompressed batch of at least one record. It numbers them from 0, whatever their Offset.
func Build(p Producer, records []Record) Batch {
	const usualOverheadBytes = 12
	size := HeaderBytes
	for _, r := range records {
		size += usualOverheadBytes + len(r.Key) + len(r.Value) + len(r.Headers)
	}
	b := make(Batch, HeaderBytes, size)
	baseTimestamp, maxTimestamp := records[0].Timestamp, int64(noTimestamp)
	for i, r := range records {
		r.Offset = int64(i)
		maxTimestamp = max(maxTimestamp, r.Timestamp)
		b = appendRecord(b, r, 0, baseTimestamp)
	}
	b.Stamp(0, -1)
	b[atMagic] = magic
	if p.Transactional {
		b[atFlags] = flagTransactional
	}
	b.setInt32(atLastOffsetDelta, int32(len(records)-1))
	b.setInt64(atBaseTimestamp, baseTimestamp)
	b.setInt64(atMaxTimestamp, maxTimestamp)
	b.setInt64(atProducerID, p.ID)
	binary.BigEndian.PutUint16(b[atProducerEpoch:], uint16(p.Epoch))
	b.setInt32(atBaseSequence, p.BaseSequence)
	b.setInt32(atCount, int32(len(records)))
	return b.seal()
}

// Editor makes changed copies of batches in memory that it reuses, so each is valid until the next is made.
type Editor struct{ out, body []byte }

// Filter returns the batch with only the records that keep accepts: b itself if that is all of them, a bare
// header if it is none. The offset range, the producer and the codec stay. The rules of Records apply to keep.
func (e *Editor) Filter(b Batch, keep func(Record) bool) (Batch, error) {
	w := e.begin(b)
	err := b.Records(func(r Record) error {
		if keep(r) {
			w.add(r)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if w.count == b.Count() {
		return b, nil
	}
	return e.finish(w, b.Codec())
}

// Keys returns the batch uncompressed, with nothing left of each record but its offset, its key and whether its value is null.
func (e *Editor) Keys(b Batch) (Batch, error) {
	w := e.begin(b)
	err := b.Records(func(r Record) error {
		w.add(Record{Offset: r.Offset, Timestamp: b.BaseTimestamp(), Key: r.Key, Value: r.Value[:0]})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return e.finish(w, None)
}

func (e *Editor) begin(b Batch) rewriter {
	return rewriter{header: append(e.out[:0], b[:HeaderBytes]...), body: e.body[:0]}
}

func (e *Editor) finish(w rewriter, c Codec) (Batch, error) {
	out, err := w.finish(c, 0)
	e.out, e.body = out, w.body
	return out, err
}

// Compress returns a copy of the batch in another codec.
func (b Batch) Compress(c Codec) (Batch, error) {
	w := rewriter{header: b.header()}
	if err := b.Records(func(r Record) error { w.add(r); return nil }); err != nil {
		return nil, err
	}
	return w.finish(c, 0)
}

func (b Batch) header() Batch { return slices.Clone(b[:HeaderBytes]) }

// rewriter gathers records for a new batch under an existing header.
type rewriter struct {
	header       Batch
	body         []byte
	count        int32
	maxTimestamp int64
}

func (w *rewriter) add(r Record) {
	if w.count == 0 || r.Timestamp > w.maxTimestamp {
		w.maxTimestamp = r.Timestamp
	}
	w.count++
	w.body = appendRecord(w.body, r, w.header.BaseOffset(), w.header.BaseTimestamp())
}

func (w *rewriter) finish(c Codec, level int) (Batch, error) {
	if w.count == 0 {
		c = None
	} else {
		w.header.setInt64(atMaxTimestamp, w.maxTimestamp)
	}
	w.header.setInt32(atCount, w.count)
	w.header[atFlags] = w.header[atFlags]&^codecMask | byte(c-None)
	out, err := encode(c, level, w.header, w.body)
	if err != nil {
		return nil, err
	}
	return Batch(out).seal(), nil
}

// Marker ends a transaction in one partition.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	CoordinatorEpoch int32
	Commit           bool
	// Bumped says that ProducerEpoch is above the epoch of the records that the marker ends. It is not stored.
	Bumped bool
	// DecidedMs, unless 0, becomes the batch's timestamp, which then names the transaction in all its partitions.
	DecidedMs int64
}

// A marker's key is a version and a type; its value is a version and the coordinator's epoch.
const (
	versionBytes     = 2
	markerKeyBytes   = versionBytes + 2
	markerValueBytes = versionBytes + 4
)

var abortKey, commitKey = []byte{0, 0, 0, 0}, []byte{0, 0, 0, 1}

// BuildMarker returns the control batch for m.
func BuildMarker(m Marker, nowMs int64) Batch {
	r := Record{Timestamp: cmp.Or(m.DecidedMs, nowMs), Key: abortKey, Value: make([]byte, markerValueBytes)}
	if m.Commit {
		r.Key = commitKey
	}
	binary.BigEndian.PutUint32(r.Value[versionBytes:], uint32(m.CoordinatorEpoch))
	b := Build(Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch, BaseSequence: -1, Transactional: true}, []Record{r})
	b[atFlags] |= flagControl
	return b.seal()
}

// Marker returns the marker that b holds, without Bumped and DecidedMs.
// It returns false for data and for a control batch that compaction emptied.
func (b Batch) Marker() (Marker, bool) {
	var f fields
	body := b[HeaderBytes:]
	if !b.IsControl() || b.Codec() != None || f.parse(body, 0) < 0 || f.key.length < markerKeyBytes || f.value.length < markerValueBytes {
		return Marker{}, false
	}
	kind := f.key.of(body)[versionBytes:markerKeyBytes]
	m := Marker{
		ProducerID:       b.ProducerID(),
		ProducerEpoch:    b.ProducerEpoch(),
		CoordinatorEpoch: int32(binary.BigEndian.Uint32(f.value.of(body)[versionBytes:])),
		Commit:           bytes.Equal(kind, commitKey[versionBytes:]),
	}
	return m, m.Commit || bytes.Equal(kind, abortKey[versionBytes:])
}
