package settings

import "github.com/twmb/franz-go/pkg/kmsg"

// Group holds the configs that a group on the consumer protocol may have of its own.
// Each takes its default and its type from the broker setting of the same name after "group.".
type Group struct {
	SessionTimeoutMs     int64 `key:"consumer.session.timeout.ms"`
	HeartbeatIntervalMs  int64 `key:"consumer.heartbeat.interval.ms"`
	AssignmentIntervalMs int64 `key:"consumer.assignment.interval.ms"`
}

var (
	groupFields  = groupDefinitions()
	groupCatalog = catalogOf(groupFields)
)

func groupDefinitions() []*definition {
	fields := definitionsOf[Group]()
	for _, d := range fields {
		from := brokerCatalog["group."+d.key]
		d.from, d.kind, d.min = []*definition{from}, from.kind, from.min
	}
	return fields
}

func groupDefinition(key string) (*definition, error) {
	if d := groupCatalog[key]; d != nil {
		return d, nil
	}
	return nil, invalid("Unknown group config name: %.200s", key)
}

func (l Layers) groupSynonyms(d *definition, configs map[string]string) (synonyms []Synonym) {
	if value, ok := configs[d.key]; ok {
		synonyms = append(synonyms, Synonym{d.key, value, kmsg.ConfigSourceGroupConfig})
	}
	return l.appendLayers(synonyms, d.from...)
}

// Group resolves the configs of a group on which the given keys are set.
func (l Layers) Group(configs map[string]string) *Group {
	return resolve[Group](groupFields, func(d *definition) []Synonym { return l.groupSynonyms(d, configs) })
}

// DescribeGroup lists every group config, by key, for a group on which the given keys are set.
func (l Layers) DescribeGroup(configs map[string]string) (entries []Entry) {
	for _, d := range groupCatalog.sorted() {
		entries = append(entries, d.entry(l.groupSynonyms(d, configs)))
	}
	return entries
}

// AlterGroup applies one operation of IncrementalAlterConfigs to the keys set on a group. Validate the result.
func (l Layers) AlterGroup(configs map[string]string, op kmsg.IncrementalAlterConfigOp, key, value string) error {
	return alter(configs, op, key, value, groupDefinition, func(d *definition) []Synonym { return l.groupSynonyms(d, configs) })
}

// ValidateGroup checks the keys set on a group against the cluster's bounds.
func (l Layers) ValidateGroup(configs map[string]string) error {
	if err := checkAll(configs, groupDefinition); err != nil || len(configs) == 0 {
		return err
	}
	g, b := l.Group(configs), l.Broker()
	for _, c := range []struct {
		name               string
		value, least, most int64
	}{
		{"session.timeout.ms", g.SessionTimeoutMs, b.GroupConsumerMinSessionTimeoutMs, b.GroupConsumerMaxSessionTimeoutMs},
		{"heartbeat.interval.ms", g.HeartbeatIntervalMs, b.GroupConsumerMinHeartbeatIntervalMs, b.GroupConsumerMaxHeartbeatIntervalMs},
		{"assignment.interval.ms", g.AssignmentIntervalMs, b.GroupConsumerMinAssignmentIntervalMs, b.GroupConsumerMaxAssignmentIntervalMs},
	} {
		if _, set := configs["consumer."+c.name]; set && (c.value < c.least || c.value > c.most) {
			return invalid("consumer.%s must be from %d (group.consumer.min.%[1]s) to %[3]d (group.consumer.max.%[1]s)", c.name, c.least, c.most)
		}
	}
	if g.HeartbeatIntervalMs >= g.SessionTimeoutMs {
		return invalid("consumer.session.timeout.ms (%d) must be greater than consumer.heartbeat.interval.ms (%d)", g.SessionTimeoutMs, g.HeartbeatIntervalMs)
	}
	return nil
}
