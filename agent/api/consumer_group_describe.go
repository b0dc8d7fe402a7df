package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

func (c *call) consumerGroupDescribe(req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ConsumerGroupDescribeResponse)
	for _, id := range distinctGroups(req.Groups) {
		described, err := c.describeConsumerGroup(id)
		if err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.Group, described.ErrorCode, described.ErrorMessage = id, kafkaerr.Code(err), kafkaerr.Message(err)
		} else if req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.groupOperations(id)
		}
		c.list(len(described.Members))
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}

func (c *call) describeConsumerGroup(id string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	if !c.allowGroup(kmsg.ACLOperationDescribe, id) {
		return kmsg.ConsumerGroupDescribeResponseGroup{}, kerr.GroupAuthorizationFailed
	}
	described, err := c.Groups.DescribeConsumer(c.ctx, id)
	for _, member := range described.Members {
		for _, t := range slices.Concat(member.Assignment.TopicPartitions, member.TargetAssignment.TopicPartitions) {
			if !c.allowTopic(kmsg.ACLOperationDescribe, t.Topic) {
				return described, kafkaerr.New(kerr.TopicAuthorizationFailed, "the group reads topics that the client may not describe")
			}
		}
	}
	return described, err
}
