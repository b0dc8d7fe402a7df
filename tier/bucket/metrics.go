package bucket

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	requests       *prometheus.CounterVec
	seconds        *prometheus.HistogramVec
	sent, received prometheus.Counter
	up             prometheus.Gauge
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	moved := with.NewCounterVec(prometheus.CounterOpts{
		Name: "firn_bucket_bytes_total", Help: "Object bytes sent to and received from the bucket.",
	}, []string{"direction"})
	m := &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_bucket_requests_total", Help: "Requests to the bucket, retries included.",
		}, []string{"op", "result"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "firn_bucket_request_seconds", Help: "Time taken by one request to the bucket.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"op"}),
		sent:     moved.WithLabelValues("sent"),
		received: moved.WithLabelValues("received"),
		up: with.NewGauge(prometheus.GaugeOpts{
			Name: "firn_bucket_up", Help: "0 if the latest request to the bucket failed, else 1.",
		}),
	}
	m.up.Set(1)
	for _, op := range []string{"get", "put", "list", "delete"} {
		m.requests.WithLabelValues(op, "ok")
		m.requests.WithLabelValues(op, "error")
	}
	return m
}

func (m *metrics) observe(op string, began time.Time, err error) {
	result, up := "ok", 1.0
	switch {
	case errors.Is(err, context.Canceled):
		m.requests.WithLabelValues(op, "canceled").Inc()
		return
	case errors.Is(err, ErrNotFound):
		result = "not_found"
	case errors.Is(err, ErrConflict):
		result = "conflict"
	case err != nil:
		result, up = "error", 0
	}
	m.up.Set(up)
	m.requests.WithLabelValues(op, result).Inc()
	m.seconds.WithLabelValues(op).Observe(time.Since(began).Seconds())
}
