package wire

import (
	"errors"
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
type budget struct{ ordinary, huge lane }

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
	return l.take(c, cost)
}

// take waits for room, and then makes it the connection's reservation in place of any other.
func (l *lane) take(c *Conn, cost int64) error {
	cost = min(cost, l.capacityBytes)
	if !l.room.TryAcquire(cost) {
		c.flushSession()
		l.waiting.Add(1)
		defer l.waiting.Add(-1)
		if err := l.room.Acquire(c.ctx, cost); err != nil {
			return err
		}
	}
	c.reservation.release()
	c.reservation.hold(l, cost)
	return nil
}

var errNoRoom = errors.New("there is no room for them; send smaller requests, or raise queued.max.request.bytes")

// raise makes a reservation cover a cost that shows once the frame is read, in the lane that Produce requests seldom fill.
// A holder of that lane cannot wait for more of it, since two would wait for each other.
func (b *budget) raise(c *Conn, cost int64) error {
	r := &c.reservation
	cost = min(cost, b.huge.capacityBytes)
	switch held := r.lane.Load(); {
	case cost <= freeBytes || held != nil && cost <= r.bytes:
		return nil
	case held != &b.huge:
		return b.huge.take(c, cost)
	case !held.room.TryAcquire(cost - r.bytes):
		return errNoRoom
	}
	r.bytes = cost
	return nil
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
