package replica

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"firn/tier"
)

// PartitionStatus is one replica on this agent.
type PartitionStatus struct {
	tier.ID
	tier.Offsets
	Leader      bool
	DiskBytes   int64
	BucketBytes int64
}

// Status lists this agent's replicas.
func (m *Manager) Status() []PartitionStatus {
	partitions := m.partitions()
	statuses := make([]PartitionStatus, len(partitions))
	for i, p := range partitions {
		_, err := p.View(-1, false)
		statuses[i] = PartitionStatus{ID: p.id, Offsets: p.Offsets(), Leader: err == nil}
		statuses[i].DiskBytes, statuses[i].BucketBytes = p.tiered.Sizes()
	}
	return statuses
}

// Flush returns once all that is committed on the partitions that this agent leads is in the bucket.
func (m *Manager) Flush(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(jobWorkers[jobUpload])
	for _, p := range m.partitions() {
		if v, err := p.View(-1, false); err != nil || v.ManifestEnd >= v.Committed {
			continue
		}
		group.Go(func() error {
			if err := p.tiered.Flush(ctx); err != nil {
				return fmt.Errorf("upload %s: %w", name(p.id), err)
			}
			return nil
		})
	}
	return group.Wait()
}

type metrics struct {
	sentBytes [2]prometheus.Counter
	alarms    prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, m *Manager) *metrics {
	with := promauto.With(registry)
	count := func(name, help string, is func(*Partition) bool) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			n := 0
			for _, p := range m.partitions() {
				p.mu.Lock()
				if is(p) {
					n++
				}
				p.mu.Unlock()
			}
			return float64(n)
		})
	}
	count("firn_replicas", "Replicas on this agent.", func(*Partition) bool { return true })
	count("firn_leaders", "Partitions that this agent leads.", func(p *Partition) bool { return p.lead != nil })
	count("firn_under_replicated_partitions", "Partitions led here with a replica outside the ISR.",
		func(p *Partition) bool {
			return p.lead != nil && len(p.state.ISR) < len(p.state.Replicas)-len(p.state.Adding)
		})
	count("firn_under_min_isr_partitions", "Partitions led here that refuse acks=all for want of replicas.",
		func(p *Partition) bool { return p.lead != nil && p.underMinISR() })
	sent := with.NewCounterVec(prometheus.CounterOpts{
		Name: "firn_replication_sent_bytes_total", Help: "Record bytes pushed to followers.",
	}, []string{"lane"})
	return &metrics{
		sentBytes: [2]prometheus.Counter{liveLane: sent.WithLabelValues("live"), catchUpLane: sent.WithLabelValues("catch_up")},
		alarms: with.NewCounter(prometheus.CounterOpts{
			Name: "firn_replica_errors_total", Help: "Times that a replica could not store, load or truncate its log.",
		}),
	}
}

// alarmInterval spaces the log lines about one partition, which fails again at every retry.
const alarmInterval = time.Minute

type alarms struct {
	mu     sync.Mutex
	since  time.Time
	raised map[*Partition]bool
}

func (m *Manager) alarm(p *Partition, err error) {
	m.metrics.alarms.Inc()
	a := &m.alarms
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := time.Now(); now.Sub(a.since) > alarmInterval {
		a.since, a.raised = now, map[*Partition]bool{}
	}
	if !a.raised[p] {
		a.raised[p] = true
		m.logger.Error("a replica cannot go on", "partition", name(p.id), "error", err)
	}
}
