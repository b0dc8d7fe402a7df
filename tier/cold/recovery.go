package cold

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"firn/tier/producer"
	"firn/wire/batch"
)

// Advance returns a partition's state after more batches. A nil state is that of an empty log.
type Advance func(state []byte, scan Scan) ([]byte, error)

// Recovery brings partitions back from the bucket after their fleet was lost.
// Its methods may run in parallel for different partitions, and may be repeated after a crash.
type Recovery struct {
	*Packs
	lostEra int64
	advance Advance
}

// OpenTransaction is a transaction that has no marker in the recovered log.
type OpenTransaction struct {
	ProducerID    int64
	ProducerEpoch int16
	FirstOffset   int64
}

// Report describes a partition as recovery leaves it, or would.
type Report struct {
	// ManifestEnd is where the segment objects ended, and End where the packs take the log.
	Start, ManifestEnd, End int64
	// StrandedEnd is above End if packs hold records that a gap keeps out of the log.
	StrandedEnd int64
	// LeaderEpoch is the highest that the manifest or a pack shows.
	LeaderEpoch int32
	Open        []OpenTransaction
	// Markers has each producer's last marker in the log's last object and its packs.
	Markers []batch.Marker
}

// Recovery reads the directories of the packs that the fleet of lostEra wrote. The Store's own era is the new one.
func (s *Store) Recovery(ctx context.Context, lostEra int64, advance Advance) (*Recovery, error) {
	packs, err := s.Packs(ctx, lostEra, func(ID) int64 { return -1 })
	return &Recovery{Packs: packs, lostEra: lostEra, advance: advance}, err
}

// Packed lists the partitions of which the lost fleet's packs hold records.
func (r *Recovery) Packed() []ID { return slices.Collect(maps.Keys(r.runs)) }

// Stamp puts the new era in the manifest, making one if need be, so that the lost fleet can change nothing.
func (r *Recovery) Stamp(ctx context.Context, id ID) error {
	p := r.store.Partition(id)
	if err := p.Load(ctx); err != nil {
		return err
	}
	return p.Claim(ctx, p.Manifest().Epoch)
}

// Survey reports what Fold would do, and changes nothing.
func (r *Recovery) Survey(ctx context.Context, id ID) (Report, error) {
	t, err := r.extend(ctx, id, nil)
	if err != nil {
		return Report{}, err
	}
	return t.report(), nil
}

// Fold adds to the manifest all that the packs hold in unbroken order after its end.
func (r *Recovery) Fold(ctx context.Context, id ID) (Report, error) { return r.Append(ctx, id, nil) }

// Append folds the packs in, and then adds batches, which it stamps with their offsets.
func (r *Recovery) Append(ctx context.Context, id ID, batches []batch.Batch) (Report, error) {
	t, err := r.extend(ctx, id, batches)
	if err != nil || t.End == t.base {
		return t.report(), err
	}
	var state []byte
	if t.base == t.ManifestEnd {
		if state, _, err = t.partition.State(ctx); err != nil {
			return Report{}, err
		}
	}
	scan := func(emit func(batch.Batch) error) error {
		if _, err := r.Scan(ctx, id, t.base, t.baseEpoch, emit); err != nil {
			return err
		}
		return eachBatch(slices.Concat(batches...), 0, math.MaxInt64, emit)
	}
	if state, err = r.advance(state, scan); err != nil {
		return Report{}, err
	}
	return t.report(), t.partition.Append(ctx, t.partition.Manifest().Epoch, Segment{
		Start: t.Start, Base: t.base, End: t.End, OpenOffset: t.oldestOpen(t.End),
		Scan: scan, Aborted: t.aborted, State: state, Compress: true,
	})
}

// DeletePacks deletes the lost fleet's packs, once every partition is folded.
func (r *Recovery) DeletePacks(ctx context.Context) error {
	return r.store.deletePrefix(ctx, eraPrefix(r.lostEra))
}

// extension follows the transactions of a log's end, and of what is added to it.
type extension struct {
	Report
	partition        *Partition
	base             int64
	baseEpoch, epoch int32
	open             map[int64]OpenTransaction
	markers          map[int64]batch.Marker
	aborted          []producer.Aborted
}

func (r *Recovery) extend(ctx context.Context, id ID, batches []batch.Batch) (*extension, error) {
	p := r.store.Partition(id)
	t := &extension{partition: p, open: map[int64]OpenTransaction{}, markers: map[int64]batch.Marker{}}
	if err := p.Load(ctx); err != nil {
		return t, err
	}
	m := p.Manifest()
	t.Report = Report{Start: m.Start, ManifestEnd: m.End, LeaderEpoch: max(m.Epoch, m.BatchEpoch)}
	t.base, t.baseEpoch, t.epoch = m.End, m.BatchEpoch, m.BatchEpoch
	for _, one := range r.runs[id] {
		t.StrandedEnd, t.LeaderEpoch = max(t.StrandedEnd, one.End), max(t.LeaderEpoch, one.FirstEpoch)
		if one.Start >= one.Base && one.Base > t.base {
			t.Start, t.base = one.Start, one.Base
		}
	}
	if t.base == m.End && len(m.Entries) > 0 {
		if _, err := p.Scan(ctx, min(m.StableEnd(), m.Entries[len(m.Entries)-1].Base), m.End, t.observe); err != nil {
			return t, err
		}
	}
	t.aborted = nil
	var err error
	t.End, err = r.Scan(ctx, id, t.base, t.baseEpoch, t.observe)
	for _, b := range batches {
		b.Stamp(t.End, max(t.epoch, 0))
		t.End = b.LastOffset() + 1
		err = errors.Join(err, t.observe(b))
	}
	return t, err
}

func (t *extension) observe(b batch.Batch) error {
	t.epoch = max(t.epoch, b.LeaderEpoch())
	id := b.ProducerID()
	open, isOpen := t.open[id]
	if marker, ok := b.Marker(); ok {
		t.markers[id] = marker
		delete(t.open, id)
		if isOpen && !marker.Commit {
			t.aborted = append(t.aborted, producer.Aborted{
				ProducerID: id, FirstOffset: open.FirstOffset, LastOffset: b.LastOffset(), StableOffset: t.oldestOpen(b.LastOffset() + 1),
			})
		}
	} else if b.IsTransactional() && !isOpen {
		t.open[id] = OpenTransaction{id, b.ProducerEpoch(), b.BaseOffset()}
	}
	return nil
}

func (t *extension) oldestOpen(offset int64) int64 {
	for _, open := range t.open {
		offset = min(offset, open.FirstOffset)
	}
	return offset
}

func (t *extension) report() Report {
	report := t.Report
	report.StrandedEnd, report.LeaderEpoch = max(t.StrandedEnd, t.End), max(t.LeaderEpoch, t.epoch)
	report.Open = slices.SortedFunc(maps.Values(t.open), func(a, b OpenTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	report.Markers = slices.SortedFunc(maps.Values(t.markers), func(a, b batch.Marker) int { return cmp.Compare(a.ProducerID, b.ProducerID) })
	return report
}
