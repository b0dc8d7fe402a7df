package compact

import (
	"slices"

	"firn/tier/cold"
	"firn/tier/producer"
	"firn/wire/batch"
)

// outcomes tells which batches were aborted, when asked in the order of the log.
type outcomes map[int64][]producer.Aborted

func newOutcomes(aborted []producer.Aborted) outcomes {
	o := outcomes{}
	for _, a := range aborted {
		o[a.ProducerID] = append(o[a.ProducerID], a)
	}
	return o
}

func (o outcomes) isAborted(b batch.Batch) bool {
	if !b.IsTransactional() {
		return false
	}
	left := o[b.ProducerID()]
	for len(left) > 0 && left[0].LastOffset < b.BaseOffset() {
		left = left[1:]
		o[b.ProducerID()] = left
	}
	return len(left) > 0 && left[0].FirstOffset <= b.BaseOffset()
}

// sieve decides, batch by batch, what of one object survives a pass.
type sieve struct {
	pass     *pass
	entry    cold.Entry
	outcomes outcomes
	live     map[int64]bool

	records int
	// stale lists superseded records; mustRewrite is set by a loss that may not be put off.
	stale       []int64
	mustRewrite bool
}

func newSieve(s *pass, e cold.Entry, aborted []producer.Aborted, live map[int64]bool) *sieve {
	return &sieve{pass: s, entry: e, outcomes: newOutcomes(aborted), live: live}
}

// sift returns what is left of a batch, or nil. Unless told to rewrite, it only takes note of the losses.
func (v *sieve) sift(b batch.Batch, rewrite bool) (kept batch.Batch, c cold.Cleanliness, err error) {
	switch {
	case b.BaseOffset() >= v.pass.limit:
		c = cold.Dirty(b, v.pass.nowMs)
		return b, c, nil
	case b.IsControl():
		return v.siftMarker(b)
	case v.outcomes.isAborted(b):
		v.mustRewrite = true
		return nil, c, nil
	}
	keep := func(r batch.Record) bool {
		if v.records++; !v.keeps(r) {
			return false
		}
		if r.Value == nil && c.PendingEnd == 0 {
			c.PendingEnd = r.Offset + 1
		}
		return true
	}
	if kept = b; rewrite {
		kept, err = b.Filter(keep)
		v.stale = v.stale[:0]
	} else {
		err = b.Records(func(r batch.Record) error {
			keep(r)
			return nil
		})
	}
	if err != nil {
		return nil, c, err
	}
	// Committed data that goes in this pass still holds its marker until the next, for the sake of readers between the two.
	if b.IsTransactional() {
		v.live[b.ProducerID()] = true
	}
	if kept.Count() == 0 {
		return nil, c, nil
	}
	return kept, c, nil
}

// siftMarker drops a marker once its transaction's data is gone and its own time is up.
func (v *sieve) siftMarker(b batch.Batch) (kept batch.Batch, c cold.Cleanliness, err error) {
	switch {
	case v.live[b.ProducerID()]:
		delete(v.live, b.ProducerID())
	case b.LastOffset() < v.pass.horizon:
		v.mustRewrite = true
		return nil, c, nil
	default:
		c.PendingEnd = b.LastOffset() + 1
	}
	return b, c, nil
}

func (v *sieve) keeps(r batch.Record) bool {
	s := v.pass
	// A record without a key dates from before the topic was compacted. Kafka drops it too.
	if r.Key == nil || r.Value == nil && r.Offset < s.horizon {
		v.mustRewrite = true
		return false
	}
	slot := s.keys.slotOf(s.keys.hash(r.Key))
	if _, known := slices.BinarySearch(v.entry.Stale, r.Offset); !known && slot.latest() <= r.Offset {
		return true
	}
	// What a tombstone cancels must be gone before the tombstone's own time starts to run.
	v.mustRewrite = v.mustRewrite || slot.deleted() || r.Value == nil || s.policy.hasDeadline()
	v.stale = append(v.stale, r.Offset)
	return false
}
