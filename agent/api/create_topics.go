package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

func (c *call) allowCreation(topic string) bool {
	return c.mayCluster(kmsg.ACLOperationCreate) || c.allowTopic(kmsg.ACLOperationCreate, topic)
}

func (c *call) createTopics(req *kmsg.CreateTopicsRequest) kmsg.Response {
	asked, repeated := distinctBy(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var p proposal[controller.NewTopic]
	for _, t := range asked {
		topic, err := newTopicOf(t)
		switch {
		case repeated[t.Topic]:
			err = errDuplicateTopic
		case !c.allowCreation(t.Topic):
			err = kerr.TopicAuthorizationFailed
		case err != nil: // what is wrong with the name comes first
			err = cmp.Or(controller.CheckTopicName(t.Topic), refuseUnless(c.image.Topic(t.Topic) == nil, kerr.TopicAlreadyExists), err)
		}
		p.add(topic, err)
	}
	p.submit(c, req.TimeoutMillis, controller.CreateTopics{Topics: p.accepted, ValidateOnly: req.ValidateOnly})

	resp := kmsg.NewPtrCreateTopicsResponse()
	for i, t := range asked {
		out := kmsg.NewCreateTopicsResponseTopic()
		out.Topic = t.Topic
		if out.ErrorCode, out.ErrorMessage = codeAndMessage(p.errs[i]); p.errs[i] == nil {
			c.describeCreated(&out, p.result.Topics[p.slots[i]])
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func newTopicOf(t kmsg.CreateTopicsRequestTopic) (controller.NewTopic, error) {
	topic := controller.NewTopic{
		ID: controller.NewTopicID(), Name: t.Topic, Partitions: t.NumPartitions, ReplicationFactor: t.ReplicationFactor,
		Configs: map[string]string{},
	}
	for _, a := range t.ReplicaAssignment {
		topic.Assignments = append(topic.Assignments, controller.Assignment{Index: a.Partition, Replicas: a.Replicas})
	}
	for _, config := range t.Configs {
		if config.Value == nil {
			return topic, kafkaerr.New(kerr.InvalidConfig, "Null value not supported for topic configs: %s", config.Name)
		}
		topic.Configs[config.Name] = *config.Value
	}
	return topic, nil
}

func (c *call) describeCreated(out *kmsg.CreateTopicsResponseTopic, made controller.TopicResult) {
	out.TopicID = made.ID
	if !c.may(kmsg.ACLOperationDescribeConfigs, kmsg.ACLResourceTypeTopic, made.Name) {
		out.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	out.NumPartitions, out.ReplicationFactor = made.Partitions, made.ReplicationFactor
	if c.req.Version < 5 {
		return
	}
	topic := c.Fleet.Image().TopicByID(made.ID)
	if topic == nil {
		topic = &metadata.Topic{Configs: made.Configs, Copies: int(made.ReplicationFactor)}
	}
	for _, e := range c.topicConfigs(topic) {
		out.Configs = append(out.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: e.Key, Value: e.Value, Source: int8(e.Source)})
	}
}
