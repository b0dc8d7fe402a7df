package producer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The format is drawn in docs/formats/producer-snapshot.md.
const (
	snapshotVersion = 1
	crcBytes        = 4
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errCorrupt = errors.New("the producer snapshot is corrupt")
)

// Encode returns a snapshot of the state. Equal states give equal bytes.
func (s *State) Encode() []byte {
	out := kbin.AppendInt32([]byte{snapshotVersion}, int32(len(s.producers)))
	for _, id := range slices.Sorted(maps.Keys(s.producers)) {
		out = s.producers[id].appendTo(kbin.AppendInt64(out, id))
	}
	out = kbin.AppendInt32(out, int32(len(s.ended)))
	for _, t := range s.ended {
		out = kbin.AppendInt64(kbin.AppendInt64(out, t.firstOffset), t.markerOffset)
	}
	return withCRC(out)
}

func withCRC(body []byte) []byte { return kbin.AppendUint32(body, crc32.Checksum(body, castagnoli)) }

func (e *entry) appendTo(out []byte) []byte {
	out = kbin.AppendInt16(out, e.epoch)
	out = kbin.AppendInt32(out, e.coordinatorEpoch)
	out = kbin.AppendInt64(out, e.lastTimestamp)
	out = kbin.AppendInt64(out, e.lastMarkerMs)
	out = kbin.AppendInt64(out, e.idleSinceMs)
	out = kbin.AppendInt64(out, e.transactionStart)
	out = append(out, e.count)
	for _, w := range e.recent[:e.count] {
		out = kbin.AppendInt32(kbin.AppendInt32(out, w.firstSequence), w.lastSequence)
		out = kbin.AppendInt64(kbin.AppendInt64(out, w.baseOffset), w.timestampMs)
	}
	return out
}

// Decode reads what Encode wrote.
func Decode(data []byte) (*State, error) {
	if len(data) <= crcBytes {
		return nil, errCorrupt
	}
	if data[0] != snapshotVersion {
		return nil, fmt.Errorf("the producer snapshot has version %d, but this Firn reads version %d; upgrade it", data[0], snapshotVersion)
	}
	body := data[:len(data)-crcBytes]
	if crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(data[len(body):]) {
		return nil, errCorrupt
	}
	s, r := New(), &kbin.Reader{Src: body[1:]}
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		id, e := r.Int64(), new(entry)
		if !e.readFrom(r) || s.producers[id] != nil {
			return nil, errCorrupt
		}
		s.put(id, e)
		if e.transactionStart != noTransaction {
			s.open = append(s.open, e.transactionStart)
		}
	}
	slices.Sort(s.open)
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		s.ended = append(s.ended, endedTransaction{r.Int64(), r.Int64()})
	}
	if !r.Ok() || len(r.Src) > 0 {
		return nil, errCorrupt
	}
	return s, nil
}

func (e *entry) readFrom(r *kbin.Reader) bool {
	e.epoch, e.coordinatorEpoch = r.Int16(), r.Int32()
	e.lastTimestamp, e.lastMarkerMs, e.idleSinceMs, e.transactionStart = r.Int64(), r.Int64(), r.Int64(), r.Int64()
	if e.count = uint8(r.Int8()); e.count > rememberedBatches {
		return false
	}
	for i := range e.count {
		e.recent[i] = written{r.Int32(), r.Int32(), r.Int64(), r.Int64()}
	}
	return true
}
