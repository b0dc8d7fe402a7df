// Package coordinatortest has an in-memory log whose leadership and commits a test controls.
package coordinatortest

import (
	"context"
	"slices"
	"sync"

	"firn/agent/coordinator"
	"firn/wire/batch"
)

// Log holds the partitions of one topic. Writes commit at once unless Hold was called.
type Log struct {
	mu       sync.Mutex
	batches  map[int32][]batch.Batch
	epochs   map[int32]int32
	leading  map[int32]bool
	watchers []func(index, leaderEpoch int32, leading bool)
	refusal  error
	holding  bool
	held     []coordinator.Write
}

// NewLog returns a log that leads the given number of empty partitions.
func NewLog(partitions int32) *Log {
	l := &Log{batches: map[int32][]batch.Batch{}, epochs: map[int32]int32{}, leading: map[int32]bool{}}
	for index := range partitions {
		l.leading[index] = true
	}
	return l
}

// WatchLeadership implements coordinator.Log.
func (l *Log) WatchLeadership(_ string, fn func(index, leaderEpoch int32, leading bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = append(l.watchers, fn)
	for index, leading := range l.leading {
		fn(index, l.epochs[index], leading)
	}
}

// Elect begins a new leader epoch, here or elsewhere.
func (l *Log) Elect(index int32, leading bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs[index]++
	l.leading[index] = leading
	for _, fn := range l.watchers {
		fn(index, l.epochs[index], leading)
	}
}

// Replay implements coordinator.Log.
func (l *Log) Replay(_ context.Context, _ string, index, _ int32, fn func(batch.Batch) error) error {
	for _, b := range l.Batches(index) {
		if err := fn(b); err != nil {
			return err
		}
	}
	return nil
}

// Batches returns what a partition has committed.
func (l *Log) Batches(index int32) []batch.Batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.batches[index])
}

// Write implements coordinator.Log.
func (l *Log) Write(w coordinator.Write) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.refusal != nil:
		return l.refusal
	case l.holding:
		l.held = append(l.held, w)
	default:
		l.batches[w.Index] = append(l.batches[w.Index], w.Batch)
		go w.Done(nil)
	}
	return nil
}

// Confirm implements coordinator.Log. This one always knows what it leads.
func (*Log) Confirm(context.Context, string, int32, error) error { return nil }

// Refuse makes every Write fail with err, until it is called with nil.
func (l *Log) Refuse(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusal = err
}

// Hold keeps later writes uncommitted until Settle.
func (l *Log) Hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holding = true
}

// Settle ends the held writes with outcome. They stay in the log if keep is set, whatever the outcome.
func (l *Log) Settle(outcome error, keep bool) {
	l.mu.Lock()
	held := l.held
	l.held, l.holding = nil, false
	for _, w := range held {
		if keep {
			l.batches[w.Index] = append(l.batches[w.Index], w.Batch)
		}
	}
	l.mu.Unlock()
	for _, w := range held {
		w.Done(outcome)
	}
}
