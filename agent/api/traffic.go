package api

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"firn/agent/quota"
)

// traffic counts the bytes that quotas are charged with.
type traffic struct{ producedBytes, fetchedBytes atomic.Int64 }

func (t *traffic) register(with promauto.Factory) {
	expose := func(name, help string, total *atomic.Int64) {
		with.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(total.Load()) })
	}
	expose("firn_produced_bytes_total", "Bytes of Produce requests.", &t.producedBytes)
	expose("firn_fetched_bytes_total", "Bytes of record batches sent to consumers.", &t.fetchedBytes)
}

func (t *traffic) add(kind quota.Kind, bytes int) {
	if kind == quota.Produce {
		t.producedBytes.Add(int64(bytes))
	} else {
		t.fetchedBytes.Add(int64(bytes))
	}
}

// Traffic is what clients have produced and fetched since the start.
func (s *Server) Traffic() (producedBytes, fetchedBytes int64) {
	return s.traffic.producedBytes.Load(), s.traffic.fetchedBytes.Load()
}
