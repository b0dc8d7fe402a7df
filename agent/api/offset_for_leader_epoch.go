package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/replica"
	"firn/wire/kafkaerr"
)

func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := &kmsg.OffsetForLeaderEpochResponse{}
	for _, t := range req.Topics {
		answer := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		topic, topicErr := c.topicFor(kmsg.ACLOperationDescribe, topicRef{name: t.Topic}, false)
		for _, want := range t.Partitions {
			result := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: want.Partition, LeaderEpoch: -1, EndOffset: -1}
			var p *replica.Partition
			var view replica.View
			err := topicErr
			if err == nil {
				p, view, err = c.leaderView(topic, want.Partition, want.CurrentLeaderEpoch)
			}
			if err == nil && want.LeaderEpoch > view.LeaderEpoch {
				err = c.confirmLeader(topic.Name, want.Partition)
			}
			if err == nil && want.LeaderEpoch >= 0 {
				result.LeaderEpoch, result.EndOffset = p.Log().EndOfEpoch(want.LeaderEpoch)
			}
			result.ErrorCode = kafkaerr.Code(err)
			answer.Partitions = append(answer.Partitions, result)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}
