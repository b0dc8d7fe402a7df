package wire

import (
	"context"
	"sync"
	"sync/atomic"
)

// lane is a part of the budget, given out in the order of asking.
//
// A stalled sender shows itself only once it has room, so a crowd of them would hold up a plain queue for one round
// after another. When one is found, all who then wait are doubted. The doubted may fill only half of the lane, which
// leaves the rest to later requests. They go from both ends in turn, since a busy client got in line before most of a
// crowd, and a new one after it.
type lane struct {
	capacityBytes int64
	waiting       atomic.Int32

	mu                      sync.Mutex
	heldBytes, doubtedBytes int64
	queue, doubted          []*waiter
	newestNext              bool
}

// grant is room in a lane.
type grant struct {
	bytes   int64
	doubted bool
}

type waiter struct {
	grant
	// admitted is closed once the waiter has its grant.
	admitted chan struct{}
	gone     bool
}

// tryAcquire takes room if there is some and it is nobody else's turn.
func (l *lane) tryAcquire(bytes int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := l.next() == nil && l.heldBytes+bytes <= l.capacityBytes
	if free {
		l.heldBytes += bytes
	}
	return free
}

func (l *lane) acquire(ctx context.Context, bytes int64) (grant, error) {
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	w := &waiter{grant: grant{bytes: bytes}, admitted: make(chan struct{})}
	l.change(func() { l.queue = append(l.queue, w) })
	select {
	case <-w.admitted:
		return w.grant, nil
	case <-ctx.Done():
	}
	l.change(func() {
		select {
		case <-w.admitted:
			l.takeBack(w.grant)
		default:
			w.gone = true
		}
	})
	return grant{}, ctx.Err()
}

func (l *lane) release(g grant) { l.change(func() { l.takeBack(g) }) }

// doubtWaiters is for when a holder has stalled.
func (l *lane) doubtWaiters() {
	l.change(func() {
		for _, w := range l.queue {
			w.doubted = true
		}
		l.doubted, l.queue = append(l.doubted, l.queue...), nil
	})
}

// change runs fn under the lock, and then admits those whose turn it is.
func (l *lane) change(fn func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fn()
	for w := l.next(); w != nil && (w.gone || l.heldBytes+w.bytes <= l.capacityBytes); w = l.next() {
		switch {
		case !w.doubted:
			l.queue = l.queue[1:]
		case l.newestNext:
			l.doubted, l.newestNext = l.doubted[:len(l.doubted)-1], false
		default:
			l.doubted, l.newestNext = l.doubted[1:], true
		}
		if !w.gone {
			l.heldBytes += w.bytes
			l.doubtedBytes += w.doubtedBytes()
			close(w.admitted)
		}
	}
}

// next is the waiter whose turn it is, or nil.
func (l *lane) next() *waiter {
	if len(l.doubted) > 0 {
		w := l.doubted[0]
		if l.newestNext {
			w = l.doubted[len(l.doubted)-1]
		}
		if w.gone || l.doubtedBytes == 0 || l.doubtedBytes+w.bytes <= l.capacityBytes/2 {
			return w
		}
	}
	if len(l.queue) > 0 {
		return l.queue[0]
	}
	return nil
}

func (l *lane) takeBack(g grant) {
	l.heldBytes -= g.bytes
	l.doubtedBytes -= g.doubtedBytes()
}

func (g grant) doubtedBytes() int64 {
	if g.doubted {
		return g.bytes
	}
	return 0
}
