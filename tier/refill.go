package tier

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"firn/tier/cold"
	"firn/wire/batch"
)

// catalogLife is how long the list of what the packs hold stays in memory.
const catalogLife = time.Minute

var errOtherHistory = errors.New("the packs hold another history")

// A catalog is what the era's packs held when it was begun, of the logs that then had a use for them.
type catalog struct {
	*cold.Packs
	began time.Time
}

// readPacks returns a catalog begun after since. Many logs need one at the same moment, and share it.
func (s *Store) readPacks(ctx context.Context, since time.Time) (*cold.Packs, error) {
	if err := s.catalogTurn.take(ctx); err != nil {
		return nil, err
	}
	defer s.catalogTurn.give()
	if c := s.catalog.Load(); c != nil && c.began.After(since) {
		return c.Packs, nil
	}
	began, floors := time.Now(), map[cold.ID]int64{}
	for _, l := range s.logs() {
		if o := l.Offsets(); l.unsavedDamage() != nil {
			floors[l.coldID()] = o.ManifestEnd
		} else if l.term.Load() == nil {
			floors[l.coldID()] = o.Committed - 1
		}
	}
	packs, err := s.cold.Packs(ctx, s.options.Era, func(id cold.ID) int64 {
		if floor, wanted := floors[id]; wanted {
			return floor
		}
		return math.MaxInt64
	})
	if err != nil {
		return nil, err
	}
	c := &catalog{packs, began}
	s.catalog.Store(c)
	time.AfterFunc(catalogLife, func() { s.catalog.CompareAndSwap(c, nil) })
	return packs, nil
}

// Refill follows Restore where the log may have lost committed records, and takes back those that packs hold.
// No pack that matters may have been written after since.
func (l *Log) Refill(ctx context.Context, since time.Time) error {
	packs, err := l.store.readPacks(ctx, since)
	if err != nil {
		return fmt.Errorf("looking for the records of %s in the tail packs: %w", l.id, err)
	}
	o := l.Offsets()
	from := max(o.ManifestEnd, packs.BaseAt(l.coldID(), o.Committed-1))
	// The packs continue this very log if they begin where the manifest ends, or share a batch with it.
	continues := from == o.ManifestEnd
	_, err = packs.Scan(ctx, l.coldID(), from, -1, func(b batch.Batch) error {
		has, ownEpoch := b.BaseOffset() < l.Offsets().End, l.hot.Epochs().At(b.BaseOffset())
		if has && ownEpoch == b.LeaderEpoch() {
			continues = true
			return nil
		}
		if !continues || ownEpoch > b.LeaderEpoch() {
			return errOtherHistory
		}
		if err := l.hot.Truncate(b.BaseOffset()); err != nil {
			return err
		}
		return l.hot.Replicate(b, l.store.now())
	})
	if end := l.Offsets().End; end > o.End {
		l.store.logger.Info("took lost records back from the tail packs", "partition", l.id, "from", o.End, "to", end)
	}
	if err != nil && !errors.Is(err, errOtherHistory) {
		return fmt.Errorf("taking the records of %s from the tail packs: %w", l.id, err)
	}
	return nil
}
