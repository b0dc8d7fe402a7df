package cold

import (
	"context"

	"firn/wire/batch"
)

// Found is a record located by its time.
type Found struct {
	Offset, TimestampMs int64
	LeaderEpoch         int32
}

// FindTime returns the first record between from and limit whose timestamp is at least timestampMs.
func (p *Partition) FindTime(ctx context.Context, timestampMs, from, limit int64) (found Found, ok bool, err error) {
	w := blocking(ctx)
	err = p.withManifest(w, 0, func(m *Manifest) error {
		return p.search(w, m, from, limit, &timestampMs, func(f Found) error {
			found, ok = f, true
			return errStop
		})
	})
	return found, ok, err
}

// MaxTimestamp returns the first record between from and limit that has their highest timestamp.
func (p *Partition) MaxTimestamp(ctx context.Context, from, limit int64) (found Found, ok bool, err error) {
	w := blocking(ctx)
	err = p.withManifest(w, 0, func(m *Manifest) error {
		floorMs, err := p.certainTimestamp(w, m, max(from, m.Start), limit)
		if err != nil {
			return err
		}
		// An index overstates when a producer's batch header does, so the floor may be out of reach.
		for _, floorMs := range []int64{floorMs, 0} {
			err = p.search(w, m, from, limit, &floorMs, func(f Found) error {
				found, ok, floorMs = f, true, f.TimestampMs+1
				return nil
			})
			if ok || err != nil {
				break
			}
		}
		return err
	})
	return found, ok, err
}

// certainTimestamp is the highest timestamp that the indexes show for blocks wholly between from and limit.
func (p *Partition) certainTimestamp(w waiter, m *Manifest, from, limit int64) (highestMs int64, err error) {
	err = p.walk(w, m.Entries, from, func(e Entry) (bool, error) {
		switch {
		case e.Base >= limit:
			return false, errStop
		case e.Base >= from && e.End <= limit:
			highestMs = max(highestMs, e.MaxTimestamp)
			return false, nil
		case e.IsPage():
			return true, nil
		}
		x, err := p.index(w, e)
		if err != nil {
			return false, err
		}
		base := x.Base
		for _, b := range x.blocks {
			if base >= from && b.End <= limit {
				highestMs = max(highestMs, b.MaxTimestamp)
			}
			base = b.End
		}
		return false, nil
	})
	return highestMs, unlessStopped(err)
}

// search passes fn each record whose timestamp is at least *floorMs, which fn may raise.
func (p *Partition) search(w waiter, m *Manifest, from, limit int64, floorMs *int64, fn func(Found) error) error {
	from = max(from, m.Start)
	inBatch := func(b batch.Batch) error {
		if b.MaxTimestamp() < *floorMs {
			return nil
		}
		return b.Records(func(r batch.Record) error {
			if r.Timestamp < *floorMs || r.Offset < from || r.Offset >= limit {
				return nil
			}
			return fn(Found{r.Offset, r.Timestamp, b.LeaderEpoch()})
		})
	}
	return unlessStopped(p.walk(w, m.Entries, from, func(e Entry) (bool, error) {
		if e.Base >= limit {
			return false, errStop
		}
		if e.MaxTimestamp < *floorMs || e.IsPage() {
			return e.MaxTimestamp >= *floorMs, nil
		}
		x, err := p.index(w, e)
		if err != nil {
			return false, err
		}
		for i := blockPast(x.blocks, from); err == nil && i < min(blockPast(x.blocks, limit-1)+1, len(x.blocks)); i++ {
			var data []byte
			if x.blocks[i].MaxTimestamp >= *floorMs {
				if data, err = p.block(w, e, x, i); err == nil {
					err = eachBatch(data, from, limit, inBatch)
				}
			}
		}
		return false, err
	}))
}
