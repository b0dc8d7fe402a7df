package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxLagSeries bounds the pairs of group and topic that one agent names.
const maxLagSeries = 1000

var (
	lagOffsets = prometheus.NewDesc("firn_group_lag_offsets",
		"Offsets between a group's commits and the ends of a topic's partitions, for the groups that this agent coordinates. "+
			"Those that the scraper may not describe, and any beyond the 1000 largest, are summed under empty labels.", []string{"group", "topic"}, nil)
	lagUnknown = prometheus.NewDesc("firn_group_lag_unknown_partitions",
		"Committed positions left out of firn_group_lag_offsets, because the partition's leader gave no end.", nil, nil)
)

// Lag is the metrics of consumer lag for one scrape. They name only the groups and topics that the console would show
// its sender. If it returns false, it has refused the sender's login.
func (c *Console) Lag(w http.ResponseWriter, r *http.Request) (prometheus.Collector, bool) {
	if c.guard.isStranger(r) {
		return lagCollector{c, func(string, string) bool { return false }}, true
	}
	who, ok := c.guard.admit(w, r)
	v := &visit{who: who, rules: c.Policy.Rules(c.Member.Image())}
	return lagCollector{c, func(group, topic string) bool {
		return v.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, group) && v.mayDescribeTopic(topic)
	}}, ok
}

type lagCollector struct {
	*Console
	mayName func(group, topic string) bool
}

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
	series, unknown := lagSeries(groups, c.mayName)
	for labels, lag := range series {
		out <- prometheus.MustNewConstMetric(lagOffsets, prometheus.GaugeValue, float64(lag), labels.group, labels.topic)
	}
	out <- prometheus.MustNewConstMetric(lagUnknown, prometheus.GaugeValue, float64(unknown))
}

type lagLabels struct{ group, topic string }

func lagSeries(groups []groupLag, mayName func(group, topic string) bool) (series map[lagLabels]int64, unknown int) {
	series = map[lagLabels]int64{}
	for _, measured := range groups {
		id := shownName(string(measured.ID))
		for _, t := range measured.Topics {
			var labels lagLabels
			if mayName(string(measured.ID), t.Topic) {
				labels = lagLabels{id, t.Topic}
			}
			series[labels] += t.Lag
			unknown += t.Unknown
		}
	}
	largestFirst := slices.DeleteFunc(slices.Collect(maps.Keys(series)), func(labels lagLabels) bool { return labels == lagLabels{} })
	slices.SortFunc(largestFirst, func(a, b lagLabels) int {
		return cmp.Or(cmp.Compare(series[b], series[a]), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
	})
	for _, labels := range largestFirst[min(len(largestFirst), maxLagSeries):] {
		series[lagLabels{}] += series[labels]
		delete(series, labels)
	}
	return series, unknown
}
