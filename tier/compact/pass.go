package compact

import (
	"context"
	"errors"
	"maps"
	"slices"

	"firn/tier/cold"
	"firn/wire/batch"
)

const (
	// An object is left alone if it would lose at most this many records, and at most one in spareOneIn.
	maxStaleRecords = 128
	spareOneIn      = 50
)

var (
	errEnough        = errors.New("enough has been read")
	errPolicyChanged = errors.New("the topic's compaction settings changed during the pass")
)

// pass is one compaction of a partition: it maps the keys of the dirty batches, and then cleans all up to their end.
type pass struct {
	job
	manifest *cold.Manifest
	nowMs    int64
	// limit is where cleaning stops, and horizon where tombstones and markers stop being old enough to go.
	limit, horizon int64
	unfinished     bool
	keys           *keyMap
	dirtyBytes     int64
	// live has the producers whose current transaction has data in the log so far.
	live   map[int64]bool
	writer *cold.Writer
	run    []cold.Entry
	swaps  []cold.Swap
}

func (j job) compact(ctx context.Context) error {
	p := j.partition
	if !compactionDue(p.Manifest(), j.policy, p.NowMs()) || !j.compacting.TryAcquire(1) {
		return nil
	}
	defer j.compacting.Release(1)
	s := &pass{job: j, manifest: p.Manifest(), nowMs: p.NowMs(), live: map[int64]bool{}, writer: p.NewWriter(j.epoch, j.policy.Compress)}
	defer s.writer.Close()
	objects, err := s.plan(ctx)
	// A page can look ready when the objects on it are not.
	if err != nil || s.limit <= s.manifest.CompactedEnd && !cleanPartDue(s.manifest, s.policy, s.nowMs) {
		return err
	}
	err = s.mapKeys(ctx, objects)
	for i := 0; err == nil && i < len(objects) && objects[i].Base < s.limit; i++ {
		err = s.clean(ctx, objects[i], objects[i+1:])
	}
	if err == nil {
		err = s.endRun(ctx)
	}
	if err != nil {
		return err
	}
	return s.commit(ctx)
}

// plan lists the objects that are stable and old enough.
func (s *pass) plan(ctx context.Context) (objects []cold.Entry, err error) {
	m := s.manifest
	s.limit, s.horizon = max(m.StableEnd(), m.CompactedEnd), horizon(m, s.policy, s.nowMs)
	err = s.partition.Objects(ctx, m, s.limit, func(e cold.Entry) bool {
		if s.policy.tooYoung(e, s.nowMs) {
			s.limit = min(s.limit, max(e.Base, m.CompactedEnd))
		}
		objects = append(objects, e)
		return e.End < s.limit
	})
	return objects, err
}

// mapKeys fills the key map from the dirty batches, and lowers the limit to the first that does not fit.
func (s *pass) mapKeys(ctx context.Context, objects []cold.Entry) error {
	s.keys = newKeyMap()
	for _, e := range objects {
		from := max(e.Base, s.manifest.CompactedEnd)
		if from >= min(e.End, s.limit) {
			continue
		}
		aborted, err := s.partition.Aborted(ctx, s.manifest, e.Base, e.End)
		if err != nil {
			return err
		}
		outcomes := newOutcomes(aborted)
		err = s.partition.ScanObject(ctx, e, from, s.limit, func(b batch.Batch) error {
			if !b.IsControl() && !outcomes.isAborted(b) {
				if err := s.mapBatch(b); err != nil {
					return err
				}
			}
			s.dirtyBytes += int64(len(b))
			return nil
		})
		if errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *pass) mapBatch(b batch.Batch) error {
	if !s.keys.reserve(int(b.Count()), s.options.KeyMapBytes) {
		s.limit, s.unfinished = b.BaseOffset(), true
		return errEnough
	}
	return b.Records(func(r batch.Record) error {
		if r.Key != nil {
			s.keys.put(r.Key, r.Offset, r.Value == nil)
		}
		return nil
	})
}

// clean rewrites one object, or leaves it alone. Small neighbours are rewritten together.
func (s *pass) clean(ctx context.Context, e cold.Entry, following []cold.Entry) error {
	aborted, err := s.partition.Aborted(ctx, s.manifest, e.Base, e.End)
	if err != nil {
		return err
	}
	joins := len(s.run) > 0 && e.SizeBytes < s.options.SmallBytes && s.fitTogether(append(slices.Clip(s.run), e), s.policy)
	if !joins {
		if err := s.endRun(ctx); err != nil {
			return err
		}
		leads := e.SizeBytes < s.options.SmallBytes/4 && len(following) > 0 && following[0].Base < s.limit &&
			following[0].SizeBytes < s.options.SmallBytes && s.fitTogether([]cold.Entry{e, following[0]}, s.policy)
		if !leads {
			if spared, err := s.spare(ctx, e, newSieve(s, e, aborted, maps.Clone(s.live))); spared || err != nil {
				return err
			}
		}
	}
	s.run = append(s.run, e)
	s.writer.Begin(e.Base, e.OpenOffset, aborted)
	v := newSieve(s, e, aborted, s.live)
	return s.partition.ScanObject(ctx, e, e.Base, e.End, func(b batch.Batch) error {
		kept, c, err := v.sift(b, true)
		if err != nil || kept == nil {
			return err
		}
		return s.writer.Add(ctx, kept, c)
	})
}

// spare leaves an object as it is, if it has little to lose and nothing that must go. It reads only until it knows.
func (s *pass) spare(ctx context.Context, e cold.Entry, v *sieve) (bool, error) {
	var c cold.Cleanliness
	err := s.partition.ScanObject(ctx, e, e.Base, e.End, func(b batch.Batch) error {
		_, more, err := v.sift(b, false)
		if c.Add(more); err == nil && (v.mustRewrite || len(v.stale) > maxStaleRecords) {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) || err == nil && len(v.stale)*spareOneIn > v.records {
		return false, nil
	} else if err != nil {
		return false, err
	}
	s.live, c.Stale = v.live, v.stale
	if c.DirtyBytes != e.DirtyBytes || c.PendingEnd != e.PendingEnd || !slices.Equal(c.Stale, e.Stale) {
		updated := e
		updated.Cleanliness = c
		s.swaps = append(s.swaps, cold.Swap{Old: []cold.Entry{e}, New: []cold.Entry{updated}})
	}
	s.spared.Inc()
	return true, nil
}

func (s *pass) endRun(ctx context.Context) error {
	if len(s.run) == 0 {
		return nil
	}
	swap, err := s.finish(ctx, s.writer, s.run)
	s.swaps, s.run = append(s.swaps, swap), nil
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
	latest := cold.Cleaning{End: s.limit, AtMs: s.partition.NowMs(), Unfinished: s.unfinished}
	if err := s.writer.Commit(ctx, s.swaps, withCleaning(s.manifest.Cleanings, latest, s.horizon)); err != nil {
		return err
	}
	var freedBytes int64
	for _, swap := range s.swaps {
		freedBytes += logBytes(swap.Old) - logBytes(swap.New)
	}
	s.passes.Inc()
	s.readBytes.Add(float64(s.dirtyBytes))
	s.freedBytes.WithLabelValues("compaction").Add(float64(max(freedBytes, 0)))
	s.options.Logger.Debug("compacted", "partition", s.partition.ID(), "end", s.limit, "keys", s.keys.used, "removed_bytes", freedBytes)
	return nil
}

func logBytes(entries []cold.Entry) (total int64) {
	for _, e := range entries {
		total += e.LogBytes
	}
	return total
}
