package coordinator

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	shards      prometheus.Gauge
	reloads     prometheus.Counter
	loadSeconds prometheus.Observer
}

func newMetrics(registerer prometheus.Registerer, topic string) *metrics {
	factory, labels := promauto.With(registerer), prometheus.Labels{"topic": topic}
	return &metrics{
		shards: factory.NewGauge(prometheus.GaugeOpts{
			Name: "firn_coordinator_partitions", Help: "Partitions of an internal topic that this agent has loaded.", ConstLabels: labels,
		}),
		reloads: factory.NewCounter(prometheus.CounterOpts{
			Name: "firn_coordinator_reloads_total", Help: "Times a partition was loaded again after a failed write or load.", ConstLabels: labels,
		}),
		loadSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "firn_coordinator_load_seconds", Help: "Time taken to replay a partition.", ConstLabels: labels,
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}),
	}
}
