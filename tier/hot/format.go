package hot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"firn/tier/producer"
	"firn/wire/batch"
)

const (
	formatVersion   = 1
	checkpointMagic = "FRNC"
	stateMagic      = "FRNS"
	historyMagic    = "FRNH"
	prefixMagic     = "FRNP"
	envelopeBytes   = 4 + 1 + 4
)

var (
	castagnoli     = crc32.MakeTable(crc32.Castagnoli)
	errNewerFormat = errors.New("written by a newer Firn; upgrade this agent")
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// envelope lays out fixed-size values and slices of them between a magic number with a version and a checksum.
func envelope(magic string, fields ...any) []byte {
	data := append([]byte(magic), formatVersion)
	for _, field := range fields {
		data, _ = binary.Append(data, binary.BigEndian, field) // fails only for types of no fixed size
	}
	return binary.BigEndian.AppendUint32(data, checksum(data))
}

// openEnvelope checks an envelope, reads its first field into head and returns the rest.
func openEnvelope(magic string, data []byte, head any) ([]byte, error) {
	end := len(data) - 4
	if len(data) < envelopeBytes || !bytes.HasPrefix(data, []byte(magic)) || checksum(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return nil, fmt.Errorf("%w: a %s record fails its checksum", ErrDamaged, magic)
	}
	if version := data[len(magic)]; version != formatVersion {
		return nil, fmt.Errorf("%s format version %d was %w", magic, version, errNewerFormat)
	}
	return take(data[len(magic)+1:end], head)
}

func take(data []byte, into any) ([]byte, error) {
	n, err := binary.Decode(data, binary.BigEndian, into)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return data[n:], nil
}

func takeSlice[T any](data []byte, count uint32) ([]T, []byte, error) {
	var zero T
	if int64(count)*int64(binary.Size(zero)) > int64(len(data)) {
		return nil, nil, fmt.Errorf("%w: a list of %d is longer than its record", ErrDamaged, count)
	}
	items := make([]T, count)
	rest, err := take(data, items)
	return items, rest, err
}

// Tiers is where a partition's records stand in the bucket.
type Tiers struct{ Start, ManifestEnd, PackedEnd, CompactedEnd int64 }

// A checkpoint is the part of a log's state that its segments do not tell.
type checkpoint struct {
	TopicID                       [16]byte
	LocalStart, Committed, Synced int64
	Tiers                         Tiers
	// Epoch is that of the last batch that is committed or synced.
	Epoch EpochStart
}

// contradicts reports a leader epoch that cannot be the one written. A batch's own checksum leaves that field out.
func (c checkpoint) contradicts(b batch.Batch) bool {
	switch offset := b.BaseOffset(); {
	case offset >= max(c.Committed, c.Synced):
		return false
	case offset >= c.Epoch.Start:
		return b.LeaderEpoch() != c.Epoch.Epoch
	}
	return b.LeaderEpoch() >= c.Epoch.Epoch
}

func readCheckpoint(dir string) (saved checkpoint, err error) {
	data, err := os.ReadFile(filepath.Join(dir, checkpointName))
	if err == nil {
		_, err = openEnvelope(checkpointMagic, data, &saved)
	}
	if err == nil && saved.LocalStart < 0 {
		err = fmt.Errorf("%w: the checkpoint starts at offset %d", ErrDamaged, saved.LocalStart)
	}
	return saved, err
}

// A summary describes a durable segment, so that recovery need not read it.
type summary struct {
	Base, End, SizeBytes          int64
	MaxTimestampMs, MaxTimeOffset int64
	FirstWriteMs, LastWriteMs     int64
	IndexCRC, TimeIndexCRC        uint32
	AbortedCount                  uint32
}

// A state file holds the history at an offset and the summary of the segment that ends there.
// At the start of a seeded log that segment is empty.
type state struct {
	summary
	aborted []producer.Aborted
	history []byte
}

func (s state) encode() []byte {
	s.AbortedCount = uint32(len(s.aborted))
	return envelope(stateMagic, s.summary, s.aborted, s.history)
}

func decodeState(data []byte) (s state, err error) {
	if data, err = openEnvelope(stateMagic, data, &s.summary); err == nil {
		s.aborted, s.history, err = takeSlice[producer.Aborted](data, s.AbortedCount)
	}
	return s, err
}

func readState(dir string, offset int64) (state, error) {
	data, err := os.ReadFile(offsetPath(dir, offset, stateSuffix))
	if err != nil {
		return state{}, err
	}
	return decodeState(data)
}
