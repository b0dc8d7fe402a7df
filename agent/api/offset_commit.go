package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/group"
	"firn/metadata"
	"firn/wire/kafkaerr"
)

func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetCommitResponse)
	commit := group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation,
		Version: req.Version, RetentionMs: req.RetentionTimeMillis,
	}
	allowed := c.allowGroup(kmsg.ACLOperationRead, req.Group)
	// codes holds, for each offset of the commit, where its outcome goes.
	var codes []*int16
	for _, t := range req.Topics {
		topic, refusal := c.offsetsTopic(kmsg.ACLOperationRead, req.Version >= 10, t.Topic, t.TopicID)
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Partition = p.Partition
			switch {
			case !allowed:
				answers[i].ErrorCode = kerr.GroupAuthorizationFailed.Code
			case refusal != nil:
				answers[i].ErrorCode = refusal.Code
			case topic.Partition(p.Partition) == nil:
				answers[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
			default:
				o := group.Offset{Topic: topic.Name, TopicID: topic.ID, Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}
				if p.Metadata != nil {
					o.Metadata = *p.Metadata
				}
				commit.Offsets, codes = append(commit.Offsets, o), append(codes, &answers[i].ErrorCode)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers})
	}
	if len(codes) > 0 {
		for i, err := range c.Groups.CommitOffsets(c.ctx, commit) {
			*codes[i] = kafkaerr.Code(err)
		}
	}
	return resp
}

// offsetsTopic authorizes and finds the topic that a request about offsets names. An unknown name gives nil and no refusal.
func (c *call) offsetsTopic(op kmsg.ACLOperation, byID bool, name string, id [16]byte) (*metadata.Topic, *kerr.Error) {
	if byID {
		topic := c.image.TopicByID(id)
		if topic == nil {
			return nil, kerr.UnknownTopicID
		}
		name = topic.Name
	}
	if !c.allowTopic(op, name) {
		return nil, kerr.TopicAuthorizationFailed
	}
	return c.image.Topic(name), nil
}
