package compact

import (
	"context"
	"errors"
	"slices"

	"firn/tier/cold"
	"firn/wire/batch"
)

const (
	// An object is left alone if it would lose at most this many records, and at most one in spareOneIn.
	maxStaleRecords = 128
	spareOneIn      = 50
	// listedRecordBytes is about what a record takes in a key list, beside its key.
	listedRecordBytes = 3
)

var errPolicyChanged = errors.New("the topic's compaction settings changed during the pass")

// pass is one compaction of a partition: it finds all that is to go, and then rewrites each object at most once.
type pass struct {
	job
	manifest *cold.Manifest
	nowMs    int64
	// limit is where cleaning stops, and horizon where tombstones and markers stop being old enough to go.
	limit, horizon int64
	objects        []object

	losses *losses
	// tombstonesEnd is one past the last dirty tombstone.
	tombstonesEnd int64

	writer *cold.Writer
	editor batch.Editor
	lost   []int64 // of the batch in hand
	// run is the objects that are being rewritten together, and joint about what will be left of them.
	run   []cold.Entry
	joint joint
	swaps []cold.Swap
}

func (j job) compact(ctx context.Context) error {
	p := j.partition
	if !compactionDue(p.Manifest(), j.policy, p.NowMs()) || !j.compacting.TryAcquire(1) {
		return nil
	}
	defer j.compacting.Release(1)
	s := &pass{job: j, manifest: p.Manifest(), nowMs: p.NowMs(), writer: j.newWriter()}
	defer s.writer.Close()
	if err := s.plan(ctx); err != nil || s.limit <= s.manifest.CompactedEnd && !cleanPartDue(s.manifest, s.policy, s.nowMs) {
		return err
	}
	scratch := p.NewScratch(j.epoch)
	defer scratch.Close(ctx)
	if err := s.findLosses(ctx, scratch); err != nil {
		return err
	}
	for i := range s.objects {
		if err := s.clean(ctx, s.objects[i], s.objects[i+1:]); err != nil {
			return err
		}
	}
	if s.losses.sorted.more() {
		return errMiscounted
	}
	if err := s.endRun(ctx); err != nil {
		return err
	}
	return s.commit(ctx)
}

// plan lists the objects that are stable and old enough.
func (s *pass) plan(ctx context.Context) error {
	m := s.manifest
	s.limit, s.horizon = max(m.StableEnd(), m.CompactedEnd), horizon(m, s.policy, s.nowMs)
	return s.partition.Objects(ctx, m, s.limit, func(e cold.Entry) bool {
		if s.policy.tooYoung(e, s.nowMs) {
			s.limit = min(s.limit, max(e.Base, m.CompactedEnd))
		}
		s.objects = append(s.objects, object{Entry: e})
		return e.End < s.limit
	})
}

// remains estimates an object's entry after a rewrite.
func (s *pass) remains(o object) cold.Entry {
	e := o.Entry
	if e.End <= s.limit {
		share := float64(o.records-o.lost) / float64(max(o.records, 1))
		e.SizeBytes, e.LogBytes, e.DirtyBytes = int64(share*float64(e.SizeBytes)), int64(share*float64(e.LogBytes)), 0
	}
	return e
}

// joins says whether an object will be small, and fit with what comes before it.
func (s *pass) joins(before joint, o object) bool {
	left := s.remains(o)
	return left.SizeBytes < s.options.SmallBytes && s.fitTogether(before.with(left), s.policy)
}

func (s *pass) worthRewriting(o object) bool {
	if o.lost > 0 && (o.urgency == forced || o.urgency == unsure && o.Base < s.tombstonesEnd || s.policy.hasDeadline()) {
		return true
	}
	// One rewrite gives a key list to an object that every pass would otherwise read whole.
	wantsList := !o.Keyed && o.records > 0 && o.End <= s.manifest.CompactedEnd &&
		(o.keyBytes+o.records*listedRecordBytes)*cold.KeyListShare <= o.SizeBytes
	return wantsList || o.lost > maxStaleRecords || o.lost*spareOneIn > o.records
}

// clean rewrites one object, or leaves it alone. Small neighbours are rewritten together.
func (s *pass) clean(ctx context.Context, o object, following []object) error {
	left := s.remains(o)
	if len(s.run) == 0 || !s.joins(s.joint, o) {
		if err := s.endRun(ctx); err != nil {
			return err
		}
		leads := left.SizeBytes < s.options.SmallBytes/4 && len(following) > 0 && s.joins(joint{}.with(left), following[0])
		if !leads && !s.worthRewriting(o) {
			return s.spare(ctx, o)
		}
	}
	s.run, s.joint = append(s.run, o.Entry), s.joint.with(left)
	return s.rewrite(ctx, o)
}

