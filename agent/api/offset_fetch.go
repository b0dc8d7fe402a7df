package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/group"
	"firn/wire/kafkaerr"
)

func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest) kmsg.Response {
	if c.refuseRepeats(repeatedOffsets(req)) {
		return nil
	}
	resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
	if req.Version >= 8 {
		seen := map[string]bool{}
		for _, asked := range req.Groups {
			// Repeats of "everything" would let a small request ask for a huge answer.
			if asked.Topics != nil || !seen[asked.Group] {
				resp.Groups = append(resp.Groups, c.fetchGroupOffsets(req, asked))
			}
			seen[asked.Group] = seen[asked.Group] || asked.Topics == nil
		}
		return resp
	}
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	answer := c.fetchGroupOffsets(req, asked)
	resp.ErrorCode = answer.ErrorCode
	if answer.ErrorCode != 0 && req.Version < 2 {
		// The first version has no field for an error of the whole group.
		for _, t := range asked.Topics {
			answer.Topics = append(answer.Topics, refusedOffsets(t, answer.ErrorCode))
		}
	}
	for _, t := range answer.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func repeatedOffsets(req *kmsg.OffsetFetchRequest) (r repeats) {
	for _, t := range req.Topics {
		r.addPartitions(askedFor{name: t.Topic}, t.Partitions)
	}
	for _, g := range req.Groups {
		for _, t := range g.Topics {
			r.addPartitions(askedFor{group: g.Group, name: t.Topic, id: t.TopicID}, t.Partitions)
		}
	}
	return r
}

func (c *call) fetchGroupOffsets(req *kmsg.OffsetFetchRequest, asked kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	answer := kmsg.OffsetFetchResponseGroup{Group: asked.Group}
	if !c.allowGroup(kmsg.ACLOperationDescribe, asked.Group) {
		answer.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return answer
	}
	fetch := group.Fetch{
		Group: asked.Group, MemberID: asked.MemberID, MemberEpoch: asked.MemberEpoch, All: asked.Topics == nil, RequireStable: req.RequireStable,
	}
	var refused []kmsg.OffsetFetchResponseGroupTopic
	for _, t := range asked.Topics {
		topic, refusal := c.offsetsTopic(kmsg.ACLOperationDescribe, req.Version >= 10, t.Topic, t.TopicID)
		if refusal != nil {
			refused = append(refused, refusedOffsets(t, refusal.Code))
			continue
		}
		if topic != nil {
			t.Topic = topic.Name
		}
		for _, partition := range t.Partitions {
			fetch.Partitions = append(fetch.Partitions, group.Offset{Topic: t.Topic, Partition: partition})
		}
	}
	found, err := c.Groups.FetchOffsets(c.ctx, fetch)
	c.list(len(found))
	if answer.ErrorCode = kafkaerr.Code(err); err == nil {
		answer.Topics = append(c.offsetsByTopic(found), refused...)
	}
	return answer
}

// offsetsByTopic gathers runs of one topic, and leaves out the topics that the client may not see.
func (c *call) offsetsByTopic(found []group.Fetched) []kmsg.OffsetFetchResponseGroupTopic {
	var topics []kmsg.OffsetFetchResponseGroupTopic
	visible := false
	for i, o := range found {
		if i == 0 || o.Topic != found[i-1].Topic {
			if visible = c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, o.Topic); visible {
				topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: o.Topic, TopicID: o.TopicID})
				if topic := c.image.Topic(o.Topic); topic != nil {
					topics[len(topics)-1].TopicID = topic.ID
				}
			}
		}
		if visible {
			last := &topics[len(topics)-1]
			last.Partitions = append(last.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: o.Partition, Offset: o.Offset.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &found[i].Metadata, ErrorCode: kafkaerr.Code(o.Err),
			})
		}
	}
	return topics
}

func refusedOffsets(asked kmsg.OffsetFetchRequestGroupTopic, code int16) kmsg.OffsetFetchResponseGroupTopic {
	topic := kmsg.OffsetFetchResponseGroupTopic{Topic: asked.Topic, TopicID: asked.TopicID}
	for _, partition := range asked.Partitions {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code,
		})
	}
	return topic
}
