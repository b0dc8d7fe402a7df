package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

func (c *call) consumerGroupHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	client := c.groupClient()
	client.CanDescribe = func(topic string) bool { return c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic) }
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	var err error
	switch {
	case !c.allowGroup(kmsg.ACLOperationRead, req.Group):
		err = kerr.GroupAuthorizationFailed
	case slices.ContainsFunc(req.SubscribedTopicNames, func(topic string) bool { return !c.allowTopic(kmsg.ACLOperationDescribe, topic) }):
		err = kerr.TopicAuthorizationFailed
	default:
		resp, err = c.Groups.ConsumerHeartbeat(c.ctx, client, req)
	}
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{Version: req.Version, ErrorCode: kafkaerr.Code(err), ErrorMessage: kafkaerr.Message(err)}
	}
	return resp
}
