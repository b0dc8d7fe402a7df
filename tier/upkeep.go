package tier

import (
	"context"

	"firn/tier/compact"
	"firn/tier/hot"
)

func (t *term) policy(c *Config, o Offsets, segments []hot.Segment) compact.Policy {
	p := compact.Policy{
		Delete: c.Delete, Compact: c.Compact, RetentionMs: c.RetentionMs, RetentionBytes: c.RetentionBytes,
		DeleteRetentionMs: c.DeleteRetentionMs, MinCompactionLagMs: c.MinCompactionLagMs, MaxCompactionLagMs: max(0, c.MaxCompactionLagMs),
		MinCleanableRatio: c.MinCleanableRatio, Compress: c.CompressInBucket, Start: o.Start,
	}
	// A segment that the bucket has a part of is left out: counting low keeps retention from deleting early.
	view, _ := t.cold.View()
	for _, s := range segments {
		if s.Base >= view.End {
			p.HotBytes += s.SizeBytes
		}
	}
	return p
}

// scheduleUpkeep queues retention, compaction and sweeping if any is due, or the one read of the manifest that tells.
// Compacted logs have their own lane, so that a long compaction holds up no other topic's retention.
func (l *Log) scheduleUpkeep(t *term, o Offsets, segments []hot.Segment) {
	config := l.config.Load()
	if _, loaded := t.cold.View(); !loaded {
		if o.ManifestEnd > 0 {
			l.store.retaining.add(l)
		}
		return
	}
	if !l.store.compactor.Due(t.cold, t.epoch, t.policy(config, o, segments)) {
		return
	}
	if config.Compact {
		l.store.compacting.add(l)
	} else {
		l.store.retaining.add(l)
	}
}

// tend looks after the bucket's copy of a led log.
func (l *Log) tend() (err error) {
	t := l.term.Load()
	if t == nil || !t.tending.CompareAndSwap(false, true) {
		return nil
	}
	defer t.tending.Store(false)
	defer t.upkeepSeen.Store(false)
	defer func() { l.noteBucketDamage(err) }()
	_, wasLoaded := t.cold.View()
	if err := l.adoptManifest(t); err != nil || !wasLoaded {
		return err
	}
	current := func(config *Config) compact.Policy { return t.policy(config, l.Offsets(), l.hot.Segments(nil)) }
	err = l.store.compactor.Run(t.ctx, t.cold, t.epoch, current(l.config.Load()), func(ctx context.Context) (compact.Policy, error) {
		config, err := l.store.options.Authority.Confirm(ctx, l.id, t.epoch)
		return current(config.resolved()), err
	})
	view, _ := t.cold.View()
	l.advance(Tiers{Start: view.Start, CompactedEnd: view.CompactedEnd})
	return err
}

func (l *Log) adoptManifest(t *term) error {
	if err := l.uploadTurn.take(t.ctx); err != nil {
		return err
	}
	defer l.uploadTurn.give()
	_, err := l.agreedView(t.ctx, t)
	return err
}

// Sizes returns the bytes that the log has on the disk, and those in the bucket as far as a leader has read its manifest.
func (l *Log) Sizes() (diskBytes, bucketBytes int64) {
	if t := l.term.Load(); t != nil {
		view, _ := t.cold.View()
		bucketBytes = view.SizeBytes
	}
	return l.hot.SizeBytes(), bucketBytes
}

// SweepTopic deletes all objects of a deleted topic.
func (s *Store) SweepTopic(ctx context.Context, topicID [16]byte) error {
	return s.cold.SweepTopic(ctx, topicID)
}
