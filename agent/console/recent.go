package console

import (
	"context"
	"sync"
	"time"
)

// freshTime is how long gathered figures are shared, so that many viewers cost the fleet no more than one.
const freshTime = time.Second

// recent is a value that is loaded on demand, and let go freshTime later. Callers must not change it.
type recent[T any] struct {
	// load must bound its own time.
	load func(context.Context) (T, error)

	mu      sync.Mutex
	current func() (T, error)
}

func (r *recent[T]) get() (T, error) {
	r.mu.Lock()
	if r.current == nil {
		r.current = sync.OnceValues(func() (T, error) {
			defer func() { time.AfterFunc(freshTime, r.forget) }()
			return r.load(context.Background())
		})
	}
	current := r.current
	r.mu.Unlock()
	return current()
}

func (r *recent[T]) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = nil
}
