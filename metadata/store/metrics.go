package store

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	revision, generation, era, voters, voter, waiting, snapshotBehind prometheus.Gauge
	commitSeconds                                                     prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: "firn_metadata_" + name, Help: help})
	}
	return &metrics{
		revision:       gauge("revision", "Revision of this agent's Image."),
		generation:     gauge("generation", "Number of the current set of voters."),
		era:            gauge("era", "Era of the cluster, which each recovery raises."),
		voters:         gauge("voters", "Agents that hold a copy of the metadata."),
		voter:          gauge("voter", "1 while this agent votes in the current generation, and has seen it seeded."),
		waiting:        gauge("waiting", "1 while this agent waits for a quorum of voters, or for a recovery to finish."),
		snapshotBehind: gauge("snapshot_failing", "1 while the controller cannot write metadata snapshots to the bucket."),
		commitSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "firn_metadata_commit_seconds",
			Help:    "Time to commit one decision.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}),
	}
}

func (m *metrics) describe(l local) {
	d := l.Cluster
	if l.isSeeded() && d.Generation.hasVoter(l.StoreID) {
		m.voter.Set(1)
	} else {
		m.voter.Set(0)
	}
	m.generation.Set(float64(d.Generation.Number))
	m.era.Set(float64(d.Era))
	m.voters.Set(float64(len(d.Generation.Voters)))
}
