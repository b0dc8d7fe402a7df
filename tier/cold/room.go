package cold

import (
	"time"

	"firn/internal/idle"
)

const (
	// A block that nobody has looked at for abandonedAfter no longer keeps others out of the cache.
	abandonedAfter = 5 * time.Second
	roomRetry      = 50 * time.Millisecond
)

// waitingRoom holds the readers whose loads would push out blocks that have yet to be read. Without it, a consumer
// of more partitions than the cache has blocks would load most of them again for every fetch.
type waitingRoom struct {
	wakes map[chan<- struct{}]struct{}
	swept time.Time
}

// defers reports whether a reader that cannot wait must ask again, and then sees to its wake-up. It needs c.mu.
func (c *cache) defers(w waiter) bool {
	if c.forgetAbandoned(); w.ctx != nil || c.unreadBytes <= c.capacityBytes/4*3 {
		return false
	}
	if w.wake != nil {
		if c.room.wakes == nil {
			c.room.wakes = map[chan<- struct{}]struct{}{}
			time.AfterFunc(roomRetry, c.wakeDeferred)
		}
		c.room.wakes[w.wake] = struct{}{}
	}
	return true
}

func (c *cache) wakeDeferred() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for wake := range c.room.wakes {
		idle.Wake(wake)
	}
	c.room.wakes = nil
}

func (c *cache) forgetAbandoned() {
	if time.Since(c.room.swept) < time.Second {
		return
	}
	c.room.swept = time.Now()
	for e := c.byUse.Front(); e != nil && time.Since(e.Value.(*item).used) > abandonedAfter; e = e.Next() {
		c.markRead(e.Value.(*item))
	}
}

// keepUnread is for a block whose reader had no room for the rest of it.
func (c *cache) keepUnread(key cacheKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if it := c.items[key]; it != nil && !it.unread {
		it.unread = true
		c.unreadBytes += it.sizeBytes
	}
}
