package settings

import (
	"maps"
	"slices"
)

// Succeed returns the --set values that hold once an agent has started with the given ones. An earlier value that it
// leaves out stays if the default would delete data sooner, or keep it less safely.
func Succeed(earlier, given map[string]string) map[string]string {
	next := maps.Clone(given)
	for _, keys := range (Layers{Static: earlier}).safeguards() {
		if slices.ContainsFunc(keys, func(d *definition) bool { _, ok := given[d.key]; return ok }) {
			continue
		}
		for _, d := range keys {
			if value, ok := earlier[d.key]; ok {
				if next == nil {
					next = map[string]string{}
				}
				next[d.key] = value
			}
		}
	}
	return next
}

// safeguards lists the settings that protect data better than their defaults, each with its synonyms.
func (l Layers) safeguards() (settings [][]*definition) {
	const grownCopies = 3
	topic, usual := l.Topic(nil), Layers{}.Topic(nil)
	for key, safer := range map[string]bool{
		"retention.ms":          topic.RetentionMs < 0 || topic.RetentionMs > usual.RetentionMs,
		"cleanup.policy":        !topic.Delete,
		"delete.retention.ms":   topic.DeleteRetentionMs > usual.DeleteRetentionMs,
		"min.compaction.lag.ms": topic.MinCompactionLagMs > usual.MinCompactionLagMs,
		"flush.messages":        topic.FlushMessages < usual.FlushMessages,
		"flush.ms":              topic.FlushMs < usual.FlushMs,
		"min.insync.replicas":   topic.MinInsyncReplicas > 1,
	} {
		if safer {
			settings = append(settings, topicCatalog[key].from)
		}
	}
	broker := l.Broker()
	for key, safer := range map[string]bool{
		"default.replication.factor": broker.DefaultReplicationFactor >= grownCopies,
		"offsets.retention.minutes":  broker.OffsetsRetentionMinutes > Layers{}.Broker().OffsetsRetentionMinutes,
	} {
		if safer {
			settings = append(settings, []*definition{brokerCatalog[key]})
		}
	}
	return settings
}
