package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"firn/agent/status"
)

const (
	trafficMethod  = "console.traffic"
	sampleInterval = 2 * time.Second
	keptSamples    = 300
)

// sample is in bytes a second.
type sample struct {
	Produced int64 `json:"p,omitempty"`
	Fetched  int64 `json:"f,omitempty"`
}

// history is an agent's own traffic, newest first. Counting back from now needs no agreement between clocks.
type history struct {
	mu      sync.Mutex
	samples []sample
}

func (h *history) record(ctx context.Context, totals func() (produced, fetched int64)) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	var producedBefore, fetchedBefore int64
	for before := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		produced, fetched := totals()
		seconds := now.Sub(before).Seconds()
		h.add(sample{int64(float64(produced-producedBefore) / seconds), int64(float64(fetched-fetchedBefore) / seconds)})
		before, producedBefore, fetchedBefore = now, produced, fetched
	}
}

func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = slices.Insert(h.samples[:min(len(h.samples), keptSamples-1)], 0, s)
}

func (h *history) report(context.Context, struct{}) ([]sample, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples), nil
}

// traffic is that of the agents that answered.
type traffic struct {
	total  []sample
	latest map[int32]sample
}

func (c *Console) gatherTraffic(ctx context.Context) traffic {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	// The fleet's page says which agents are silent.
	histories, _ := status.Ask[[]sample](ctx, c.Status, trafficMethod, struct{}{})
	t := traffic{latest: map[int32]sample{}}
	for id, samples := range histories {
		for age, s := range *samples {
			if age == 0 {
				t.latest[id] = s
			}
			if age == len(t.total) {
				t.total = append(t.total, sample{})
			}
			t.total[age].Produced += s.Produced
			t.total[age].Fetched += s.Fetched
		}
	}
	return t
}