func (s *pass) rewrite(ctx context.Context, o object) error {
	aborted, err := s.partition.Aborted(ctx, s.manifest, o.Base, o.End)
	if err != nil {
		return err
	}
	s.writer.Begin(o.Base, o.OpenOffset, aborted)
	if o.lost == o.records && o.End <= s.limit {
		return s.losses.take(ctx, o.End, func(int64) {})
	}
	return s.partition.ScanObject(ctx, o.Entry, o.Base, o.End, func(b batch.Batch) error {
		if b.BaseOffset() >= s.limit {
			return s.writer.Add(ctx, b, cold.Dirty(b, s.nowMs))
		}
		kept, err := s.filter(ctx, b)
		if err != nil || kept == nil {
			return err
		}
		return s.writer.Add(ctx, kept, pendingFrom(o.pendingEnd, kept))
	})
}

// filter returns what is left of a batch, or nil. It opens only a batch that loses a part.
func (s *pass) filter(ctx context.Context, b batch.Batch) (batch.Batch, error) {
	s.lost = s.lost[:0]
	err := s.losses.take(ctx, b.LastOffset()+1, func(offset int64) { s.lost = append(s.lost, offset) })
	lost := s.lost
	switch {
	case err != nil || len(lost) == int(b.Count()):
		return nil, err
	case len(lost) == 0:
		return b, nil
	}
	kept, err := s.editor.Filter(b, func(r batch.Record) bool {
		if len(lost) == 0 || lost[0] != r.Offset {
			return true
		}
		lost = lost[1:]
		return false
	})
	if err == nil && len(lost) > 0 {
		return nil, errMiscounted
	}
	return kept, err
}

// spare leaves an object as it is, and notes in its entry what it has yet to lose.
func (s *pass) spare(ctx context.Context, o object) error {
	e := o.Entry
	e.Cleanliness = cold.Cleanliness{PendingEnd: o.pendingEnd}
	err := s.losses.take(ctx, e.End, func(offset int64) { e.Stale = append(e.Stale, offset) })
	if err == nil && e.End > s.limit {
		err = s.partition.ScanObject(ctx, e, s.limit, e.End, func(b batch.Batch) error {
			e.Add(cold.Dirty(b, s.nowMs))
			return nil
		})
	}
	if e.DirtyBytes != o.DirtyBytes || e.PendingEnd != o.PendingEnd || !slices.Equal(e.Stale, o.Stale) {
		s.swaps = append(s.swaps, cold.Swap{Old: []cold.Entry{o.Entry}, New: []cold.Entry{e}})
	}
	s.spared.Inc()
	return err
}

func (s *pass) endRun(ctx context.Context) error {
	if len(s.run) == 0 {
		return nil
	}
	swap, err := s.finish(ctx, s.writer, s.run)
	s.swaps, s.run, s.joint = append(s.swaps, swap), nil, joint{}
	return err
}

func (s *pass) commit(ctx context.Context) error {
	now, err := s.confirm(ctx)
	if err != nil {
		return err
	}
	if !now.Compact || now.MinCompactionLagMs > s.policy.MinCompactionLagMs || now.DeleteRetentionMs > s.policy.DeleteRetentionMs {
		return errPolicyChanged
	}
	latest := cold.Cleaning{End: s.limit, AtMs: s.partition.NowMs()}
	if err := s.writer.Commit(ctx, s.swaps, withCleaning(s.manifest.Cleanings, latest, s.horizon)); err != nil {
		return err
	}
	var freedBytes, cleanedBytes int64
	for _, swap := range s.swaps {
		for _, e := range swap.Old {
			freedBytes, cleanedBytes = freedBytes+e.LogBytes, cleanedBytes+e.DirtyBytes
		}
		for _, e := range swap.New {
			freedBytes, cleanedBytes = freedBytes-e.LogBytes, cleanedBytes-e.DirtyBytes
		}
	}
	s.passes.Inc()
	s.readBytes.Add(float64(max(cleanedBytes, 0)))
	s.freedBytes.WithLabelValues("compaction").Add(float64(max(freedBytes, 0)))
	s.options.Logger.Debug("compacted", "partition", s.partition.ID(), "end", s.limit, "removed_bytes", freedBytes)
	return nil
}
