package console

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// maxLagSeries bounds the pairs of group and topic that one agent names.
const maxLagSeries = 1000

var (
	lagOffsets = prometheus.NewDesc("firn_group_lag_offsets",
		"Offsets between a group's commits and the ends of a topic's partitions, for the groups that this agent coordinates. "+
			"Beyond the 1000 largest, the rest are summed under empty labels.", []string{"group", "topic"}, nil)
	lagUnknown = prometheus.NewDesc("firn_group_lag_unknown_partitions",
		"Committed positions left out of firn_group_lag_offsets, because the partition's leader gave no end.", nil, nil)
)

type lagCollector struct{ *Console }

func (lagCollector) Describe(out chan<- *prometheus.Desc) {
	out <- lagOffsets
	out <- lagUnknown
}

// Collect gives nothing while the groups are being loaded, since an error would fail the whole scrape.
func (c lagCollector) Collect(out chan<- prometheus.Metric) {
	groups, err := c.ownGroups.get()
	if err != nil {
		return
	}
	series, unknown := lagSeries(groups)
	for labels, lag := range series {
		out <- prometheus.MustNewConstMetric(lagOffsets, prometheus.GaugeValue, float64(lag), labels.group, labels.topic)
	}
	out <- prometheus.MustNewConstMetric(lagUnknown, prometheus.GaugeValue, float64(unknown))
}

type lagLabels struct{ group, topic string }

func lagSeries(groups []groupLag) (series map[lagLabels]int64, unknown int) {
	series = map[lagLabels]int64{}
	for _, measured := range groups {
		id := shownName(string(measured.ID))
		for _, t := range measured.Topics {
			series[lagLabels{id, t.Topic}] += t.Lag
			unknown += t.Unknown
		}
	}
	largestFirst := slices.SortedFunc(maps.Keys(series), func(a, b lagLabels) int {
		return cmp.Or(cmp.Compare(series[b], series[a]), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	for _, labels := range largestFirst[min(len(largestFirst), maxLagSeries):] {
		series[lagLabels{}] += series[labels]
		delete(series, labels)
	}
	return series, unknown
}
