package agent

import (
	"context"
	"sync"
	"time"

	"firn/agent/fleet"
)

const (
	confirmTimeout    = 2 * time.Second
	confirmRetryDelay = 30 * time.Second
	maxRememberedIDs  = 4096
)

// deletedTopics tells a deleted topic from one that this agent has not heard of yet.
// Packs are dropped on its word, other agents' too, so an Image that may be stale is not enough.
type deletedTopics struct {
	member *fleet.Member

	mu       sync.Mutex
	proven   map[[16]byte]bool
	failedAt time.Time
}

func (d *deletedTopics) has(id [16]byte) bool {
	if d.member.Image().TopicByID(id) != nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.proven[id] || time.Since(d.failedAt) < confirmRetryDelay {
		return d.proven[id]
	}
	ctx, cancel := context.WithTimeout(context.Background(), confirmTimeout)
	defer cancel()
	current, err := d.member.Confirm(ctx)
	if err != nil {
		d.failedAt = time.Now()
		return false
	}
	if d.proven == nil || len(d.proven) >= maxRememberedIDs {
		d.proven = map[[16]byte]bool{}
	}
	d.proven[id] = current.TopicByID(id) == nil
	return d.proven[id]
}
