package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/group"
	"firn/wire/kafkaerr"
)

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetDeleteResponse)
	if !c.allowGroup(kmsg.ACLOperationDelete, req.Group) {
		resp.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return resp
	}
	var partitions []group.Offset
	var codes []*int16
	for _, t := range req.Topics {
		topic, refusal := c.offsetsTopic(kmsg.ACLOperationRead, false, t.Topic, [16]byte{})
		answers := make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Partition = p.Partition
			switch {
			case refusal != nil:
				answers[i].ErrorCode = refusal.Code
			case topic.Partition(p.Partition) == nil:
				answers[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
			default:
				partitions, codes = append(partitions, group.Offset{Topic: t.Topic, Partition: p.Partition}), append(codes, &answers[i].ErrorCode)
			}
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	errs, err := c.Groups.DeleteOffsets(c.ctx, req.Group, partitions)
	if err != nil {
		resp.ErrorCode, resp.Topics = kafkaerr.Code(err), nil
	}
	for i, err := range errs {
		*codes[i] = kafkaerr.Code(err)
	}
	return resp
}
