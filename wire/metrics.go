package wire

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type metrics struct {
	connections prometheus.Gauge
	dropped     *prometheus.CounterVec
	// durations makes an API's histogram on first use.
	durations [kmsg.MaxKey + 1]func() prometheus.Observer
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	m := &metrics{
		connections: factory.NewGauge(prometheus.GaugeOpts{Name: "firn_connections", Help: "Open client connections."}),
		dropped: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_connections_dropped_total", Help: "Client connections that the agent closed or refused.",
		}, []string{"reason"}),
	}
	durations := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "firn_request_seconds", Help: "Time from the start of a request's handling to its answer.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 3, 12),
	}, []string{"api"})
	for key := range m.durations {
		m.durations[key] = sync.OnceValue(func() prometheus.Observer { return durations.WithLabelValues(kmsg.Key(key).Name()) })
	}
	return m
}

func (m *metrics) observe(r *Request) {
	if r.Key >= 0 && int(r.Key) < len(m.durations) {
		m.durations[r.Key]().Observe(time.Since(r.Received).Seconds())
	}
}
