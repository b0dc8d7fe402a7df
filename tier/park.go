package tier

import (
	"context"
	"errors"
	"fmt"

	"firn/tier/bucket"
	"firn/tier/cold"
	"firn/wire/batch"
)

// maxParkedTailBytes is about where moving a tail's bytes takes longer than the three requests of an upload.
const maxParkedTailBytes = 1 << 20

// AcceptParkedLoss ends the message about a log that the bucket no longer holds up to where it was parked.
const AcceptParkedLoss = "accept the loss of those records alone: stop every agent, then run `firn cluster recover`"

// ParkedTail says where a pack holds a log from its manifest's end.
type ParkedTail = cold.ParkedTail

// FitsPack reports, without I/O, whether what the manifest lacks is better parked in a pack than flushed.
func (l *Log) FitsPack() bool {
	manifestEnd := l.Offsets().ManifestEnd
	var sizeBytes int64
	for _, s := range l.hot.Segments(nil) {
		if s.End > manifestEnd {
			sizeBytes += s.SizeBytes
		}
	}
	return sizeBytes <= maxParkedTailBytes && l.hot.DamagedEnd() <= manifestEnd
}

// Park puts in packs all that the logs have committed past their manifests. A log with none gets the zero ParkedTail.
func (s *Store) Park(ctx context.Context, logs []*Log) ([]ParkedTail, error) {
	var tails []cold.Tail
	var positions []int
	for i, l := range logs {
		if o := l.Offsets(); o.ManifestEnd < o.Committed {
			tails, positions = append(tails, l.tailFrom(o.ManifestEnd, o)), append(positions, i)
		}
	}
	stored, err := s.cold.ParkTails(ctx, tails)
	parked := make([]ParkedTail, len(logs))
	for i, tail := range stored {
		parked[positions[i]] = tail
	}
	return parked, err
}

// Unpark follows Restore, and brings the log from the manifest's end to that of a parked tail.
func (l *Log) Unpark(ctx context.Context, tail ParkedTail) error {
	manifestEnd := l.Offsets().ManifestEnd
	if manifestEnd >= tail.End {
		return nil
	}
	batches, err := l.store.cold.ReadParked(ctx, l.coldID(), tail)
	if errors.Is(err, cold.ErrCorrupt) || errors.Is(err, bucket.ErrNotFound) {
		err = fmt.Errorf("%w; bring back that object, or %s", err, AcceptParkedLoss)
	} else if err == nil {
		err = l.takeTail(manifestEnd, batches)
	}
	if err != nil {
		return fmt.Errorf("restoring the parked records of %s: %w", l.id, err)
	}
	l.hot.Commit(tail.End)
	l.hot.Advance(Tiers{PackedEnd: tail.End})
	// The roll has the records uploaded, and so lets the pack go, even if no life of the cluster lasts a roll period.
	l.hot.Roll()
	return nil
}

// takeTail replaces what follows from by the batches, unless the log has them already.
func (l *Log) takeTail(from int64, batches []byte) error {
	var last batch.Batch
	for b := range batch.All(batches) {
		if last = b; b.LastOffset() < from {
			batches = batches[len(b):]
		}
	}
	if last != nil && last.LastOffset() < l.Offsets().End && l.hot.Epochs().At(last.LastOffset()) == last.LeaderEpoch() {
		return nil
	}
	if err := l.Truncate(from); err != nil {
		return err
	}
	return l.Replicate(batches, l.store.now())
}

// Abandon is Close for logs that nobody will read again, and so syncs nothing.
func (s *Store) Abandon() {
	s.stopWork()
	for _, l := range s.logs() {
		l.hot.Abandon()
	}
}
