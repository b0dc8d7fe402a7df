package tier

import (
	"context"
	"fmt"

	"firn/tier/cold"
	"firn/tier/hot"
	"firn/wire/batch"
)

// Fence keeps leaders of lower epochs from adding to the bucket. Call it before Restore when one may
// still be running with records that this log lacks.
func (l *Log) Fence(ctx context.Context, leaderEpoch int32) error {
	remote := l.newCold()
	if err := remote.Load(ctx); err != nil {
		return err
	}
	return remote.Claim(ctx, leaderEpoch)
}

// Restore makes the log continue from the bucket's end if the bucket has more than it, or other records.
func (l *Log) Restore(ctx context.Context) error {
	remote := l.newCold()
	if err := l.restore(ctx, remote); err != nil {
		return fmt.Errorf("restoring %s from the bucket: %w", l.id, err)
	}
	l.restored.Store(remote)
	return nil
}

func (l *Log) restore(ctx context.Context, remote *cold.Partition) error {
	if err := remote.Load(ctx); err != nil {
		return err
	}
	end := remote.Manifest().End
	if !l.agrees(remote.Manifest()) {
		history, stateEnd, err := remote.State(ctx)
		if end = stateEnd; err != nil {
			return err
		}
		start := l.Offsets().Start
		if err := l.Reset(Seed{Offset: end, State: history}); err != nil {
			return err
		}
		l.SetStart(start)
	}
	view, _ := remote.View()
	l.hot.Commit(end)
	l.hot.Advance(Tiers{Start: view.Start, ManifestEnd: end, CompactedEnd: view.CompactedEnd})
	if err := l.hot.Checkpoint(); err != nil || l.Complete() {
		return err
	}
	return l.mirror(ctx)
}

// AdvanceState returns a state of the kind that segment objects carry, as it is after the batches that scan emits.
// No bytes stand for the state of a new partition.
func AdvanceState(state []byte, scan cold.Scan) ([]byte, error) {
	return hot.AdvanceHistory(state, scan)
}

// Complete reports whether the replica may join the ISR. A pinned log must hold all of its records on the disk.
func (l *Log) Complete() bool { return !l.config.Load().Pinned || l.holdsAll(l.Offsets()) }

func (l *Log) holdsAll(o Offsets) bool { return l.soundStart(o) <= max(o.Start, l.hot.Prefix().End) }

// soundStart is the local start, or the end of a damaged segment that the bucket can replace.
func (l *Log) soundStart(o Offsets) int64 {
	if damagedEnd := l.hot.DamagedEnd(); damagedEnd <= o.ManifestEnd {
		return max(o.LocalStart, damagedEnd)
	}
	return o.LocalStart
}

func (l *Log) mirrorIsStale(o Offsets) bool {
	return !l.holdsAll(o) || l.hot.Prefix().CompactedEnd < o.CompactedEnd
}

// mirror downloads all that the bucket holds of a pinned log, which then replaces the segments below it.
func (l *Log) mirror(ctx context.Context) error {
	if err := l.mirrorTurn.take(ctx); err != nil {
		return err
	}
	defer l.mirrorTurn.give()
	o := l.Offsets()
	if !l.mirrorIsStale(o) {
		return nil
	}
	remote := l.newCold()
	if err := remote.Load(ctx); err != nil {
		return err
	}
	view, _ := remote.View()
	if view.End < l.soundStart(o) || view.CompactedEnd < o.CompactedEnd {
		return fmt.Errorf("the bucket's manifest of %s is older than the one its leader has seen", l.id)
	}
	if err := l.store.admitPinned(view.LogBytes, mirrorEighths); err != nil {
		return err
	}
	err := l.hot.StorePrefix(view.End, view.CompactedEnd, func(emit func(batch.Batch) error) error {
		_, err := remote.Scan(ctx, view.Start, view.End, emit)
		return err
	})
	if err != nil {
		l.store.noteFullDisk(err)
		return err
	}
	l.store.options.Authority.TiersChanged(l.id)
	l.store.tidying.add(l)
	return nil
}
