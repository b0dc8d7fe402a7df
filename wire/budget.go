package wire

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// freeBytes of a request are outside the budget, so that heartbeats and commits never queue.
	freeBytes = 128 << 10
	// ordinaryBytes divides the two lanes. It is above what clients send by default.
	ordinaryBytes = 2 << 20
	// decodeFactor stands for the structures that a request other than a streamed one is decoded into.
	decodeFactor = 8
)

// budget bounds the memory of the requests being read and handled.
// It has two lanes, so that a few huge requests cannot hold up the ordinary ones.
type budget struct {
	ordinary, huge lane
	decoding       sync.Mutex
}

type lane struct {
	room          *semaphore.Weighted
	capacityBytes int64
	waiting       atomic.Int32
}

func newBudget(totalBytes int64) *budget {
	half := max(totalBytes/2, 1)
	return &budget{
		ordinary: lane{room: semaphore.NewWeighted(half), capacityBytes: half},
		huge:     lane{room: semaphore.NewWeighted(half), capacityBytes: half},
	}
}

// reservation is a connection's share of the budget.
type reservation struct {
	lane  atomic.Pointer[lane]
	bytes int64
	// count tells one reservation from the next.
	count atomic.Int64
}

func (b *budget) reserve(c *Conn, frameBytes int, admission Admission) error {
	cost := int64(frameBytes)
	if !admission.Streamed {
		cost *= decodeFactor
	}
	if cost <= freeBytes {
		return nil
	}
	l := &b.ordinary
	if cost > ordinaryBytes {
		l = &b.huge
	}
	cost = min(cost, l.capacityBytes)
	if !l.room.TryAcquire(cost) {
		c.flushSession()
		l.waiting.Add(1)
		defer l.waiting.Add(-1)
		if err := l.room.Acquire(c.ctx, cost); err != nil {
			return err
		}
	}
	c.reservation.hold(l, cost)
	return nil
}

// raise makes a reservation cover a cost that decoding has revealed. It does not wait, since that memory is in use
// already, and so it turns to the lane that Produce requests seldom fill.
func (b *budget) raise(r *reservation, cost int64) bool {
	if cost <= freeBytes || r.lane.Load() != nil && cost <= r.bytes {
		return true
	}
	r.release()
	cost = min(cost, b.huge.capacityBytes)
	if !b.huge.room.TryAcquire(cost) {
		return false
	}
	r.hold(&b.huge, cost)
	return true
}

func (r *reservation) hold(l *lane, bytes int64) {
	r.bytes = bytes
	r.count.Add(1)
	r.lane.Store(l)
}

func (r *reservation) release() {
	if l := r.lane.Load(); l != nil {
		r.lane.Store(nil)
		l.room.Release(r.bytes)
	}
}

// contended reports whether others are waiting for the memory that r holds.
func (r *reservation) contended() bool {
	l := r.lane.Load()
	return l != nil && l.waiting.Load() > 0
}
