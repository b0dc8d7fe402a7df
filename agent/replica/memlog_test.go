package replica

import (
	"encoding/binary"
	"slices"
	"time"

	"firn/tier"
	"firn/tier/producer"
	"firn/wire"
	"firn/wire/batch"
)

// entry is a batch of one record. Its value is unique, so equal entries are the same write.
type entry struct {
	epoch int32
	value int64
}

// memLog is a storage in memory. It keeps the entries below localStart only to know their epochs.
type memLog struct {
	entries    []entry
	localStart int64
	committed  int64
	synced     int64
	durable    int64 // what is really on disk
	tiers      tier.Tiers
	lost       bool
	damage     error
	leading    int32
}

func newMemLog() *memLog { return &memLog{leading: -1} }

// batchOf is a bare batch header that carries value as its timestamp.
func batchOf(value int64) batch.Batch {
	b := make(batch.Batch, batch.HeaderBytes)
	binary.BigEndian.PutUint32(b[8:], batch.HeaderBytes-12)
	b[16] = 2
	binary.BigEndian.PutUint64(b[27:], uint64(value))
	return b
}

func encodeEntries(base int64, entries []entry) []byte {
	var data []byte
	for i, e := range entries {
		b := batchOf(e.value)
		b.Stamp(base+int64(i), e.epoch)
		data = append(data, b...)
	}
	return data
}

func (l *memLog) end() int64 { return int64(len(l.entries)) }

func (l *memLog) Offsets() tier.Offsets {
	return tier.Offsets{
		LocalStart: l.localStart, End: l.end(), Committed: l.committed, Stable: l.committed, Synced: l.synced, Tiers: l.tiers,
	}
}

func (l *memLog) Lead(epoch int32)                  { l.leading = epoch }
func (l *memLog) Lost() bool                        { return l.lost }
func (l *memLog) Damage() error                     { return l.damage }
func (l *memLog) Follow()                           { l.leading = -1 }
func (l *memLog) Complete() bool                    { return true }
func (l *memLog) FitsPack() bool                    { return l.end()%3 != 0 }
func (l *memLog) SetStart(offset int64)             { l.tiers.Start = offset }
func (l *memLog) OpenTransaction(int64, int16) bool { return false }
func (l *memLog) LastEpoch() int32                  { return l.EpochAt(l.end() - 1) }

func (l *memLog) Learn(t tier.Tiers) {
	l.tiers.Start, l.tiers.ManifestEnd = max(l.tiers.Start, t.Start), max(l.tiers.ManifestEnd, t.ManifestEnd)
}

func (l *memLog) Commit(watermark int64) {
	if watermark > l.end() {
		fail("high watermark %d is past the end %d", watermark, l.end())
	}
	l.committed = max(l.committed, watermark)
}

func (l *memLog) Append(b batch.Batch, _ producer.Origin, _ time.Time) (tier.Appended, error) {
	b.Stamp(l.end(), l.leading)
	l.entries = append(l.entries, entry{l.leading, b.BaseTimestamp()})
	return tier.Appended{Base: l.end() - 1, End: l.end()}, nil
}

func (l *memLog) Replicate(batches []byte, _ time.Time) error {
	for data := range slices.Chunk(batches, batch.HeaderBytes) {
		b := batch.Batch(data)
		if b.BaseOffset() != l.end() || b.LeaderEpoch() < l.LastEpoch() {
			fail("offset %d of epoch %d follows %d of epoch %d", b.BaseOffset(), b.LeaderEpoch(), l.end()-1, l.LastEpoch())
		}
		l.entries = append(l.entries, entry{b.LeaderEpoch(), b.BaseTimestamp()})
	}
	return nil
}

func (l *memLog) Truncate(end int64) error {
	l.entries = l.entries[:end:end]
	l.localStart, l.committed, l.synced = min(l.localStart, end), min(l.committed, end), min(l.synced, end)
	l.durable = min(l.durable, end)
	l.tiers.ManifestEnd = min(l.tiers.ManifestEnd, end)
	return nil
}

func (l *memLog) EpochAt(offset int64) int32 {
	if offset < 0 || offset >= l.end() {
		return -1
	}
	return l.entries[offset].epoch
}

func (l *memLog) EndOfEpoch(epoch int32) (int32, int64) {
	switch {
	case epoch > max(l.leading, l.LastEpoch()):
		return -1, -1
	case epoch == l.leading:
		return epoch, l.end()
	}
	end := l.end()
	for end > 0 && l.entries[end-1].epoch > epoch {
		end--
	}
	if end == 0 {
		return epoch, 0
	}
	return l.entries[end-1].epoch, end
}

func (l *memLog) Seed() (tier.Seed, error) {
	end := l.tiers.ManifestEnd
	return tier.Seed{Offset: end, State: encodeEntries(0, l.entries[:end])}, nil
}

func (l *memLog) Reset(s tier.Seed) error {
	*l = memLog{leading: -1, localStart: s.Offset, committed: s.Offset, synced: s.Offset, durable: s.Offset}
	l.tiers.ManifestEnd = s.Offset
	return l.Replicate(s.State, time.Time{})
}

// Read gives at most three entries, so that catching up takes several frames.
func (l *memLog) Read(r tier.ReadRequest) (tier.Records, error) {
	if r.Offset < l.localStart {
		return tier.Records{}, tier.ErrNotLocal
	}
	next := min(r.Limit, r.Offset+3)
	data := encodeEntries(r.Offset, l.entries[r.Offset:next])
	return tier.Records{Part: wire.Part{Bytes: data}, Size: len(data), Next: next}, nil
}

func (l *memLog) restore(bucket []entry) {
	end := int64(len(bucket))
	if end > l.end() || !slices.Equal(l.entries[:end], bucket) {
		_ = l.Reset(tier.Seed{Offset: end, State: encodeEntries(0, bucket)})
	}
	l.committed, l.tiers.ManifestEnd = max(l.committed, end), end
}

// unpark takes a parked tail, given with all that precedes it.
func (l *memLog) unpark(whole []entry) {
	end := int64(len(whole))
	if end > l.end() || !slices.Equal(l.entries[:end], whole) {
		_ = l.Truncate(l.tiers.ManifestEnd)
		l.entries = slices.Clone(whole)
	}
	l.committed = max(l.committed, end)
}
