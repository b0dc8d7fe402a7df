package compact

import (
	"context"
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

// A survey finds the records that a pass removes, from their keys alone. It maps the dirty keys, and looks
// the clean ones up. If the map fills, all keys go through it into sorted runs, and meet when those are merged.
type survey struct {
	*pass
	keys    *keyMap
	spilled runs[version]
	// live has the producers whose current transaction has data in what has been read.
	live map[int64]bool
}

func (s *pass) findLosses(ctx context.Context, scratch *cold.Scratch) error {
	cleanEnd, budgetBytes := s.manifest.CompactedEnd, s.options.KeyMapBytes
	v := survey{
		pass: s, keys: newKeyMap(s.limit-max(cleanEnd, s.manifest.Entries[0].Base), budgetBytes),
		spilled: runs[version]{scratch: scratch, pieceBytes: budgetBytes / 8, roomBytes: budgetBytes / 2},
	}
	s.losses = newLosses(s.objects, scratch, budgetBytes/4)
	if err := v.read(ctx, cleanEnd, s.limit, v.mapDirty); err != nil {
		return err
	}
	if err := v.read(ctx, 0, cleanEnd, v.checkClean); err != nil {
		return err
	}
	if v.hasSpilled() {
		if err := v.compareSpilled(ctx); err != nil {
			return err
		}
	}
	return s.losses.sort(ctx)
}

func (v *survey) hasSpilled() bool { return len(v.spilled.list) > 0 }

// A keyVisitor is given each committed record that stays unless a later one has its key.
type keyVisitor func(context.Context, *object, version) error

func (v *survey) read(ctx context.Context, from, limit int64, visit keyVisitor) error {
	v.live = map[int64]bool{}
	for i := range v.objects {
		o := &v.objects[i]
		if o.LogBytes == 0 || max(o.Base, from) >= min(o.End, limit) {
			continue
		}
		aborted, err := v.partition.Aborted(ctx, v.manifest, o.Base, o.End)
		if err != nil {
			return err
		}
		outcomes := newOutcomes(aborted)
		err = v.partition.ScanKeys(ctx, o.Entry, from, limit, func(b batch.Batch) error {
			o.records += int64(b.Count())
			switch {
			case b.IsControl() && v.keepsMarker(o, b):
				return nil
			case b.IsControl() || outcomes.isAborted(b):
				return b.Records(func(r batch.Record) error { return v.losses.add(ctx, r.Offset, forced) })
			}
			return v.readCommitted(ctx, o, b, visit)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// keepsMarker lets a marker go once its transaction's data is gone and its own time is up. A dirty marker's
// never is, so it does no harm that the dirty part is read without knowing of the data before it.
func (v *survey) keepsMarker(o *object, b batch.Batch) bool {
	switch {
	case v.live[b.ProducerID()]:
		delete(v.live, b.ProducerID())
	case b.LastOffset() < v.horizon:
		return false
	default:
		o.notePending(b.LastOffset())
	}
	return true
}

func (v *survey) readCommitted(ctx context.Context, o *object, b batch.Batch, visit keyVisitor) error {
	// Data that goes in this pass still holds its marker until the next, for the sake of readers between the two.
	if b.IsTransactional() {
		v.live[b.ProducerID()] = true
	}
	return b.Records(func(r batch.Record) error {
		// A record without a key dates from before the topic was compacted. Kafka drops it too.
		if r.Key == nil || r.Value == nil && r.Offset < v.horizon {
			return v.losses.add(ctx, r.Offset, forced)
		}
		if o.keyBytes += int64(len(r.Key)); r.Value == nil {
			o.notePending(r.Offset)
		}
		return visit(ctx, o, v.keys.version(r.Key, r.Offset, r.Value == nil))
	})
}

func (v *survey) mapDirty(ctx context.Context, _ *object, record version) error {
	if record.deleted() {
		v.tombstonesEnd = record.offset() + 1
	}
	return v.put(ctx, record)
}

func (v *survey) put(ctx context.Context, record version) error {
	if v.keys.full() {
		if err := v.spilled.write(ctx, v.keys.drain); err != nil {
			return err
		}
	}
	if older := v.keys.put(record); !older.free() {
		return v.lose(ctx, older, older.deleted(), unsure)
	}
	return nil
}

// lose forces out a record whose key has a tombstone: what that cancels must be gone before its own time starts to run.
func (v *survey) lose(ctx context.Context, record version, deleted bool, otherwise urgency) error {
	if deleted {
		return v.losses.add(ctx, record.offset(), forced)
	}
	return v.losses.add(ctx, record.offset(), otherwise)
}

func (v *survey) checkClean(ctx context.Context, o *object, record version) error {
	_, stale := slices.BinarySearch(o.Stale, record.offset())
	switch {
	case v.hasSpilled() && stale:
		return v.losses.add(ctx, record.offset(), unsure)
	case v.hasSpilled():
		return v.put(ctx, record)
	}
	newer := *v.keys.slotOf(record)
	if newer.free() && !stale {
		return nil
	}
	return v.lose(ctx, record, record.deleted() || !newer.free() && newer.deleted(), superseded)
}

func (v *survey) compareSpilled(ctx context.Context) error {
	if err := v.spilled.write(ctx, v.keys.drain); err != nil {
		return err
	}
	v.keys = nil
	merged, err := v.spilled.merge(ctx, nil)
	if err != nil {
		return err
	}
	var newest version
	for deleted := false; merged.more(); {
		record := merged.pop(ctx)
		if newest.free() || !newest.sameKey(record) {
			newest, deleted = record, record.deleted()
			continue
		}
		deleted = deleted || record.deleted()
		if err := v.lose(ctx, record, deleted, superseded); err != nil {
			return err
		}
	}
	return merged.err
}
