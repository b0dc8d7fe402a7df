package hot

import (
	"errors"
	"math"

	"firn/wire/batch"
)

// A stretch is the offsets from one batch boundary up to another.
type stretch struct{ from, to int64 }

// Age ends the trust in what was written before its last call. Until then those bytes have not left the page cache,
// and readers that keep up with the writer get them unchecked.
func (l *Log) Age() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fresh, l.nextFresh = l.nextFresh, l.end
}

// trustedEnd is how far a read from offset may go without checking its bytes.
func (l *Log) trustedEnd(s *segment, offset int64) int64 {
	if s.verified.from <= offset {
		offset = max(offset, s.verified.to)
	}
	if offset >= l.fresh {
		return math.MaxInt64
	}
	return offset
}

// vouch spares other readers the check of a stretch, until memory is next trimmed.
func (l *Log) vouch(s *segment, checked stretch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.verified.from <= checked.from && checked.from <= s.verified.to {
		checked = stretch{s.verified.from, max(s.verified.to, checked.to)}
	}
	s.verified = checked
}

// verifiedSpan is span for bytes that may have been through the disk. It ends before a bad batch,
// and fails only if that is the first.
func (v *view) verifiedSpan(q Query) (from, to boundary, err error) {
	from, first, err := v.seek(q.Offset, math.MaxInt64)
	if err != nil || (first.offset <= q.Limit && !q.admits(from, first, true)) {
		return from, from, err
	}
	to = from
	end := max(first.position, from.position+min(int64(q.MaxBytes), v.SizeBytes-from.position))
	err = v.scan(from, boundary{position: end}, func(b batch.Batch) error {
		next := to.after(b)
		if !q.admits(from, next, to == from) {
			return errStop
		}
		to = next
		return nil
	})
	if to != from || errors.Is(err, errStop) {
		err = nil
	}
	return from, to, err
}

// noticed remembers damage in the segment that holds offset.
func (l *Log) noticed(offset int64, err error) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := l.search(offset); i < len(l.segments) && offset >= l.start {
		s := l.segments[i]
		l.damage, l.damagedEnd, s.damaged = err, max(l.damagedEnd, s.End), true
		l.fresh, l.nextFresh, s.verified = l.end, l.end, stretch{}
		if s == l.active {
			l.roll() // new records go to a segment that can be uploaded
		}
	}
	return err
}

// Damage is the last damage found in a segment that is still on the disk, or nil.
func (l *Log) Damage() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.damagedEnd <= l.start {
		return nil
	}
	return l.damage
}

// DamagedEnd is the end of the last segment in which damage was found.
func (l *Log) DamagedEnd() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.damagedEnd
}
