package group

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commits, classicRebalances, consumerRebalances prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	rebalances := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "firn_group_rebalances_total", Help: "Assignments made for groups, by protocol.",
	}, []string{"protocol"})
	return &metrics{
		commits:            factory.NewCounter(prometheus.CounterOpts{Name: "firn_group_offset_commits_total", Help: "Offsets committed."}),
		classicRebalances:  rebalances.WithLabelValues(typeClassic),
		consumerRebalances: rebalances.WithLabelValues(typeConsumer),
	}
}
