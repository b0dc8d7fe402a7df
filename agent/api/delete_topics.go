package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest) kmsg.Response {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	refOf := func(t kmsg.DeleteTopicsRequestTopic) controller.TopicRef {
		return controller.TopicRef{ID: t.TopicID, Name: orZero(t.Topic)}
	}
	asked, repeated := distinctBy(req.Topics, refOf)
	resp := kmsg.NewPtrDeleteTopicsResponse()
	var p proposal[controller.TopicRef]
	for _, t := range asked {
		out := kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		p.add(refOf(t), c.checkDeletion(&out, repeated[refOf(t)]))
		resp.Topics = append(resp.Topics, out)
	}
	p.submit(c, req.TimeoutMillis, controller.DeleteTopics{Topics: p.accepted})
	for i := range resp.Topics {
		out := &resp.Topics[i]
		if out.ErrorCode, out.ErrorMessage = codeAndMessage(p.errs[i]); p.errs[i] == nil {
			out.TopicID = p.result.Topics[p.slots[i]].ID
		}
	}
	return resp
}

// checkDeletion adds the name of a topic that is given by id, if the client may know it.
func (c *call) checkDeletion(t *kmsg.DeleteTopicsResponseTopic, repeated bool) error {
	byID := t.TopicID != [16]byte{}
	switch enabled := c.image.Settings().DeleteTopicEnable; {
	case !enabled && c.req.Version < 3:
		return kerr.InvalidRequest
	case !enabled:
		return kerr.TopicDeletionDisabled
	case byID == (t.Topic != nil):
		return kafkaerr.New(kerr.InvalidRequest, "Give either the topic's name or its id.")
	case repeated:
		return errDuplicateTopic
	}
	name, topic := orZero(t.Topic), c.image.Topic(orZero(t.Topic))
	if byID {
		if topic = c.image.TopicByID(t.TopicID); topic == nil {
			return kerr.UnknownTopicID
		}
		name = topic.Name
	}
	everyTopic := c.mayCluster(kmsg.ACLOperationDelete)
	visible := everyTopic || c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)
	if visible {
		t.Topic = &name
	}
	if visible && topic == nil {
		return kerr.UnknownTopicOrPartition
	}
	return refuseUnless(everyTopic || c.allowTopic(kmsg.ACLOperationDelete, name) && (visible || byID), kerr.TopicAuthorizationFailed)
}
