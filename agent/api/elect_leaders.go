package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

const (
	preferredElection = 0
	uncleanElection   = 1
)

func (c *call) electLeaders(req *kmsg.ElectLeadersRequest) kmsg.Response {
	event := controller.ElectLeaders{Unclean: req.ElectionType == uncleanElection, All: req.Topics == nil}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			event.Partitions = append(event.Partitions, controller.TopicPartition{Topic: t.Topic, Index: index})
		}
	}
	var result controller.Result
	var failure error
	switch {
	case !c.allowCluster(kmsg.ACLOperationAlter):
		failure = kerr.ClusterAuthorizationFailed
	case req.ElectionType != preferredElection && req.ElectionType != uncleanElection:
		failure = kerr.InvalidRequest
	default:
		result, failure = c.submit(req.TimeoutMillis, event)
	}
	if failure != nil {
		result.Partitions = event.Partitions
	}

	resp := &kmsg.ElectLeadersResponse{ErrorCode: kafkaerr.Code(failure)}
	for i, p := range result.Partitions {
		if i == 0 || result.Partitions[i-1].Topic != p.Topic {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: p.Topic})
		}
		out := kmsg.ElectLeadersResponseTopicPartition{Partition: p.Index, ErrorCode: resp.ErrorCode}
		if failure == nil {
			out.ErrorCode, out.ErrorMessage = codeAndMessage(result.Err(i))
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, out)
	}
	if event.All && failure == nil {
		c.addTopicsWithoutElections(resp)
	}
	return resp
}

func (c *call) addTopicsWithoutElections(resp *kmsg.ElectLeadersResponse) {
	_, listed := distinctBy(resp.Topics, func(t kmsg.ElectLeadersResponseTopic) string { return t.Topic })
	for t := range c.image.Topics() {
		if _, ok := listed[t.Name]; !ok {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: t.Name})
		}
	}
}
