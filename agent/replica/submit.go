package replica

import (
	"context"
	"sync"
	"time"

	"firn/internal/idle"
)

// submitTimeout bounds one event. A partition asks again if it still needs to.
const submitTimeout = 10 * time.Second

// requests carries partitions' requests to the controller. Those that arrive during one event share the next.
type requests struct {
	mu     sync.Mutex
	queued [requestKinds][]request
	wake   chan struct{}
}

func (q *requests) init(m *Manager) {
	q.wake = make(chan struct{}, 1)
	m.running.Go(func() {
		for {
			select {
			case <-m.ctx.Done():
				return
			case <-q.wake:
			}
			q.mu.Lock()
			queued := q.queued
			q.queued = [requestKinds][]request{}
			q.mu.Unlock()
			for _, sameKind := range queued {
				if len(sameKind) > 0 {
					m.submit(sameKind)
				}
			}
		}
	})
}

func (m *Manager) ask(_ *Partition, r request) {
	q := &m.requests
	q.mu.Lock()
	q.queued[r.kind] = append(q.queued[r.kind], r)
	q.mu.Unlock()
	idle.Wake(q.wake)
}

func (m *Manager) submit(sameKind []request) {
	ctx, cancel := context.WithTimeout(m.ctx, submitTimeout)
	defer cancel()
	result, failure := m.member.Submit(ctx, event(m.self, sameKind))
	var b Burst
	now := time.Now()
	for i, r := range sameKind {
		err := failure
		if err == nil {
			err = result.Err(i)
		}
		if err != nil {
			m.logger.Debug("the controller did not grant a request", "partition", name(r.partition.id), "error", err)
		}
		r.partition.answered(&b, r, err, now)
	}
	b.Flush(now)
}
