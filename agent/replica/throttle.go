package replica

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"firn/metadata"
	"firn/metadata/settings"
)

// throttle holds the catch-up lane to the rates that kafka-reassign-partitions sets. ISR members never use that lane.
type throttle struct {
	// mu guards all. Only catching up takes it, once a frame.
	mu       sync.Mutex
	image    *metadata.Image
	self     int32
	resolved *settings.Broker // the settings that rates came from
	rates    map[int32]*settings.Broker
	// senders counts, for each agent, the leaders that it is catching up with. It is nil until needed.
	senders map[int32]int
	// limiters are by receiving agent. This agent's own is for all that it sends.
	limiters map[int32]*rate.Limiter
}

func (t *throttle) configure(image *metadata.Image, self int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.image, t.self, t.senders = image, self, nil
	if t.resolved != image.Settings() {
		t.resolved, t.rates = image.Settings(), map[int32]*settings.Broker{}
	}
	if t.limiters == nil {
		t.limiters = map[int32]*rate.Limiter{}
	}
}

// allows lets a frame go unless a frame's worth is still owed. A frame's size is known only once it is read.
func (t *throttle) allows(p *Partition, to int32, now time.Time) bool {
	return !slices.ContainsFunc(t.limitersOf(p, to, now), func(l *rate.Limiter) bool {
		return l.TokensAt(now) <= maxFrameBytes-frameBytes
	})
}

func (t *throttle) charge(p *Partition, to int32, bytes int, now time.Time) {
	for _, l := range t.limitersOf(p, to, now) {
		l.ReserveN(now, bytes)
	}
}

func (t *throttle) limitersOf(p *Partition, to int32, now time.Time) (limiters []*rate.Limiter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	add := func(agent int32, bytesPerSecond rate.Limit) {
		if t.limiters[agent] == nil {
			t.limiters[agent] = rate.NewLimiter(bytesPerSecond, maxFrameBytes)
		}
		t.limiters[agent].SetLimitAt(now, bytesPerSecond)
		limiters = append(limiters, t.limiters[agent])
	}
	if lists(p.topic.Settings.LeaderThrottledReplicas, p.id.Index, t.self) {
		if limit := t.ratesOf(t.self).LeaderReplicationThrottledRate; limit != math.MaxInt64 {
			add(t.self, rate.Limit(limit))
		}
	}
	if lists(p.topic.Settings.FollowerThrottledReplicas, p.id.Index, to) {
		// Leaders push, so they share a follower's rate among themselves.
		if limit := t.ratesOf(to).FollowerReplicationThrottledRate; limit != math.MaxInt64 {
			add(to, rate.Limit(limit)/rate.Limit(max(1, t.sendersTo(to))))
		}
	}
	return limiters
}

func lists(replicas []string, index, agent int32) bool {
	return len(replicas) > 0 && (slices.Contains(replicas, "*") || slices.Contains(replicas, fmt.Sprintf("%d:%d", index, agent)))
}

func (t *throttle) ratesOf(agent int32) *settings.Broker {
	if t.rates[agent] == nil {
		t.rates[agent] = t.image.Layers().Agent(agent)
	}
	return t.rates[agent]
}

func (t *throttle) sendersTo(agent int32) int {
	if t.senders != nil {
		return t.senders[agent]
	}
	t.senders = map[int32]int{}
	seen := map[[2]int32]bool{}
	for topic := range t.image.Topics() {
		if len(topic.Settings.FollowerThrottledReplicas) == 0 {
			continue
		}
		for _, p := range topic.Partitions {
			for _, id := range p.Replicas {
				if pair := [2]int32{p.Leader, id}; !slices.Contains(p.ISR, id) && !seen[pair] {
					seen[pair] = true
					t.senders[id]++
				}
			}
		}
	}
	return t.senders[agent]
}
