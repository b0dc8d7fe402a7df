package wire

import "sync/atomic"

const (
	// freeBytes of a request are outside the budget, so that heartbeats and commits never queue.
	freeBytes = 128 << 10
	// ordinaryBytes divides ordinary frames from huge ones. It is above what clients send by default.
	ordinaryBytes = 2 << 20
	// decodeFactor stands for the structures that a request other than a streamed one is decoded into.
	decodeFactor = 8
)

// budget bounds the memory of the requests being read and handled.
// Huge requests, and those crowded with entries, have lanes of their own, so that they cannot hold up the ordinary ones.
// A request that costs more than its whole lane runs alone in it.
type budget struct {
	totalBytes              int64
	ordinary, huge, crowded *lane
}

func newBudget(totalBytes int64) *budget {
	share := func(divisor int64) *lane { return &lane{capacityBytes: max(totalBytes/divisor, 1)} }
	return &budget{totalBytes: totalBytes, ordinary: share(2), huge: share(4), crowded: share(4)}
}

// reservation is a connection's share of the budget.
type reservation struct {
	lane    atomic.Pointer[lane]
	bytes   atomic.Int64
	doubted bool
	// count tells one reservation from the next.
	count atomic.Int64
	// agentsTurn is set once the request waits for nothing from its client.
	agentsTurn atomic.Bool
}

func (b *budget) reserve(c *Conn, frameBytes int, admission Admission) error {
	cost := int64(frameBytes)
	if !admission.Streamed {
		cost *= decodeFactor
	}
	if cost <= freeBytes {
		return nil
	}
	l := b.ordinary
	if cost > ordinaryBytes {
		l = b.huge
	}
	return l.take(c, cost)
}

// take waits for room, and then makes it the connection's reservation in place of any other.
func (l *lane) take(c *Conn, cost int64) (err error) {
	room := grant{bytes: min(cost, l.capacityBytes)}
	if !l.tryAcquire(room.bytes) {
		c.flushSession()
		if room, err = l.acquire(c.ctx, room.bytes); err != nil {
			return err
		}
	}
	c.reservation.release()
	c.reservation.hold(l, room)
	return nil
}

// raise makes a reservation cover the cost of a frame's entries. It waits with the frame's own cost held,
// which cannot deadlock, since nobody who holds this lane waits for another.
func (b *budget) raise(c *Conn, cost int64) error {
	if r := &c.reservation; cost <= freeBytes || r.lane.Load() != nil && cost <= r.bytes.Load() {
		return nil
	}
	return b.crowded.take(c, cost)
}

func (r *reservation) hold(l *lane, room grant) {
	r.doubted = room.doubted
	r.bytes.Store(room.bytes)
	r.count.Add(1)
	r.lane.Store(l)
}

func (r *reservation) release() {
	if l := r.lane.Load(); l != nil {
		r.lane.Store(nil)
		l.release(grant{r.bytes.Load(), r.doubted})
	}
}

// stalled warns the lane that those behind r may be stalled too.
func (r *reservation) stalled() {
	if l := r.lane.Load(); l != nil {
		l.doubtWaiters()
	}
}

// contended reports whether others are waiting for the memory that r holds.
func (r *reservation) contended() bool {
	l := r.lane.Load()
	return l != nil && l.waiting.Load() > 0
}
