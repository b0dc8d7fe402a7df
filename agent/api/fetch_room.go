package api

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxKeptPartitions bounds what all connections keep between fetches, or while one waits.
	maxKeptPartitions = 500_000
	// freePartitions of a connection take no room, so that nobody can crowd out an ordinary consumer.
	freePartitions = 32
	// A topic name counts for one more partition for each nameUnitBytes, which no valid name reaches.
	nameUnitBytes = 256
	// pollInterval paces a client whose fetch has no room to wait in.
	pollInterval = 500 * time.Millisecond
)

// fetchRoom is what the fetch sessions of an agent share.
type fetchRoom struct {
	slots, partitions atomic.Int64
	warnings          rate.Sometimes
}

// fetchClaim is one session's part of a fetchRoom.
type fetchClaim struct {
	room *fetchRoom
	// partitions is the most that the session has had, since its map never shrinks.
	partitions int
	slot       bool
}

// cover reports whether the session may keep so many partitions.
func (c *fetchClaim) cover(partitions int) bool {
	if partitions <= max(c.partitions, freePartitions) {
		return true
	}
	covered := takeUpTo(&c.room.partitions, partitions-c.partitions, maxKeptPartitions)
	if covered {
		c.partitions = partitions
	}
	return covered
}

// takeSlot reports whether the session may have an id.
func (c *fetchClaim) takeSlot(slots int) bool {
	if c.partitions == 0 {
		return slots > 0
	}
	c.slot = c.slot || takeUpTo(&c.room.slots, 1, slots)
	return c.slot
}

func (c *fetchClaim) releaseSlot() {
	if c.slot {
		c.slot = false
		c.room.slots.Add(-1)
	}
}

func (c *fetchClaim) release() {
	c.releaseSlot()
	c.room.partitions.Add(-int64(c.partitions))
	c.partitions = 0
}

// dropFetches ends a session that the agent has no room for.
func (c *call) dropFetches() {
	c.fetchRoom.warnings.Do(func() {
		c.Logger.Warn("a consumer fetches more partitions than the agent has room for; add agents, or spread the partitions over more consumers",
			"client", c.conn.Socket().RemoteAddr(), "partitions", len(c.fetches.items),
			"connection_limit", maxFetchPartitions, "agent_limit", maxKeptPartitions)
	})
	c.fetches.close()
	c.fetches = nil
}

func takeUpTo(used *atomic.Int64, more, limit int) bool {
	for {
		before := used.Load()
		if before+int64(more) > int64(limit) {
			return false
		}
		if used.CompareAndSwap(before, before+int64(more)) {
			return true
		}
	}
}
