// Package batch reads, validates and writes Kafka record batches of magic 2.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

const (
	// PrefixBytes is how much of a batch Size needs.
	PrefixBytes = 12
	// HeaderBytes is the length of a batch without records.
	HeaderBytes = 61
)

// Positions of the header's fields.
const (
	atLength          = 8
	atLeaderEpoch     = 12
	atMagic           = 16
	atCRC             = 17
	atAttributes      = 21
	atFlags           = 22 // the low byte of the attributes, which holds every defined bit
	atLastOffsetDelta = 23
	atBaseTimestamp   = 27
	atMaxTimestamp    = 35
	atProducerID      = 43
	atProducerEpoch   = 51
	atBaseSequence    = 53
	atCount           = 57
)

const (
	magic       = 2
	noTimestamp = -1

	codecMask         = 0x07
	flagLogAppendTime = 0x08
	flagTransactional = 0x10
	flagControl       = 0x20
	flagDeleteHorizon = 0x40
)

// ErrTruncated means that the data ends inside a batch.
var ErrTruncated = kafkaerr.New(kerr.CorruptMessage, "the data ends inside a record batch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is one record batch. The accessors of header fields need only its first HeaderBytes.
type Batch []byte

// Size returns the whole length that the batch starting with prefix claims, which may be nonsense.
// The prefix must hold PrefixBytes.
func Size(prefix []byte) int { return PrefixBytes + int(Batch(prefix).int32At(atLength)) }

// Next splits the first batch off data. It checks the framing and the magic, not the CRC.
func Next(data []byte) (b Batch, rest []byte, err error) {
	if len(data) <= atMagic {
		return nil, data, ErrTruncated
	}
	if data[atMagic] != magic {
		return nil, data, kafkaerr.New(kerr.CorruptMessage, "a record batch has magic %d, not %d", data[atMagic], magic)
	}
	size := Size(data)
	if size < HeaderBytes {
		return nil, data, kafkaerr.New(kerr.CorruptMessage, "a record batch claims %d bytes, less than its header", size)
	}
	if size > len(data) {
		return nil, data, ErrTruncated
	}
	return Batch(data[:size:size]), data[size:], nil
}

// All yields the batches of data, and stops at the first that Next refuses.
func All(data []byte) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		b, rest, err := Next(data)
		for err == nil && yield(b) {
			b, rest, err = Next(rest)
		}
	}
}

// BaseOffset is the first offset of the batch's range.
func (b Batch) BaseOffset() int64 { return b.int64At(0) }

// LastOffsetDelta is LastOffset less BaseOffset.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(atLastOffsetDelta) }

// LastOffset is the last offset of the batch's range, even if compaction removed that record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(atLeaderEpoch) }

// Magic is the format version.
func (b Batch) Magic() int8 { return int8(b[atMagic]) }

// CRC is the stored checksum.
func (b Batch) CRC() uint32 { return uint32(b.int32At(atCRC)) }

// BaseTimestamp is what the records' timestamps are relative to.
func (b Batch) BaseTimestamp() int64 { return b.int64At(atBaseTimestamp) }

// MaxTimestamp is the highest timestamp of any record.
func (b Batch) MaxTimestamp() int64 { return b.int64At(atMaxTimestamp) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(atProducerID) }

// ProducerEpoch is the epoch of ProducerID.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[atProducerEpoch:])) }

// BaseSequence is the producer's number for the first record, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(atBaseSequence) }

// LastSequence is the producer's number for the last record, or -1. Sequences wrap to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.LastOffsetDelta()) & math.MaxInt32
}

// Count is the number of records.
func (b Batch) Count() int32 { return b.int32At(atCount) }

// Codec says how the records are compressed.
func (b Batch) Codec() Codec { return None + Codec(b[atFlags]&codecMask) }

// IsTransactional reports whether the batch belongs to a transaction, as data or as its marker.
func (b Batch) IsTransactional() bool { return b[atFlags]&flagTransactional != 0 }

// IsControl reports whether the batch holds a marker instead of data.
func (b Batch) IsControl() bool { return b[atFlags]&flagControl != 0 }

// IsLogAppendTime reports whether MaxTimestamp stands for the timestamp of every record.
func (b Batch) IsLogAppendTime() bool { return b[atFlags]&flagLogAppendTime != 0 }

// CheckCRC verifies the checksum, which covers all from the attributes on.
func (b Batch) CheckCRC() error {
	if sum := b.checksum(); sum != b.CRC() {
		return kafkaerr.New(kerr.CorruptMessage, "a record batch is corrupt: its CRC is %08x, but its bytes sum to %08x", b.CRC(), sum)
	}
	return nil
}

// Stamp sets the two fields that the leader assigns. The CRC covers neither.
func (b Batch) Stamp(baseOffset int64, leaderEpoch int32) {
	b.setInt64(0, baseOffset)
	b.setInt32(atLeaderEpoch, leaderEpoch)
}

// seal makes the length and the CRC fit the contents.
func (b Batch) seal() Batch {
	b.setInt32(atLength, int32(len(b)-PrefixBytes))
	b.setInt32(atCRC, int32(b.checksum()))
	return b
}

func (b Batch) checksum() uint32         { return crc32.Checksum(b[atAttributes:], castagnoli) }
func (b Batch) int32At(at int) int32     { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) setInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) setInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
