package replica

import (
	"slices"
	"time"
)

// Flusher has output that waits to be written.
type Flusher interface{ Flush() }

// Waiter is told what became of a write that waits for the high watermark.
type Waiter interface {
	// Done gets nil once the write is committed. It runs with no lock held and must not block.
	// What it returns, unless nil, is flushed after all the other waiters of the same burst have been told.
	Done(err error) Flusher
}

// Burst gathers the effects of all that one read brought, so that each peer and each client gets one write for it.
// The zero value is ready, and is ready again after Flush. It is for one goroutine.
type Burst struct {
	written  []*Partition
	flushers []Flusher
	outcomes []outcome
	scratch  message
	header   [4 + headerBytes]byte
}

type outcome struct {
	waiter Waiter
	err    error
}

// flushLater notes f once, as long as it is among the latest few: flushing twice costs only a lock.
func (b *Burst) flushLater(f Flusher) {
	const lookBack = 8
	if !slices.Contains(b.flushers[max(0, len(b.flushers)-lookBack):], f) {
		b.flushers = append(b.flushers, f)
	}
}

// Flush forwards what was written and answers what was committed. The caller holds no lock.
func (b *Burst) Flush(now time.Time) {
	for _, p := range b.written {
		p.forward(b, now)
	}
	for _, o := range b.outcomes {
		if f := o.waiter.Done(o.err); f != nil {
			b.flushLater(f)
		}
	}
	for _, f := range b.flushers {
		f.Flush()
	}
	b.written, b.outcomes, b.flushers = emptied(b.written), emptied(b.outcomes), emptied(b.flushers)
	b.scratch = message{}
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
