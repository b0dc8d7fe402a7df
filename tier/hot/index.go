package hot

import (
	"encoding/binary"
	"sort"
)

const (
	offsetEntryBytes = 8
	timeEntryBytes   = 12
	noTimestamp      = -1
)

// An index is the content of a segment's .index and .timeindex files. Entries are only ever added,
// so a copy of the struct is a stable view. Offsets are relative to the segment's base.
type index struct {
	offsets []byte // last offset of a batch, and the batch's position
	times   []byte // greatest timestamp so far, and the last offset of the batch that has it
}

func (x *index) addOffset(lastOffset, position int64) {
	x.offsets = binary.BigEndian.AppendUint64(x.offsets, uint64(lastOffset)<<32|uint64(position))
}

func (x *index) addTime(timestampMs, lastOffset int64) {
	previousMs := int64(noTimestamp)
	if n := len(x.times); n > 0 {
		previousMs = int64(binary.BigEndian.Uint64(x.times[n-timeEntryBytes:]))
	}
	if timestampMs > previousMs {
		x.times = binary.BigEndian.AppendUint64(x.times, uint64(timestampMs))
		x.times = binary.BigEndian.AppendUint32(x.times, uint32(lastOffset))
	}
}

func (x index) offsetEntry(i int) (lastOffset, position int64) {
	entry := binary.BigEndian.Uint64(x.offsets[i*offsetEntryBytes:])
	return int64(entry >> 32), int64(uint32(entry))
}

func (x index) timeEntry(i int) (timestampMs, lastOffset int64) {
	entry := x.times[i*timeEntryBytes:]
	return int64(binary.BigEndian.Uint64(entry)), int64(binary.BigEndian.Uint32(entry[8:]))
}

// position returns where to start walking towards the batch that holds offset, no later than maxPosition.
func (x index) position(offset, maxPosition int64) int64 {
	n := sort.Search(len(x.offsets)/offsetEntryBytes, func(i int) bool {
		last, position := x.offsetEntry(i)
		return last > offset || position > maxPosition
	})
	if n == 0 {
		return 0
	}
	_, position := x.offsetEntry(n - 1)
	return position
}

// lastTime returns the offset of the last time entry below both timestampMs and limit. No record before it is later.
func (x index) lastTime(timestampMs, limit int64) int64 {
	n := sort.Search(len(x.times)/timeEntryBytes, func(i int) bool {
		entryMs, last := x.timeEntry(i)
		return entryMs >= timestampMs || last >= limit
	})
	if n == 0 {
		return 0
	}
	_, last := x.timeEntry(n - 1)
	return last
}
