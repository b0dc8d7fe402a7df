package tier

import (
	"context"
	"errors"

	"firn/tier/cold"
)

// FindTime returns the first record below limit that is stamped timestampMs or later.
func (l *Log) FindTime(ctx context.Context, timestampMs, limit int64) (Found, bool, error) {
	return l.searchTiers(ctx, limit, timeSearch{
		cold: func(ctx context.Context, p *cold.Partition, from, to int64) (cold.Found, bool, error) {
			return p.FindTime(ctx, timestampMs, from, to)
		},
		hot:       func(from, to int64) (Found, bool, error) { return l.hot.FindTime(timestampMs, from, to) },
		firstWins: true,
	})
}

// MaxTimestamp returns the first record below limit that has the greatest timestamp.
func (l *Log) MaxTimestamp(ctx context.Context, limit int64) (Found, bool, error) {
	return l.searchTiers(ctx, limit, timeSearch{
		cold: func(ctx context.Context, p *cold.Partition, from, to int64) (cold.Found, bool, error) {
			return p.MaxTimestamp(ctx, from, to)
		},
		hot: l.hot.MaxTimestamp,
	})
}

// A timeSearch asks one question of both tiers. Unless the first answer wins, the later timestamp does.
type timeSearch struct {
	cold      func(ctx context.Context, p *cold.Partition, from, to int64) (cold.Found, bool, error)
	hot       func(from, to int64) (Found, bool, error)
	firstWins bool
}

func (l *Log) searchTiers(ctx context.Context, limit int64, search timeSearch) (found Found, ok bool, err error) {
	for range readAttempts {
		if found, ok, err = l.searchOnce(ctx, limit, search); !errors.Is(err, ErrNotLocal) {
			break
		}
	}
	return found, ok, l.store.storageError(err)
}

func (l *Log) searchOnce(ctx context.Context, limit int64, search timeSearch) (old Found, oldOK bool, err error) {
	o := l.Offsets()
	limit = min(limit, o.End)
	border := max(o.Start, l.hotStart(o))
	if o.Start < min(border, limit) {
		t := l.term.Load()
		if t == nil {
			return old, false, l.notLeader()
		}
		view, err := t.view(ctx)
		var found cold.Found
		if err == nil {
			found, oldOK, err = search.cold(ctx, t.cold, max(o.Start, view.Start), min(border, limit))
		}
		if old = Found(found); err != nil || (oldOK && search.firstWins) {
			return old, oldOK, l.bucketError(t, o.Start, err)
		}
	}
	recent, ok, err := search.hot(border, limit)
	if oldOK && (!ok || recent.TimestampMs <= old.TimestampMs) {
		return old, true, err
	}
	return recent, ok, err
}
