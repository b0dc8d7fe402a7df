package batch

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

// Record is one record of a batch. A nil Key or Value is Kafka's null.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
	// Headers stay encoded, from their count on. Nil means none.
	Headers []byte
}

// Records calls fn with each record in turn and stops at its first error.
// The slices of a Record are valid only during the call, and fn must not itself read another batch's records.
func (b Batch) Records(fn func(Record) error) error {
	body, held, err := storedGate.open(b, maxStoredBytes)
	if err != nil {
		return err
	}
	defer held.release()
	return b.walk(body, fn)
}

// walk is Records over a body that is already decompressed.
func (b Batch) walk(body []byte, fn func(Record) error) error {
	var f fields
	at := 0
	for i := range b.Count() {
		if at = f.parse(body, at); at < 0 {
			return malformedRecord(i)
		}
		r := Record{
			Offset:    b.BaseOffset() + f.offsetDelta,
			Timestamp: b.BaseTimestamp() + f.timestampDelta,
			Key:       f.key.of(body),
			Value:     f.value.of(body),
			Headers:   f.headers.of(body),
		}
		if b.IsLogAppendTime() {
			r.Timestamp = b.MaxTimestamp()
		}
		if err := fn(r); err != nil {
			return err
		}
	}
	return b.checkConsumed(body, at)
}

func malformedRecord(index int32) error {
	return kafkaerr.New(kerr.InvalidRecord, "record %d of the batch is missing or malformed", index)
}

func (b Batch) checkConsumed(body []byte, at int) error {
	if at != len(body) {
		return kafkaerr.New(kerr.InvalidRecord, "the batch has %d bytes left after its %d records", len(body)-at, b.Count())
	}
	return nil
}

// span locates a field in a body. A negative length is null.
type span struct{ at, length int }

func (s span) of(body []byte) []byte {
	if s.length < 0 {
		return nil
	}
	return body[s.at : s.at+s.length : s.at+s.length]
}

// fields is a parsed record. It holds no pointers, so filling it costs no write barriers.
type fields struct {
	timestampDelta, offsetDelta int64
	key, value, headers         span
}

// Longest encodings that Kafka's readers accept.
const (
	varintBytes  = binary.MaxVarintLen32
	varlongBytes = binary.MaxVarintLen64
)

// parse reads the record at body[at:] and returns where the next begins, or -1 if it is malformed.
// Each step passes a position of -1 on, so that one check at the end serves them all.
func (f *fields) parse(body []byte, at int) int {
	length, at := varint(body, at, varintBytes)
	if at < 0 || length <= 0 || length > int64(len(body)-at) {
		return -1
	}
	body = body[:at+int(length)]
	f.timestampDelta, at = varint(body, at+1, varlongBytes) // past the unused attributes
	f.offsetDelta, at = varint(body, at, varintBytes)
	f.key, at = sized(body, at)
	f.value, at = sized(body, at)
	if at == len(body)-1 && body[at] == 0 {
		f.headers.length = -1
		return len(body)
	}
	f.headers = span{at, len(body) - at}
	if skipHeaders(body, at) != len(body) {
		return -1
	}
	return len(body)
}

func skipHeaders(body []byte, at int) int {
	count, at := varint(body, at, varintBytes)
	if count < 0 {
		return -1
	}
	for ; count > 0 && at >= 0; count-- {
		var key span
		if key, at = sized(body, at); key.length < 0 {
			return -1
		}
		_, at = sized(body, at)
	}
	return at
}

// sized reads a length and skips that many bytes.
func sized(body []byte, at int) (span, int) {
	length, at := varint(body, at, varintBytes)
	if length < 0 {
		return span{at, -1}, at
	}
	if at < 0 || length > int64(len(body)-at) {
		return span{}, -1
	}
	return span{at, int(length)}, at + int(length)
}

// varint reads a zigzag integer, with a short way for the one- and two-byte ones that nearly all are.
func varint(body []byte, at, maxBytes int) (int64, int) {
	if uint(at) >= uint(len(body)) {
		return 0, -1
	}
	first := int64(body[at])
	if first < 0x80 {
		return first>>1 ^ -(first & 1), at + 1
	}
	if at+1 < len(body) && body[at+1] < 0x80 {
		return (first&0x7f|int64(body[at+1])<<7)>>1 ^ -(first & 1), at + 2
	}
	v, n := binary.Varint(body[at:])
	if n <= 0 || n > maxBytes || maxBytes == varintBytes && (v > math.MaxInt32 || v < math.MinInt32) {
		return 0, -1
	}
	return v, at + n
}

// appendRecord encodes r relative to a batch's bases.
func appendRecord(dst []byte, r Record, baseOffset, baseTimestamp int64) []byte {
	var scratch [1 + varlongBytes + 3*varintBytes]byte
	head := binary.AppendVarint(scratch[:1], r.Timestamp-baseTimestamp)
	head = binary.AppendVarint(head, r.Offset-baseOffset)
	head = appendLength(head, r.Key)
	valueLength := appendLength(head[len(head):], r.Value)
	headers := r.Headers
	if len(headers) == 0 {
		headers = []byte{0}
	}
	dst = binary.AppendVarint(dst, int64(len(head)+len(r.Key)+len(valueLength)+len(r.Value)+len(headers)))
	dst = append(append(dst, head...), r.Key...)
	dst = append(append(dst, valueLength...), r.Value...)
	return append(dst, headers...)
}

func appendLength(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return binary.AppendVarint(dst, int64(len(field)))
}
