package compact

import (
	"context"

	"firn/tier/cold"
	"firn/wire/batch"
)

const (
	mergeObjects = 16
	// An object expires whole, so one made of others spans at most this share of the retention.
	retentionShare = 8
)

// joint sums up objects that might become one.
type joint struct {
	sizeBytes, logBytes, oldestMs, newestMs int64
	dirty                                   bool
}

func (j joint) with(entries ...cold.Entry) joint {
	for _, e := range entries {
		if j.sizeBytes, j.logBytes = j.sizeBytes+e.SizeBytes, j.logBytes+e.LogBytes; e.LogBytes == 0 {
			continue
		}
		if j.newestMs = max(j.newestMs, e.NewestMs); j.oldestMs == 0 || e.NewestMs < j.oldestMs {
			j.oldestMs = e.NewestMs
		}
		j.dirty = j.dirty || e.DirtyBytes > 0
	}
	return j
}

// fitTogether says whether joining objects keeps them small and does not put off their expiry or compaction.
func (c *Compactor) fitTogether(j joint, p Policy) bool {
	if p.Compact && p.MinCompactionLagMs > 0 && j.dirty {
		return false
	}
	return j.sizeBytes <= 3*c.options.SmallBytes && (!p.Delete ||
		(p.RetentionMs < 0 || j.newestMs-j.oldestMs <= p.RetentionMs/retentionShare) &&
			(p.RetentionBytes < 0 || j.logBytes <= p.RetentionBytes/retentionShare))
}

// mergeable returns the first run of small objects that is long enough to be worth one.
func (c *Compactor) mergeable(m *cold.Manifest, p Policy) []cold.Entry {
	first := 0
	for i, e := range m.Entries {
		if e.IsPage() || e.SizeBytes >= c.options.SmallBytes || len(e.Stale) > 0 {
			first = i + 1
		} else if i+1-first == mergeObjects {
			if c.fitTogether(joint{}.with(m.Entries[first:i+1]...), p) {
				return m.Entries[first : i+1]
			}
			first++
		}
	}
	return nil
}

// merge needs no confirmation, since it drops nothing.
func (j job) merge(ctx context.Context) error {
	p, m := j.partition, j.partition.Manifest()
	run := j.mergeable(m, j.policy)
	if len(run) == 0 || !j.merging.TryAcquire(1) {
		return nil
	}
	defer j.merging.Release(1)
	w := j.newWriter()
	defer w.Close()
	for _, e := range run {
		aborted, err := p.Aborted(ctx, m, e.Base, e.End)
		if err != nil {
			return err
		}
		w.Begin(e.Base, e.OpenOffset, aborted)
		err = p.ScanObject(ctx, e, e.Base, e.End, func(b batch.Batch) error {
			c := pendingFrom(e.PendingEnd, b)
			if b.BaseOffset() >= m.CompactedEnd {
				c = cold.Cleanliness{DirtyBytes: int64(len(b)), DirtySinceMs: e.DirtySinceMs}
			}
			return w.Add(ctx, b, c)
		})
		if err != nil {
			return err
		}
	}
	swap, err := j.finish(ctx, w, run)
	if err != nil {
		return err
	}
	if err := w.Commit(ctx, []cold.Swap{swap}, nil); err != nil {
		return err
	}
	j.merges.Inc()
	return nil
}

func (j job) newWriter() *cold.Writer {
	return j.partition.NewWriter(j.epoch, cold.Style{Compress: j.policy.Compress, ListKeys: j.policy.Compact})
}

// pendingFrom gives a batch its part of its object's PendingEnd. The object may be cut anywhere, so every
// later batch is taken to wait too. The pass that this brings about finds out which do.
func pendingFrom(pendingEnd int64, b batch.Batch) (c cold.Cleanliness) {
	if pendingEnd > 0 && pendingEnd <= b.LastOffset()+1 {
		c.PendingEnd = max(pendingEnd, b.BaseOffset()+1)
	}
	return c
}

// finish ends the replacement of a run of objects, which keeps the state of the last.
func (j job) finish(ctx context.Context, w *cold.Writer, run []cold.Entry) (cold.Swap, error) {
	last := run[len(run)-1]
	state, err := j.partition.StateOf(ctx, last)
	if err != nil {
		return cold.Swap{}, err
	}
	entries, err := w.Finish(ctx, last.End, state)
	return cold.Swap{Old: run, New: entries}, err
}
