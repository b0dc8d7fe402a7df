package cold

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"firn/tier/bucket"
	"firn/wire/batch"
)

// Packs is what the tail packs of one era held when they were listed. It is safe for concurrent use.
type Packs struct {
	store *Store
	runs  map[ID][]packedRun
	// Damaged has an error for each pack that could not be read, and whose records are left out.
	Damaged []error
}

type packedRun struct {
	run
	key string
}

// Packs reads the directory of each pack of an era, and keeps what ends above its partition's floor.
func (s *Store) Packs(ctx context.Context, era int64, floor func(ID) int64) (*Packs, error) {
	p := &Packs{store: s, runs: map[ID][]packedRun{}}
	var mu sync.Mutex
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentLoads)
	err := s.bucket.List(ctx, eraPrefix(era), func(o bucket.Object) error {
		group.Go(func() error {
			runs, err := s.readDirectory(groupCtx, o)
			mu.Lock()
			defer mu.Unlock()
			for _, one := range runs {
				if one.End > floor(one.ID) {
					p.runs[one.ID] = append(p.runs[one.ID], packedRun{one, o.Key})
				}
			}
			if errors.Is(err, ErrCorrupt) {
				p.Damaged = append(p.Damaged, err)
			}
			if isDamage(err) {
				return nil
			}
			return err
		})
		return nil
	})
	err = errors.Join(err, group.Wait())
	for _, runs := range p.runs {
		slices.SortFunc(runs, func(a, b packedRun) int { return cmp.Compare(a.Base, b.Base) })
	}
	return p, err
}

// BaseAt returns where the last run that holds an offset begins, or the next offset if none holds it.
func (p *Packs) BaseAt(id ID, offset int64) int64 {
	for _, one := range slices.Backward(p.runs[id]) {
		if one.Base <= offset && offset < one.End {
			return one.Base
		}
	}
	return offset + 1
}

// Scan emits the packed batches that continue a log from end, under epochs that never fall, and returns the new end.
func (p *Packs) Scan(ctx context.Context, id ID, end int64, epoch int32, emit func(batch.Batch) error) (int64, error) {
	runs := p.runs[id]
	// After an unclean election two leaders may have packed the same offsets. The later one's history stands.
	firstOfEpoch := map[int32]int64{}
	for _, one := range slices.Backward(runs) {
		firstOfEpoch[one.FirstEpoch] = one.Base
	}
	overruled := func(b batch.Batch) bool {
		for later, base := range firstOfEpoch {
			if later > b.LeaderEpoch() && base <= b.LastOffset() {
				return true
			}
		}
		return false
	}
	for _, one := range runs {
		if one.Base > end || one.End <= end {
			continue
		}
		data, err := p.store.readRun(ctx, one.key, one.run)
		if isDamage(err) {
			continue // another pack may hold the same; if none does, the report shows the rest as stranded
		} else if err != nil {
			return end, err
		}
		err = eachBatch(data, end, one.End, func(b batch.Batch) error {
			if b.BaseOffset() != end || b.LeaderEpoch() < epoch || overruled(b) {
				return errStop
			}
			end, epoch = b.LastOffset()+1, b.LeaderEpoch()
			return emit(b)
		})
		if unlessStopped(err) != nil {
			return end, err
		}
	}
	return end, nil
}
