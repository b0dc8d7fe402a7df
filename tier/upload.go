package tier

import (
	"context"
	"errors"
	"fmt"

	"firn/tier/bucket"
	"firn/tier/cold"
	"firn/tier/hot"
	"firn/wire/batch"
)

const (
	// An uploader with more rolled segments waiting than this is behind: it stops compressing and pacing,
	// and puts several segments in one object.
	behindSegments = 2
	// retentionSteps is how many objects at least make up retention.bytes, which is enforced by whole objects.
	retentionSteps = 16
)

// uploadRolled uploads one object and goes to the back of the queue, so that a busy log starves no other.
func (l *Log) uploadRolled() (err error) {
	t := l.term.Load()
	if t == nil {
		return nil
	}
	o := l.Offsets()
	end, waiting := l.nextUploadEnd(o, l.hot.Segments(nil))
	switch {
	case waiting > 0:
		err = l.upload(t.ctx, t, end, waiting > behindSegments || l.store.pressed())
	case !l.hurried.Swap(false):
		return nil
	case o.Committed == t.hurriedAt && l.uploadBase(o) < o.Committed:
		// The watermark stands inside a segment, and full followers cannot move it until they may evict.
		err = l.upload(t.ctx, t, o.Committed, true)
	default:
		t.hurriedAt = o.Committed
		l.hot.Roll()
	}
	l.store.uploading.add(l)
	return err
}

// uploadBase is where the next object starts: at the manifest's end, unless an operator has deleted
// the records of a damaged segment, which is the way past one that has no good copy.
func (l *Log) uploadBase(o Offsets) int64 {
	if damagedEnd := l.hot.DamagedEnd(); damagedEnd <= o.Start {
		return max(o.ManifestEnd, damagedEnd)
	}
	return o.ManifestEnd
}

// uploadable returns the rolled and committed segments that the bucket lacks.
func (l *Log) uploadable(o Offsets, segments []hot.Segment) []hot.Segment {
	for len(segments) > 0 && (segments[len(segments)-1].Active || segments[len(segments)-1].End > o.Committed) {
		segments = segments[:len(segments)-1]
	}
	for base := l.uploadBase(o); len(segments) > 0 && segments[0].End <= base; {
		segments = segments[1:]
	}
	return segments
}

// nextUploadEnd returns where the next object ends, and how many rolled segments wait.
func (l *Log) nextUploadEnd(o Offsets, segments []hot.Segment) (end int64, waiting int) {
	ready := l.uploadable(o, segments)
	config := l.config.Load()
	var roomBytes int64
	if len(ready) > behindSegments {
		if roomBytes = maxSegmentBytes; config.RetentionBytes >= 0 {
			roomBytes = min(roomBytes, config.RetentionBytes/retentionSteps)
		}
		roomBytes = min(roomBytes, config.SegmentBytes*retentionSteps)
	}
	for i, s := range ready {
		if roomBytes -= s.SizeBytes; i > 0 && (roomBytes < 0 || outlived(ready[0].FirstWriteMs, config.SegmentMs, s.LastWriteMs)) {
			break
		}
		end = s.End
	}
	return end, len(ready)
}

// Flush returns once the manifest reaches the high watermark.
func (l *Log) Flush(ctx context.Context) error {
	t, ctx, stop, err := l.leading(ctx)
	if err != nil {
		return err
	}
	defer stop()
	committed := l.Offsets().Committed
	l.hot.Roll()
	for o := l.Offsets(); l.uploadBase(o) < committed; o = l.Offsets() {
		end, waiting := l.nextUploadEnd(o, l.hot.Segments(nil))
		if waiting == 0 {
			end = committed
		}
		if err := l.upload(ctx, t, end, true); err != nil {
			return fmt.Errorf("uploading %s: %w", l.id, err)
		}
	}
	return nil
}

