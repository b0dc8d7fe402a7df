package settings

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Layers are the broker settings that lie between a topic's own configs and the built-in defaults, strongest first.
type Layers struct {
	// Dynamic is set at run time, and Static by --set.
	Dynamic, Static map[string]string
	// Derived stands in for defaults that depend on the fleet, such as min.insync.replicas.
	Derived map[string]string
}

// Synonym is one layer's value for a key.
type Synonym struct {
	Key, Value string
	Source     kmsg.ConfigSource
}

// Entry describes one key as DescribeConfigs does.
type Entry struct {
	Key      string
	Value    *string
	Source   kmsg.ConfigSource
	Type     kmsg.ConfigType
	ReadOnly bool
	// Idle, unless empty, is why the key changes nothing.
	Idle string
	// Synonyms holds every layer's value, strongest first.
	Synonyms []Synonym
}

// Broker resolves the fleet-wide settings.
func (l Layers) Broker() *Broker { return resolve[Broker](brokerFields, l.brokerSynonyms) }

// Agent resolves the settings with those made for one agent on top.
func (l Layers) Agent(agent int32) *Broker {
	dynamic := map[string]string{}
	maps.Copy(dynamic, l.Dynamic)
	maps.Copy(dynamic, l.OfAgent(agent))
	l.Dynamic = dynamic
	return l.Broker()
}

// Topic resolves the configs of a topic on which the given keys are set.
func (l Layers) Topic(configs map[string]string) *Topic {
	t := resolve[Topic](topicFields, func(d *definition) []Synonym { return l.topicSynonyms(d, configs) })
	t.Delete = slices.Contains(t.CleanupPolicy, "delete")
	t.Compact = slices.Contains(t.CleanupPolicy, "compact")
	t.LogAppendTime = t.MessageTimestampType == "LogAppendTime"
	t.CompressInBucket = t.FirnBucketCompression != "none"
	return t
}

func resolve[T any](fields []*definition, synonymsOf func(*definition) []Synonym) *T {
	resolved := new(T)
	target := reflect.ValueOf(resolved).Elem()
	for _, d := range fields {
		if value, _ := d.strongest(synonymsOf(d)); value != nil {
			field := target.Field(d.field)
			field.Set(reflect.ValueOf(value).Convert(field.Type()))
		}
	}
	return resolved
}

// strongest gives the first value that parses, in the unit of d, and its source.
func (d *definition) strongest(synonyms []Synonym) (any, kmsg.ConfigSource) {
	for _, s := range synonyms {
		if s.Key == d.key {
			if value, err := d.parse(s.Value); err == nil {
				return value, s.Source
			}
			continue
		}
		from := d.from[slices.IndexFunc(d.from, func(from *definition) bool { return from.key == s.Key })]
		if value, err := from.parse(s.Value); err == nil {
			if n, ok := value.(int64); ok && n > 0 && from.unitMs != 0 {
				value = n * from.unitMs
			}
			return value, s.Source
		}
	}
	if d.fallback != nil {
		value, _ := d.parse(*d.fallback)
		return value, kmsg.ConfigSourceDefaultConfig
	}
	return nil, kmsg.ConfigSourceDefaultConfig
}

func (l Layers) brokerSynonyms(d *definition) []Synonym { return l.appendLayers(nil, d) }

func (l Layers) topicSynonyms(d *definition, configs map[string]string) (synonyms []Synonym) {
	if value, ok := configs[d.key]; ok {
		synonyms = append(synonyms, Synonym{d.key, value, kmsg.ConfigSourceDynamicTopicConfig})
	}
	return l.appendLayers(synonyms, d.from...)
}

