package cold

import (
	"context"
	"fmt"

	"firn/tier/bucket"
	"firn/tier/producer"
	"firn/wire/batch"
)

// Segment is a run of committed batches to add to a partition.
type Segment struct {
	// Start is the log start. Base may lie past the manifest's end only if Start has reached it.
	Start, Base, End int64
	// OpenOffset is where the oldest transaction open at End begins, or End.
	OpenOffset int64
	Scan       Scan
	// Spans, if given, hold exactly the bytes of Scan, and are uploaded in place.
	Spans []bucket.Part
	// Aborted has every aborted transaction whose marker is in the run.
	Aborted []producer.Aborted
	// State is the caller's record of producers and leader epochs at End.
	State []byte
	// Compress and ListKeys are as in Style.
	Compress, ListKeys bool
}

func (s Segment) checkFollows(m *Manifest) error {
	if s.Base != m.End && (s.Base < m.End || s.Start < s.Base) {
		return fmt.Errorf("%w: it ends at offset %d, and the upload begins at %d", ErrMoved, m.End, s.Base)
	}
	return nil
}

// Append uploads a segment and adds it to the manifest. After an error, View tells whether it got in.
func (p *Partition) Append(ctx context.Context, epoch int32, s Segment) error {
	m, err := p.settled(ctx)
	if err == nil && s.checkFollows(m.Manifest) != nil {
		err = p.Load(ctx)
	}
	if err != nil {
		return err
	}
	if err := p.checkFence(p.Manifest(), epoch); err != nil {
		return err
	}
	if err := s.checkFollows(p.Manifest()); err != nil {
		return err
	}
	w := p.NewWriter(epoch, Style{s.Compress, s.ListKeys})
	defer w.Close()
	w.spans, w.inPlace = s.Spans, len(s.Spans) > 0
	w.Begin(s.Base, s.OpenOffset, s.Aborted)
	batchEpoch := int32(-1)
	err = s.Scan(func(b batch.Batch) error {
		batchEpoch = b.LeaderEpoch()
		return w.Add(ctx, b, Dirty(b, p.NowMs()))
	})
	if err != nil {
		return err
	}
	entries, err := w.Finish(ctx, s.End, s.State)
	if err != nil {
		return err
	}
	return w.commit(ctx, func(e *edit) error {
		if err := s.checkFollows(&e.Manifest); err != nil {
			return err
		}
		// Of a log that has expired whole, only an empty object with the state is left.
		if s.Base > e.End || e.Start == e.End {
			if err := e.dropBelow(ctx, s.Base); err != nil {
				return err
			}
		} else if s.Base == s.End {
			return fmt.Errorf("the upload at offset %d of %s is empty", s.Base, p.id)
		}
		e.Entries, e.End, e.BatchEpoch = append(e.Entries, entries...), s.End, max(e.BatchEpoch, batchEpoch)
		return nil
	})
}

// Dirty is the cleanliness of a batch that was never compacted.
func Dirty(b batch.Batch, nowMs int64) Cleanliness {
	c := Cleanliness{DirtyBytes: int64(len(b)), DirtySinceMs: min(b.MaxTimestamp(), nowMs)}
	if c.DirtySinceMs < 0 {
		c.DirtySinceMs = nowMs
	}
	return c
}

// Expire raises the log start, as far as the manifest's end, and lets go of the objects below it.
func (p *Partition) Expire(ctx context.Context, epoch int32, start int64) error {
	w := p.NewWriter(epoch, Style{})
	defer w.Close()
	return w.commit(ctx, func(e *edit) error {
		if start < e.End || len(e.Entries) == 0 {
			return e.dropBelow(ctx, min(start, e.End))
		}
		last := e.Entries[len(e.Entries)-1]
		state, err := p.StateOf(ctx, last)
		if err != nil {
			return err
		}
		if err := e.dropBelow(ctx, e.End); err != nil {
			return err
		}
		w.Begin(e.End, last.OpenOffset, nil)
		e.Entries, err = w.Finish(ctx, e.End, state)
		return err
	})
}

// Swap replaces adjacent objects by others that cover the same offsets.
// An object named on both sides stays, with the new entry.
type Swap struct{ Old, New []Entry }

// Commit makes all the swaps by one update of the manifest. Cleanings, if given, replace the
// manifest's, and the last of them is the new compacted end.
func (w *Writer) Commit(ctx context.Context, swaps []Swap, cleanings []Cleaning) error {
	return w.commit(ctx, func(e *edit) error {
		for _, s := range swaps {
			if err := e.swap(ctx, s); err != nil {
				return err
			}
		}
		if len(cleanings) > 0 {
			e.Cleanings, e.CompactedEnd = cleanings, max(e.CompactedEnd, cleanings[len(cleanings)-1].End)
		}
		return nil
	})
}

func (w *Writer) commit(ctx context.Context, change func(*edit) error) error {
	err := w.partition.update(ctx, w.epoch, change)
	w.committed = err == nil
	return err
}

// State returns what the last Append recorded, and the offset that it belongs to. It is nil for a new partition.
func (p *Partition) State(ctx context.Context) (state []byte, end int64, err error) {
	err = p.withManifest(blocking(ctx), 0, func(m *Manifest) (err error) {
		if end = m.End; len(m.Entries) > 0 {
			state, err = p.StateOf(ctx, m.Entries[len(m.Entries)-1])
		}
		return err
	})
	return state, end, err
}

// StateOf returns the state stored in one object.
func (p *Partition) StateOf(ctx context.Context, e Entry) ([]byte, error) {
	x, err := p.index(blocking(ctx), e)
	if err != nil || x.StateBytes == 0 {
		return nil, err
	}
	state, key := make([]byte, x.StateBytes), p.key(e.Name)
	err = p.store.bucket.ReadAt(ctx, key, state, e.SizeBytes-e.IndexBytes-int64(len(state)))
	if err == nil && checksum(state) != x.StateCRC {
		err = corruptf("its producer snapshot fails its checksum")
	}
	return state, p.store.alert(key, err)
}
