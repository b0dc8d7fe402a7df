package tier

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"firn/tier/hot"
)

const (
	firstRetryDelay = 250 * time.Millisecond
	maxRetryDelay   = 8 * time.Second
)

// A lane does one kind of background work for a few logs at a time. Its goroutines exist only while it has work.
type lane struct {
	store      *Store
	name       string
	maxWorkers int
	work       func(*Log) error
	complain   rate.Sometimes

	mu      sync.Mutex
	queue   []*Log
	busy    map[*Log]bool // queued or running; true if asked for again since it started
	retries map[*Log]retry
	workers int
}

type retry struct {
	at    time.Time
	delay time.Duration
}

func (s *Store) newLane(name string, maxWorkers int, work func(*Log) error) *lane {
	return &lane{
		store: s, name: name, maxWorkers: maxWorkers, work: work, complain: rate.Sometimes{Interval: 10 * time.Second},
		busy: map[*Log]bool{}, retries: map[*Log]retry{},
	}
}

// add has the work done for a log once more, unless its last attempt failed a moment ago.
func (n *lane) add(l *Log) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.store.now().Before(n.retries[l].at) {
		return
	}
	if _, busy := n.busy[l]; busy {
		n.busy[l] = true
		return
	}
	n.busy[l], n.queue = false, append(n.queue, l)
	if n.workers < n.maxWorkers && n.store.spawn(n.run) {
		n.workers++
	}
}

func (n *lane) run() {
	for l := n.next(); l != nil; l = n.next() {
		err := n.work(l)
		if errors.Is(err, context.Canceled) || errors.Is(err, hot.ErrClosed) {
			err = nil
		}
		n.finish(l, err)
	}
}

func (n *lane) next() *Log {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.queue) == 0 || n.store.ctx.Err() != nil {
		n.queue = nil
		n.workers--
		return nil
	}
	l := n.queue[0]
	n.busy[l], n.queue = false, n.queue[1:]
	return l
}

func (n *lane) finish(l *Log, err error) {
	if err != nil {
		n.store.metrics.failures.WithLabelValues(n.name).Inc()
		n.complain.Do(func() {
			n.store.logger.Warn("background work failed and will be tried again", "work", n.name, "partition", l.id, "error", err)
		})
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.busy[l] && err == nil {
		n.queue = append(n.queue, l)
	} else {
		delete(n.busy, l)
	}
	if err == nil {
		delete(n.retries, l)
		return
	}
	delay := min(max(2*n.retries[l].delay, firstRetryDelay), maxRetryDelay)
	n.retries[l] = retry{n.store.now().Add(delay), delay}
}

func (n *lane) forget(l *Log) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.retries, l)
}

// backlog counts the logs that are queued, running or waiting to be tried again.
func (n *lane) backlog() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	count := len(n.busy)
	for l := range n.retries {
		if _, busy := n.busy[l]; !busy {
			count++
		}
	}
	return count
}