func (l Layers) appendLayers(synonyms []Synonym, keys ...*definition) []Synonym {
	add := func(layer map[string]string, source kmsg.ConfigSource) {
		for _, d := range keys {
			if value, ok := layer[d.key]; ok {
				synonyms = append(synonyms, Synonym{d.key, value, source})
			}
		}
	}
	add(l.Dynamic, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	add(l.Static, kmsg.ConfigSourceStaticBrokerConfig)
	add(l.Derived, kmsg.ConfigSourceDefaultConfig)
	for _, d := range keys {
		if d.fallback != nil {
			synonyms = append(synonyms, Synonym{d.key, *d.fallback, kmsg.ConfigSourceDefaultConfig})
		}
	}
	return synonyms
}

func (d *definition) entry(synonyms []Synonym) Entry {
	e := Entry{Key: d.key, Type: d.kind, ReadOnly: d.static, Idle: d.idle, Synonyms: synonyms}
	var value any
	if value, e.Source = d.strongest(synonyms); value != nil {
		e.Value = new(format(value))
	}
	if e.Source == kmsg.ConfigSourceDynamicTopicConfig || e.Source == kmsg.ConfigSourceGroupConfig {
		synonyms[0].Value = *e.Value
	}
	return e
}

func format(value any) string {
	switch v := value.(type) {
	case []string:
		return strings.Join(v, ",")
	case float64:
		text := strconv.FormatFloat(v, 'f', -1, 64)
		if !strings.Contains(text, ".") {
			text += ".0"
		}
		return text
	default:
		return fmt.Sprint(v)
	}
}

// DescribeTopic lists every topic config, by key, for a topic on which the given keys are set.
func (l Layers) DescribeTopic(configs map[string]string) (entries []Entry) {
	for _, d := range topicCatalog.sorted() {
		entries = append(entries, d.entry(l.topicSynonyms(d, configs)))
	}
	return entries
}

// DescribeBroker lists an agent's settings by key: the fleet-wide ones, and the idle ones that some layer sets.
func (l Layers) DescribeBroker(agent int32) (entries []Entry) {
	all, own := maps.Clone(brokerCatalog), l.OfAgent(agent)
	for _, layer := range []map[string]string{own, l.Dynamic, l.Static} {
		for key := range layer {
			if d, err := brokerDefinition(key); err == nil {
				all[key] = d
			}
		}
	}
	for _, d := range all.sorted() {
		var synonyms []Synonym
		if value, ok := own[d.key]; ok {
			synonyms = append(synonyms, Synonym{d.key, value, kmsg.ConfigSourceDynamicBrokerConfig})
		}
		e := d.entry(l.appendLayers(synonyms, d))
		// A setting's synonyms go on with the weaker ones of the same meaning, such as those in hours.
		related := l.appendLayers(synonyms, d.relatives()...)
		if first := slices.IndexFunc(related, func(s Synonym) bool { return s.Key == d.key }); first >= 0 {
			e.Synonyms = related[first:]
		}
		entries = append(entries, e)
	}
	return entries
}

// relatives are the broker settings that give the same topic config its default, or d alone.
func (d *definition) relatives() []*definition {
	for _, config := range topicFields {
		if slices.Contains(config.from, d) {
			return config.from
		}
	}
	return []*definition{d}
}

// AgentKey is the key, in the dynamic layer, of a setting for one agent.
// Agents are identical, so only the throttles of kafka-reassign-partitions, and idle settings, may be set this way.
func AgentKey(agent int32, key string) string { return fmt.Sprintf("%d/%s", agent, key) }

// OfAllAgents is the part of the dynamic layer that was set for single agents.
func (l Layers) OfAllAgents() map[string]string {
	own := maps.Clone(l.Dynamic)
	maps.DeleteFunc(own, func(key, _ string) bool { return !strings.Contains(key, "/") })
	return own
}

// OfAgent gives the settings that were made for one agent.
func (l Layers) OfAgent(agent int32) map[string]string {
	own := map[string]string{}
	for key, value := range l.Dynamic {
		if key, ok := strings.CutPrefix(key, AgentKey(agent, "")); ok {
			own[key] = value
		}
	}
	return own
}
