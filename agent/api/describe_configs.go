package api

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/settings"
	"firn/wire/kafkaerr"
)

// maxDescribedConfigs bounds an answer, which can be a thousand times the size of its request.
const maxDescribedConfigs = 1_000_000

func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeConfigsResponse()
	for _, resource := range req.Resources {
		out := kmsg.DescribeConfigsResponseResource{ResourceType: resource.ResourceType, ResourceName: resource.ResourceName}
		var entries []settings.Entry
		err := c.allowConfigs(kmsg.ACLOperationDescribeConfigs, resource.ResourceType, resource.ResourceName)
		if err == nil && c.listed > maxDescribedConfigs {
			err = kafkaerr.New(kerr.PolicyViolation, "One request may describe %d configs; ask for fewer resources at a time.", maxDescribedConfigs)
		} else if err == nil {
			entries, err = c.configsOf(resource.ResourceType, resource.ResourceName)
		}
		c.list(len(entries))
		out.ErrorCode, out.ErrorMessage = codeAndMessage(err)
		for _, e := range entries {
			if len(resource.ConfigNames) == 0 || slices.Contains(resource.ConfigNames, e.Key) {
				out.Configs = append(out.Configs, describeConfig(e, req))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

// allowConfigs also refuses the kinds of resource that have no configs here.
func (c *call) allowConfigs(op kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string) error {
	switch {
	case kind == kmsg.ConfigResourceTypeTopic:
		return refuseUnless(c.allowTopic(op, name), kerr.TopicAuthorizationFailed)
	case kind == kmsg.ConfigResourceTypeGroupConfig:
		return refuseUnless(c.allowGroup(op, name), kerr.GroupAuthorizationFailed)
	case !c.allowCluster(op):
		return kerr.ClusterAuthorizationFailed
	case kind == kmsg.ConfigResourceTypeBroker:
		return nil
	}
	return kafkaerr.New(kerr.InvalidRequest, "Only topics, groups and brokers have configs; the resource type is %s.", kind)
}

func (c *call) configsOf(kind kmsg.ConfigResourceType, name string) ([]settings.Entry, error) {
	if kind == kmsg.ConfigResourceTypeTopic {
		if t := c.image.Topic(name); t != nil {
			return c.topicConfigs(t), nil
		}
		if err := controller.CheckTopicName(name); err != nil {
			return nil, err
		}
		return nil, kerr.UnknownTopicOrPartition
	}
	layers := c.layersFor(c.image.DefaultCopies())
	if kind == kmsg.ConfigResourceTypeGroupConfig {
		if name == "" {
			return nil, kafkaerr.New(kerr.InvalidRequest, "Group name must not be empty.")
		}
		return layers.DescribeGroup(c.image.ConfigsOfGroup(name)), nil
	}
	if name == "" {
		return dynamicDefaults(layers), nil
	}
	agent, err := c.agentNamed(name)
	if err != nil {
		return nil, err
	}
	return append(layers.DescribeBroker(agent.ID), agentFacts(agent)...), nil
}

// dynamicDefaults shows nothing of the other layers.
func dynamicDefaults(layers settings.Layers) (entries []settings.Entry) {
	other := func(s settings.Synonym) bool { return s.Source != kmsg.ConfigSourceDynamicDefaultBrokerConfig }
	for _, e := range layers.DescribeBroker(0) {
		if e.Synonyms = slices.DeleteFunc(e.Synonyms, other); len(e.Synonyms) > 0 {
			entries = append(entries, e)
		}
	}
	return entries
}

func (c *call) agentNamed(name string) (*metadata.Agent, error) {
	id, err := strconv.ParseInt(name, 10, 32)
	if agent := c.image.Agent(int32(id)); err == nil && agent != nil {
		return agent, nil
	}
	return nil, kafkaerr.New(kerr.InvalidRequest, "There is no broker with the id %q.", name)
}

func (c *call) topicConfigs(t *metadata.Topic) []settings.Entry {
	return c.layersFor(t.Copies).DescribeTopic(t.Configs)
}

// layersFor adds the defaults that follow from the number of copies.
func (c *call) layersFor(copies int) settings.Layers {
	layers := c.image.Layers()
	layers.Derived = map[string]string{
		"default.replication.factor": strconv.Itoa(copies),
		"min.insync.replicas":        strconv.Itoa(new(metadata.Topic).MinISRFor(copies)),
	}
	return layers
}

// agentFacts are what tools read from a broker's configs, though flags or the controller decide them here.
func agentFacts(agent *metadata.Agent) []settings.Entry {
	var listeners []string
	for _, l := range agent.Listeners {
		listeners = append(listeners, l.Name+"://"+net.JoinHostPort(l.Host, fmt.Sprint(l.Port)))
	}
	fact := func(key string, kind kmsg.ConfigType, value *string) settings.Entry {
		e := settings.Entry{Key: key, Type: kind, Value: value, ReadOnly: true, Source: kmsg.ConfigSourceDefaultConfig}
		if value != nil {
			e.Source = kmsg.ConfigSourceStaticBrokerConfig
			e.Synonyms = []settings.Synonym{{Key: key, Value: *value, Source: e.Source}}
		}
		return e
	}
	id := new(fmt.Sprint(agent.ID))
	return []settings.Entry{
		fact("broker.id", kmsg.ConfigTypeInt, id), fact("node.id", kmsg.ConfigTypeInt, id),
		fact("broker.rack", kmsg.ConfigTypeString, rackOf(agent)),
		fact("advertised.listeners", kmsg.ConfigTypeList, new(strings.Join(listeners, ","))),
	}
}

func describeConfig(e settings.Entry, req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{Name: e.Key, Value: e.Value, ReadOnly: e.ReadOnly, Source: e.Source, ConfigType: e.Type}
	if req.IncludeSynonyms {
		for _, s := range e.Synonyms {
			out.ConfigSynonyms = append(out.ConfigSynonyms,
				kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: s.Key, Value: &s.Value, Source: s.Source})
		}
	}
	if req.IncludeDocumentation && e.Idle != "" {
		out.Documentation = new("Has no effect in Firn: " + e.Idle + ".")
	}
	return out
}
