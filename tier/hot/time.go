package hot

import (
	"errors"
	"math"

	"firn/wire/batch"
)

// Found is a record located by its timestamp.
type Found struct {
	Offset, TimestampMs int64
	LeaderEpoch         int32
}

// FindTime returns the first record in [from, limit) that is stamped timestampMs or later.
func (l *Log) FindTime(timestampMs, from, limit int64) (found Found, ok bool, err error) {
	err = l.eachSegment(from, limit, func(s Segment) error {
		if s.MaxTimestampMs < timestampMs {
			return nil
		}
		earlier, err := l.lastTime(s.Base, timestampMs, limit)
		if err != nil {
			return err
		}
		return l.Scan(max(from, earlier), min(s.End, limit), func(b batch.Batch) error {
			if b.MaxTimestamp() < timestampMs {
				return nil
			}
			return b.Records(func(r batch.Record) error {
				if r.Offset < from || r.Timestamp < timestampMs {
					return nil
				}
				found = Found{r.Offset, r.Timestamp, b.LeaderEpoch()}
				return errStop
			})
		})
	})
	if errors.Is(err, errStop) {
		return found, true, nil
	}
	return found, false, err
}

// MaxTimestamp returns the first record in [from, limit) that has the greatest timestamp.
func (l *Log) MaxTimestamp(from, limit int64) (Found, bool, error) {
	maxMs := int64(noTimestamp)
	err := l.eachSegment(from, limit, func(s Segment) error {
		if s.Base >= from && s.End <= limit || s.MaxTimestampMs <= maxMs {
			maxMs = max(maxMs, s.MaxTimestampMs)
			return nil
		}
		// Only what follows the last index entry can be later than it.
		peak, err := l.lastTime(s.Base, math.MaxInt64, limit)
		if err != nil {
			return err
		}
		return l.Scan(max(from, peak), min(s.End, limit), func(b batch.Batch) error {
			if b.BaseOffset() >= from {
				maxMs = max(maxMs, b.MaxTimestamp())
				return nil
			}
			return b.Records(func(r batch.Record) error {
				if r.Offset >= from {
					maxMs = max(maxMs, r.Timestamp)
				}
				return nil
			})
		})
	})
	if err != nil || maxMs == noTimestamp {
		return Found{}, false, err
	}
	return l.FindTime(maxMs, from, limit)
}

func (l *Log) lastTime(base, timestampMs, limit int64) (int64, error) {
	v, err := l.view(base)
	if err != nil {
		return 0, l.noticed(base, err)
	}
	defer v.release()
	return base + v.index.lastTime(timestampMs, limit-base), nil
}

func (l *Log) eachSegment(from, limit int64, fn func(Segment) error) error {
	segments := l.Segments(nil)
	if from < limit && (len(segments) == 0 || from < segments[0].Base) {
		return ErrNotLocal
	}
	for _, s := range segments {
		if s.End > from && s.Base < limit {
			if err := fn(s); err != nil {
				return err
			}
		}
	}
	return nil
}
