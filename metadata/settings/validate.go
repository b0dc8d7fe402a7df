package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

// maxValueBytes is the longest string that older protocol versions can describe.
const maxValueBytes = 32767

const maxDynamicKeys = 1000

func invalid(format string, args ...any) error {
	return kafkaerr.New(kerr.InvalidConfig, format, args...)
}

func (d *definition) check(value string) error {
	if len(value) > maxValueBytes {
		return invalid("Invalid value for configuration %s: it is longer than %d bytes", d.key, maxValueBytes)
	}
	if _, err := d.parse(value); err != nil {
		return invalid("Invalid value %.200q for configuration %s: %v", value, d.key, err)
	}
	return nil
}

func topicDefinition(key string) (*definition, error) {
	if d := topicCatalog[key]; d != nil {
		return d, nil
	}
	return nil, invalid("Unknown topic config name: %.200s", key)
}

func brokerDefinition(key string) (*definition, error) {
	if d := brokerCatalog[key]; d != nil {
		return d, nil
	}
	if localCatalog[key] != nil {
		return nil, invalid("%s belongs to one agent: restart the agent with --set %[1]s=VALUE", key)
	}
	if reason, ok := reasonFor(idleFamilies, key); ok && len(key) <= 200 {
		return &definition{key: key, kind: kmsg.ConfigTypeString, idle: reason}, nil
	}
	if reason, ok := reasonFor(refusedFamilies, key); ok {
		return nil, invalid("%.200s is not a setting of Firn: %s", key, reason)
	}
	if d := topicCatalog[key]; d != nil && len(d.from) > 0 {
		return nil, invalid("%s is a topic config: its default is set by %s", key, d.from[0].key)
	}
	return nil, invalid("Unknown setting %.200q: docs/settings.md lists the known ones", key)
}

func checkAll(configs map[string]string, lookup func(string) (*definition, error)) error {
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		d, err := lookup(key)
		if err != nil {
			return err
		}
		if err := d.check(configs[key]); err != nil {
			return err
		}
	}
	return nil
}

// ValidateTopic checks the keys set on a topic.
func ValidateTopic(configs map[string]string) error {
	if err := checkAll(configs, topicDefinition); err != nil {
		return err
	}
	return Layers{}.Topic(configs).checkConflicts()
}

func (t *Topic) checkConflicts() error {
	if t.MinCompactionLagMs > t.MaxCompactionLagMs {
		return invalid("min.compaction.lag.ms (%d) must not exceed max.compaction.lag.ms (%d)", t.MinCompactionLagMs, t.MaxCompactionLagMs)
	}
	return nil
}

// ValidateDynamic checks the cluster-wide defaults set at run time.
func ValidateDynamic(configs map[string]string) error {
	if len(configs) > maxDynamicKeys {
		return invalid("At most %d broker settings can be set at run time", maxDynamicKeys)
	}
	if err := cmp.Or(checkAll(configs, dynamicDefinition), Layers{Dynamic: configs}.Topic(nil).checkConflicts()); err != nil {
		// Kafka keeps INVALID_CONFIG for topics and groups.
		return kafkaerr.New(kerr.InvalidRequest, "%s", *kafkaerr.Message(err))
	}
	return nil
}

func dynamicDefinition(key string) (*definition, error) {
	_, name, ofAgent := strings.Cut(key, "/")
	if !ofAgent {
		name = key
	}
	d, err := brokerDefinition(name)
	switch {
	case err != nil:
		return nil, err
	case d.static:
		return nil, kafkaerr.New(kerr.InvalidRequest, "Cannot update %s dynamically: restart the agents with --set %[1]s=VALUE", name)
	case ofAgent && !d.perAgent && d.idle == "":
		return nil, kafkaerr.New(kerr.InvalidRequest, "%s is the same on every agent: set it with --entity-default", name)
	}
	return d, nil
}

// Static is what an agent was started with.
type Static struct {
	// Fleet is the static layer, which is shared with every agent.
	Fleet map[string]string
	Local *Local
	// Notes has a line, worth logging, for each setting that changes nothing.
	Notes []string
}

// ParseStatic checks the KEY=VALUE arguments of --set. Blank ones are skipped, and of two for one key the later wins.
func ParseStatic(pairs []string) (*Static, error) {
	s := &Static{Fleet: map[string]string{}}
	local := Layers{Static: map[string]string{}}
	for _, pair := range pairs {
		if pair = strings.TrimSpace(strings.TrimPrefix(pair, "\ufeff")); pair == "" {
			continue
		}
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, invalid("%.200q is not a setting: write KEY=VALUE, as in num.partitions=3", pair)
		}
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		d, layer := localCatalog[key], local.Static
		if d == nil {
			var err error
			if d, err = brokerDefinition(key); err != nil {
				return nil, err
			}
			layer = s.Fleet
		}
		if err := d.check(value); err != nil {
			return nil, err
		}
		if d.idle != "" {
			s.Notes = append(s.Notes, fmt.Sprintf("%s has no effect: %s", key, d.idle))
		}
		layer[key] = value
	}
	s.Local = resolve[Local](localFields, local.brokerSynonyms)
	return s, Layers{Static: s.Fleet}.Topic(nil).checkConflicts()
}

// AlterTopic applies one operation of IncrementalAlterConfigs to the keys set on a topic. Validate the result.
func (l Layers) AlterTopic(configs map[string]string, op kmsg.IncrementalAlterConfigOp, key, value string) error {
	return alter(configs, op, key, value, topicDefinition, func(d *definition) []Synonym { return l.topicSynonyms(d, configs) })
}

// AlterDynamic applies one operation of IncrementalAlterConfigs to configs, the dynamic layer. Validate the result.
func (l Layers) AlterDynamic(configs map[string]string, op kmsg.IncrementalAlterConfigOp, key, value string) error {
	l.Dynamic = configs
	return alter(configs, op, key, value, brokerDefinition, l.brokerSynonyms)
}

func alter(configs map[string]string, op kmsg.IncrementalAlterConfigOp, key, value string,
	lookup func(string) (*definition, error), synonymsOf func(*definition) []Synonym) error {
	switch op {
	case kmsg.IncrementalAlterConfigOpSet:
		configs[key] = value
		return nil
	case kmsg.IncrementalAlterConfigOpDelete:
		delete(configs, key)
		return nil
	case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
	default:
		return kafkaerr.New(kerr.InvalidRequest, "Unknown config operation %d", op)
	}
	d, err := lookup(key)
	if err != nil {
		return err
	}
	if d.kind != kmsg.ConfigTypeList {
		return invalid("Can't %s to key %s because its type is not LIST.", op, key)
	}
	current, _ := d.strongest(synonymsOf(d))
	items, _ := current.([]string)
	if op == kmsg.IncrementalAlterConfigOpAppend {
		if err := d.check(value); err != nil {
			return err
		}
		items, _ = d.parseList(format(append(items, value)))
	} else {
		unwanted := map[string]bool{}
		for _, item := range SplitList(value) {
			unwanted[strings.ToLower(item)] = true
		}
		items = slices.DeleteFunc(items, func(item string) bool { return unwanted[strings.ToLower(item)] })
	}
	configs[key] = format(items)
	return nil
}
