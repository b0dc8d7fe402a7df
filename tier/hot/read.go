package hot

import (
	"math"
	"os"
	"sort"

	"firn/tier/producer"
	"firn/wire/batch"
)

// Query asks for whole batches, starting with the one that holds Offset and ending at or below Limit.
type Query struct {
	Offset, Limit int64
	MaxBytes      int
	AtLeastOne    bool
}

func (q Query) admits(from, to boundary, first bool) bool {
	return to.offset <= q.Limit && (to.position-from.position <= int64(q.MaxBytes) || (first && q.AtLeastOne))
}

// Span is a range of a file that never changes. Unless it is empty, the caller runs Release.
type Span struct {
	File      *os.File
	Position  int64
	SizeBytes int
	Next      int64 // the offset after the last batch
	Release   func()
}

func newSpan(q Query, file File, h *handle, from, to boundary) Span {
	if from == to {
		h.release()
		return Span{Next: q.Offset}
	}
	return Span{file.OS(), from.position, int(to.position - from.position), to.offset, h.release}
}

// Read returns batches of one segment, checked unless they were written or checked a moment ago.
// Near the end of the log it makes no system call.
func (l *Log) Read(q Query) (Span, error) {
	if span, done, err := l.readRecent(q); done {
		return span, l.noticed(q.Offset, err)
	}
	v, err := l.view(q.Offset)
	if err != nil {
		return Span{}, l.noticed(q.Offset, err)
	}
	var from, to boundary
	if q.Offset < v.trustedEnd {
		from, to, err = v.span(q)
	}
	if q.Offset >= v.trustedEnd || to.offset > v.trustedEnd || err != nil {
		if from, to, err = v.verifiedSpan(q); from != to {
			l.vouch(v.segment, stretch{from.offset, to.offset})
		}
	}
	if err != nil {
		v.release()
		return Span{}, l.noticed(q.Offset, err)
	}
	return newSpan(q, v.file, v.handle, from, to), nil
}

func (l *Log) readRecent(q Query) (span Span, done bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if q.Offset >= min(q.Limit, l.end) {
		return Span{Next: q.Offset}, true, nil
	}
	s, err := l.segmentAt(q.Offset)
	if err != nil {
		return span, true, err
	}
	from, to, ok := s.recentSpan(q)
	if !ok || (from != to && to.offset > l.trustedEnd(s, q.Offset)) {
		return span, false, nil
	}
	file, err := s.open()
	if err != nil {
		return span, true, err
	}
	return newSpan(q, file, s.file, from, to), true, nil
}

func (v *view) span(q Query) (from, to boundary, err error) {
	from, to, err = v.seek(q.Offset, math.MaxInt64)
	if err == nil && to.offset > q.Limit {
		err = v.scan(from, to, func(batch.Batch) error { return nil }) // or a damaged header would pass for no data
	}
	if err != nil || !q.admits(from, to, true) {
		return from, from, err
	}
	if maxPosition := from.position + min(int64(q.MaxBytes), v.SizeBytes); to.position < maxPosition {
		to, _, err = v.seek(q.Limit, maxPosition)
	}
	return from, to, err
}

// search returns the number of the first segment that ends above offset.
func (l *Log) search(offset int64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].End > offset })
}

func (l *Log) segmentAt(offset int64) (*segment, error) {
	if l.closed {
		return nil, ErrClosed
	}
	if offset < l.start || offset >= l.end {
		return nil, ErrNotLocal
	}
	s := l.segments[l.search(offset)]
	s.used = true
	return s, nil
}

// view opens the segment that holds offset, with its index.
func (l *Log) view(offset int64) (v *view, err error) {
	l.mu.Lock()
	s, err := l.segmentAt(offset)
	if err != nil {
		l.mu.Unlock()
		return nil, err
	}
	v = &view{summary: s.summary, handle: s.file, epochs: l.history.epochs, segment: s, trustedEnd: l.trustedEnd(s, offset)}
	loaded, intervalBytes := s.index != nil, l.config.IndexIntervalBytes
	if loaded {
		v.index = *s.index
	}
	v.file, err = s.open()
	l.mu.Unlock()
	if err != nil || loaded {
		return v, err
	}
	x := loadIndex(l.dir, v.summary)
	if x == nil {
		if x, err = v.rebuildIndex(intervalBytes); err != nil {
			v.release()
			return nil, err
		}
	}
	v.index = *x
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.index == nil {
		s.index = x
	}
	return v, nil
}

func (v *view) rebuildIndex(intervalBytes int64) (*index, error) {
	s := segment{summary: summary{Base: v.Base, MaxTimestampMs: noTimestamp}, index: &index{}}
	err := v.scan(boundary{v.Base, 0}, boundary{v.End, v.SizeBytes}, func(b batch.Batch) error {
		s.add(b, intervalBytes)
		return nil
	})
	s.indexTime()
	return s.index, err
}

// eachRange passes fn the part of each segment from the batch that holds offset up to limit.
func (l *Log) eachRange(offset, limit int64, fn func(v *view, from, to boundary) error) error {
	for offset < limit {
		v, err := l.view(offset)
		if err != nil {
			return l.noticed(offset, err)
		}
		from, to, err := v.span(Query{Offset: offset, Limit: limit, MaxBytes: math.MaxInt})
		if err == nil {
			err = fn(v, from, to)
		}
		v.release()
		if err != nil {
			return l.noticed(offset, err)
		}
		offset = v.End
	}
	return nil
}

// Scan passes fn each verified batch from the one that holds offset up to limit. A batch is valid during the call only.
func (l *Log) Scan(offset, limit int64, fn func(batch.Batch) error) error {
	return l.eachRange(offset, limit, func(v *view, from, to boundary) error { return v.scan(from, to, fn) })
}

// Spans returns, unverified, the bytes that Scan would read. The caller releases them, after an error too.
func (l *Log) Spans(offset, limit int64) (spans []Span, err error) {
	err = l.eachRange(offset, limit, func(v *view, from, to boundary) error {
		if from == to {
			return nil
		}
		file, err := v.handle.acquire()
		if err == nil {
			spans = append(spans, newSpan(Query{}, file, v.handle, from, to))
		}
		return err
	})
	return spans, err
}

// BytesBetween is the size of what Scan would read.
func (l *Log) BytesBetween(offset, limit int64) (sizeBytes int64, err error) {
	err = l.eachRange(offset, limit, func(_ *view, from, to boundary) error {
		sizeBytes += to.position - from.position
		return nil
	})
	return sizeBytes, err
}

// AbortedIn returns the transactions whose abort marker is on the disk and in [from, to).
func (l *Log) AbortedIn(from, to int64) (found []producer.Aborted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments[l.search(from):min(l.search(to)+1, len(l.segments))] {
		for _, txn := range s.aborted {
			if from <= txn.LastOffset && txn.LastOffset < to {
				found = append(found, txn)
			}
		}
	}
	return found
}

// Aborted returns the transactions that overlap [from, to) and whose abort marker is on the disk.
func (l *Log) Aborted(from, to int64) (found []producer.Aborted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments[l.search(from):] {
		first := sort.Search(len(s.aborted), func(i int) bool { return s.aborted[i].LastOffset >= from })
		for _, txn := range s.aborted[first:] {
			if txn.FirstOffset < to {
				found = append(found, txn)
			}
			if txn.StableOffset >= to {
				return found
			}
		}
	}
	return found
}
