package cold

import (
	"math"
	"time"
)

// readers remembers a partition's latest readers, each by its last read.
type readers struct {
	recent [8]reader
	oldest int
}

type reader struct {
	stride
	// streakBytes is what the reader has had in a row, and latelyBytes the same, fading with time.
	streakBytes, latelyBytes int64
}

// A stride is one read.
type stride struct {
	offset, next, sizeBytes int64
	at                      time.Time
	// passed are the blocks that it read to their ends.
	passed []cacheKey
}

// advance records a read. If that continues another, it returns the blocks that the other one passed, and how far ahead
// to fetch: twice what the reader has had within about the horizon, or else enough for one request.
func (rs *readers) advance(s stride, horizon time.Duration) (left []cacheKey, aheadBytes int64) {
	for i := range rs.recent {
		if r := &rs.recent[i]; r.next == s.offset && r.streakBytes > 0 {
			kept := math.Exp(-float64(max(0, s.at.Sub(r.at))) / float64(max(1, horizon)))
			left, *r = r.passed, reader{s, r.streakBytes + s.sizeBytes, int64(kept*float64(r.latelyBytes)) + s.sizeBytes}
			return left, min(2*r.streakBytes, max(2*r.latelyBytes, maxRequestBytes), maxAheadBytes)
		}
	}
	for i := range rs.recent {
		// A fetch that waits for its other partitions reads this one again.
		if r := &rs.recent[i]; r.offset == s.offset && r.streakBytes > 0 {
			r.stride = s
			return nil, 0
		}
	}
	rs.recent[rs.oldest] = reader{s, s.sizeBytes, s.sizeBytes}
	rs.oldest = (rs.oldest + 1) % len(rs.recent)
	return nil, 0
}

// followed reports whether some reader has yet to get to where this read began.
func (rs *readers) followed(s stride) bool {
	for _, r := range rs.recent {
		if r.offset < s.offset && s.at.Sub(r.at) < abandonedAfter {
			return true
		}
	}
	return false
}
