package tier

import (
	"context"
	"errors"
	"iter"
	"time"

	"firn/tier/cold"
	"firn/tier/hot"
	"firn/tier/producer"
	"firn/wire/batch"
)

const (
	mendWorkers = 2
	mendTimeout = time.Minute
	// copyBytes is about how much of a damaged segment one request replaces.
	copyBytes = 1 << 20
	// Damage that the disk cannot make good has the bucket's objects read through no more often than this.
	fruitlessPause = time.Hour
)

var errEnough = errors.New("enough")

// Damage is damage in local bytes that the bucket's objects do not have and that an attempt at repair has left, or nil.
// A replica that has it must not lead while another can, and is repaired by Reset.
func (l *Log) Damage() error {
	if !l.mendFailed.Load() {
		return nil
	}
	return l.unsavedDamage()
}

func (l *Log) unsavedDamage() error {
	err := l.hot.Damage()
	if err != nil && l.hot.DamagedEnd() <= l.uploadBase(l.Offsets()) {
		return nil
	}
	return err
}

// mendDisk repairs damaged segments in place, from other replicas or else from tail packs.
// One that an object holds needs no repair: it is evicted.
func (l *Log) mendDisk() error {
	damage := l.unsavedDamage()
	if damage == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(l.ctx, mendTimeout)
	defer cancel()
	began := time.Now()
	err := l.hot.Mend(l.uploadBase(l.Offsets()), func(offset int64) iter.Seq[[]byte] {
		return func(yield func([]byte) bool) {
			for batches := range l.store.options.ReplicaCopies(ctx, l.id, offset) {
				if !yield(batches) {
					return
				}
			}
			// After a first failure any list of the packs that is still in memory will do.
			if l.mendFailed.Load() {
				began = time.Time{}
			}
			yield(l.packedCopy(ctx, offset, began))
		}
	})
	if l.mendFailed.Store(err != nil); err == nil {
		l.store.metrics.repairs.WithLabelValues("segment").Inc()
		l.store.metrics.diskErrors.Inc() // the disk is still worth an alert
		l.store.logger.Warn("repaired a damaged segment; check this agent's disk", "partition", l.id, "damage", damage)
		l.store.options.Authority.TiersChanged(l.id)
	}
	return err
}

// packedCopy returns what the packs hold from an offset on, which may be nothing.
func (l *Log) packedCopy(ctx context.Context, offset int64, since time.Time) (batches []byte) {
	packs, err := l.store.readPacks(ctx, since)
	if err == nil {
		_, err = packs.Scan(ctx, l.coldID(), offset, l.hot.Epochs().At(offset), func(b batch.Batch) error {
			if batches = append(batches, b...); len(batches) >= copyBytes {
				return errEnough
			}
			return nil
		})
	}
	if err != nil && !errors.Is(err, errEnough) {
		l.store.logger.Debug("cannot read the tail packs", "partition", l.id, "error", err)
	}
	return batches
}

// Copy returns local batches from an offset on, for a replica whose own are damaged.
func (l *Log) Copy(offset int64) ([]byte, error) {
	span, err := l.hot.Read(hot.Query{Offset: offset, Limit: l.Offsets().End, MaxBytes: copyBytes, AtLeastOne: true})
	if err != nil || span.SizeBytes == 0 {
		return nil, err
	}
	defer span.Release()
	batches := make([]byte, span.SizeBytes)
	_, err = span.File.ReadAt(batches, span.Position)
	return batches, err
}

// noteBucketDamage has the bucket's copy repaired if err says that it is damaged.
func (l *Log) noteBucketDamage(err error) {
	if cold.IsDamage(err) {
		l.store.mendingBucket.add(l)
	}
}

func (l *Log) mendBucketAtLeisure() error {
	t := l.term.Load()
	if t == nil {
		return nil
	}
	mended, err := l.mendManifest(t.ctx, t)
	if err != nil || mended > 0 || !t.objectsRead.elapsed(l.store.now(), fruitlessPause) {
		return err
	}
	if mended, err = l.mendObjects(t.ctx, t); mended > 0 || err != nil {
		t.objectsRead = period{}
	}
	return err
}

// MendBucket replaces a damaged manifest from memory and damaged objects from the disk, and returns how many it did.
func (l *Log) MendBucket(ctx context.Context) (int, error) {
	t, ctx, stop, err := l.leading(urgently(ctx))
	if err != nil {
		return 0, err
	}
	defer stop()
	manifests, err := l.mendManifest(ctx, t)
	if err != nil {
		return 0, err
	}
	objects, err := l.mendObjects(ctx, t)
	return manifests + objects, err
}

func (l *Log) mendManifest(ctx context.Context, t *term) (int, error) {
	mended, err := t.cold.MendManifest(ctx, t.epoch, func() error {
		_, err := l.store.options.Authority.Confirm(ctx, l.id, t.epoch)
		return err
	})
	if !mended {
		return 0, err
	}
	l.store.metrics.repairs.WithLabelValues("manifest").Inc()
	l.store.logger.Warn("wrote a damaged or missing manifest again", "partition", l.id)
	return 1, nil
}

func (l *Log) mendObjects(ctx context.Context, t *term) (int, error) {
	if err := l.adoptManifest(t); err != nil {
		return 0, err
	}
	from := l.Offsets().LocalStart
	if l.hot.Prefix().End >= from {
		from = 0
	}
	mended, err := t.cold.MendObjects(ctx, t.epoch, from, l.copyOfObject)
	if mended > 0 {
		l.store.metrics.repairs.WithLabelValues("object").Add(float64(mended))
		l.store.logger.Warn("uploaded damaged or missing objects again", "partition", l.id, "objects", mended)
	}
	return mended, err
}

func (l *Log) copyOfObject(base, end int64) (held cold.Copy, err error) {
	localStart := l.Offsets().LocalStart
	if end >= localStart { // as the last object's does, which alone must have a state
		point, err := l.hot.HistoryAt(end)
		if err != nil {
			return held, err
		}
		held.State = point.History
	}
	if base >= localStart {
		held.Scan, held.Aborted = l.scanner(base, end), l.hot.AbortedIn(base, end)
		return held, nil
	}
	// The prefix and the segments after it are a whole log, and so tell which transactions were aborted.
	replay := func(fn func(batch.Batch) error) error {
		prefixEnd, err := l.hot.ScanPrefix(fn)
		if err != nil {
			return err
		}
		return l.hot.Scan(prefixEnd, end, fn)
	}
	within := func(b batch.Batch) bool { return base <= b.BaseOffset() && b.BaseOffset() < end }
	held.Scan = func(emit func(batch.Batch) error) error {
		return replay(func(b batch.Batch) error {
			if !within(b) {
				return nil
			}
			return emit(b)
		})
	}
	producers := producer.New()
	err = replay(func(b batch.Batch) error {
		if txn, aborted := producers.Apply(b); aborted && within(b) {
			held.Aborted = append(held.Aborted, txn)
		}
		producers.FirstUnstable(b.LastOffset() + 1)
		return nil
	})
	return held, err
}
