package txn

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commits, aborts, timeouts, markerRetries prometheus.Counter
	ending                                   prometheus.Gauge
}

func newMetrics(r prometheus.Registerer) metrics {
	with := promauto.With(r)
	ended := with.NewCounterVec(prometheus.CounterOpts{
		Name: "firn_transactions_total", Help: "Transactions whose markers were all written, by outcome.",
	}, []string{"outcome"})
	return metrics{
		commits: ended.WithLabelValues("commit"),
		aborts:  ended.WithLabelValues("abort"),
		timeouts: with.NewCounter(prometheus.CounterOpts{
			Name: "firn_transaction_timeouts_total", Help: "Transactions aborted because they outlasted their timeout.",
		}),
		markerRetries: with.NewCounter(prometheus.CounterOpts{
			Name: "firn_transaction_marker_retries_total", Help: "Times that some markers of a transaction had to be sent again.",
		}),
		ending: with.NewGauge(prometheus.GaugeOpts{
			Name: "firn_transactions_ending", Help: "Transactions that are decided and still lack markers.",
		}),
	}
}