// upload extends the manifest to end with one object.
func (l *Log) upload(ctx context.Context, t *term, end int64, urgent bool) (err error) {
	defer func() { l.noteBucketDamage(err) }()
	if urgent {
		ctx = urgently(ctx)
	}
	if err := l.uploadTurn.take(ctx); err != nil {
		return err
	}
	defer l.uploadTurn.give()
	view, err := l.agreedView(ctx, t)
	if err != nil || view.End >= end {
		return err
	}
	sizeBytes, err := l.appendObject(ctx, t, l.uploadBase(l.Offsets()), end, urgent)
	if errors.Is(err, cold.ErrMoved) {
		return nil // an earlier attempt or leader got there; the caller looks again
	}
	if err != nil {
		return err
	}
	t.agreedEnd = end
	l.store.metrics.uploadedBytes.Add(float64(sizeBytes))
	l.advance(Tiers{ManifestEnd: end})
	l.store.tidying.add(l)
	return nil
}

func (l *Log) appendObject(ctx context.Context, t *term, base, end int64, urgent bool) (sizeBytes int64, err error) {
	point, err := l.hot.HistoryAt(end)
	if err != nil {
		return 0, err
	}
	if point.Offset != end {
		return 0, fmt.Errorf("no batch of %s ends at offset %d", l.id, end)
	}
	config := l.config.Load()
	object := cold.Segment{
		Start: min(l.Offsets().Start, end), Base: base, End: end, OpenOffset: point.OldestOpen,
		Scan: l.scanner(base, end), Aborted: l.hot.AbortedIn(base, end), State: point.History,
		Compress: config.CompressInBucket && !urgent, ListKeys: config.Compact && !urgent,
	}
	spans, release, err := l.spans(base, end)
	defer release()
	if err != nil {
		return 0, err
	}
	object.Spans = spans
	return bucket.Body{Parts: spans}.SizeBytes(), t.cold.Append(ctx, t.epoch, object)
}

// spans opens the files that hold a range of offsets. The caller runs release, after an error too.
func (l *Log) spans(base, end int64) (parts []bucket.Part, release func(), err error) {
	spans, err := l.hot.Spans(base, end)
	for _, span := range spans {
		parts = append(parts, bucket.Part{File: span.File, Offset: span.Position, Length: int64(span.SizeBytes)})
	}
	return parts, func() {
		for _, span := range spans {
			span.Release()
		}
	}, err
}

func (l *Log) scanner(base, end int64) cold.Scan {
	return func(emit func(batch.Batch) error) error { return l.hot.Scan(base, end, emit) }
}

// view returns the manifest, which it reads the first time in a term.
func (t *term) view(ctx context.Context) (cold.View, error) {
	if view, loaded := t.cold.View(); loaded {
		return view, nil
	}
	err := t.cold.Load(ctx)
	view, _ := t.cold.View()
	return view, err
}

// agreedView returns the manifest once it is known to hold a prefix of this very log, so that what it
// holds may leave the disk. The caller has the upload turn.
func (l *Log) agreedView(ctx context.Context, t *term) (cold.View, error) {
	view, err := t.view(ctx)
	if err != nil {
		return view, err
	}
	if view.End != t.agreedEnd {
		m := t.cold.Manifest()
		if !l.agrees(m) {
			return view, fmt.Errorf("the bucket holds records of %s below offset %d that this leader does not have; restart this agent or elect another leader", l.id, m.End)
		}
		t.agreedEnd, view.End = m.End, m.End
	}
	if o := l.Offsets(); view.End < o.ManifestEnd {
		return view, fmt.Errorf("the bucket holds %s up to offset %d, but held it up to %d before; bring back its manifest", l.id, view.End, o.ManifestEnd)
	}
	l.advance(Tiers{Start: view.Start, ManifestEnd: view.End, CompactedEnd: view.CompactedEnd})
	return view, nil
}

// agrees reports whether the log reaches a manifest's end and has the same records below it.
// One leader epoch has one writer, so the same epoch at the same offset means the same records.
func (l *Log) agrees(m *cold.Manifest) bool {
	return m.End == 0 || (m.End <= l.Offsets().End && m.BatchEpoch == l.hot.Epochs().At(m.End-1))
}
