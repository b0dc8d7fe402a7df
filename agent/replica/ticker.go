package replica

import (
	"sync"
	"time"

	"firn/internal/idle"
)

const (
	// tickInterval paces retries, timeouts and the news of a high watermark that no write carries.
	tickInterval = 25 * time.Millisecond
	// With thousands of partitions waiting, a pause is this many times the last pass, up to maxTickInterval.
	tickRestFactor  = 5
	maxTickInterval = 250 * time.Millisecond
)

// ticker ticks the partitions that wait for something. With none, it sleeps.
type ticker struct {
	mu    sync.Mutex
	added []*Partition
	wake  chan struct{}
}

func (t *ticker) init(m *Manager) {
	t.wake = make(chan struct{}, 1)
	m.running.Go(func() { t.run(m.ctx.Done()) })
}

func (m *Manager) activate(p *Partition) {
	t := &m.ticker
	t.mu.Lock()
	t.added = append(t.added, p)
	t.mu.Unlock()
	idle.Wake(t.wake)
}

func (t *ticker) run(done <-chan struct{}) {
	var active []*Partition
	var b Burst
	for pause := tickInterval; ; {
		if len(active) == 0 {
			pause = tickInterval
			select {
			case <-t.wake:
			case <-done:
				return
			}
		}
		select {
		case <-time.After(pause):
		case <-done:
			return
		}
		t.mu.Lock()
		active, t.added = append(active, t.added...), emptied(t.added)
		t.mu.Unlock()

		now, busy := time.Now(), active[:0]
		for _, p := range active {
			if p.tick(&b, now) {
				busy = append(busy, p)
			}
		}
		clear(active[len(busy):])
		active = busy
		pause = min(max(tickRestFactor*time.Since(now), tickInterval), maxTickInterval)
		b.Flush(now)
	}
}
