package tier

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/time/rate"

	"firn/tier/bucket"
	"firn/tier/cold"
	"firn/tier/hot"
)

const (
	packInterval = 5 * time.Second
	// A log with this much waiting is rolled and uploaded instead of packed, so that its bytes travel once.
	maxTailBytes = 16 << 20
	// A longer tail goes up from its file, which saves memory but costs system calls of its own.
	maxCopiedTailBytes = 64 << 10
	// A log may be evicted or removed while it is being packed; the round then starts again without it.
	packAttempts = 3
)

func (s *Store) packForever() {
	complain := rate.Sometimes{Interval: 10 * time.Second}
	ticker := time.NewTicker(packInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		err := s.Pack(s.ctx)
		if err == nil {
			err = s.trimPacks(s.ctx)
		}
		if err != nil && s.ctx.Err() == nil {
			s.metrics.failures.WithLabelValues("pack").Inc()
			complain.Do(func() { s.logger.Warn("cannot update the tail packs; trying again", "error", err) })
		}
	}
}

// Pack puts in the bucket the committed bytes of all led logs that it lacks. A log with many is hurried instead.
func (s *Store) Pack(ctx context.Context) (err error) {
	if err := s.packTurn.take(ctx); err != nil {
		return err
	}
	defer s.packTurn.give()
	for range packAttempts {
		err = s.packOnce(urgently(ctx))
		if !errors.Is(err, hot.ErrNotLocal) && !errors.Is(err, hot.ErrClosed) && !errors.Is(err, hot.ErrDamaged) {
			break
		}
	}
	return err
}

func (s *Store) packOnce(ctx context.Context) error {
	var tails []cold.Tail
	var packed []*Log
	for _, l := range s.logs() {
		if tail, ok := l.tail(); ok {
			tails, packed = append(tails, tail), append(packed, l)
		}
	}
	if err := s.cold.WritePacks(ctx, tails); err != nil {
		return err
	}
	for i, l := range packed {
		l.advance(Tiers{PackedEnd: tails[i].End})
	}
	return nil
}

func (l *Log) tail() (tail cold.Tail, ok bool) {
	if l.term.Load() == nil {
		return tail, false
	}
	o := l.Offsets()
	base := max(l.uploadBase(o), o.PackedEnd)
	if base >= o.Committed || l.hot.DamagedEnd() > base {
		return tail, false
	}
	sizeBytes, err := l.hot.BytesBetween(base, o.Committed)
	if err != nil || sizeBytes >= maxTailBytes {
		l.Hurry()
		return tail, false
	}
	tail = l.tailFrom(base, o)
	if sizeBytes > maxCopiedTailBytes {
		tail.Spans = func() ([]bucket.Part, func(), error) { return l.spans(base, o.Committed) }
	}
	return tail, true
}

func (l *Log) tailFrom(base int64, o Offsets) cold.Tail {
	return cold.Tail{ID: l.coldID(), Start: o.Start, Base: base, End: o.Committed, Scan: l.scanner(base, o.Committed)}
}

// trimPacks deletes the packs whose records are all in objects or of deleted topics.
func (s *Store) trimPacks(ctx context.Context) error {
	var local map[cold.ID]*Log
	return s.cold.TrimPacks(ctx, func(id cold.ID) int64 {
		if s.options.TopicDeleted != nil && s.options.TopicDeleted(id.TopicID) {
			return math.MaxInt64
		}
		if local == nil {
			local = map[cold.ID]*Log{}
			for _, l := range s.logs() {
				local[l.coldID()] = l
			}
		}
		if local[id] == nil {
			return -1
		}
		return local[id].Offsets().ManifestEnd
	})
}
