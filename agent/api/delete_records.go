package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

// deleteRecords commits each new log start to the metadata, so that it holds under every later leader.
func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest) kmsg.Response {
	resp := &kmsg.DeleteRecordsResponse{}
	var event controller.DeleteRecords
	var submitted []*kmsg.DeleteRecordsResponseTopicPartition
	for _, t := range req.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: results})
		topic, topicErr := c.topicFor(kmsg.ACLOperationDelete, topicRef{name: t.Topic}, false)
		for i, want := range t.Partitions {
			start, err := controller.LogStart{Offset: -1}, topicErr
			if err == nil {
				start, err = c.newLogStart(topic, want.Partition, want.Offset)
			}
			results[i] = kmsg.DeleteRecordsResponseTopicPartition{
				Partition: want.Partition, LowWatermark: start.Offset, ErrorCode: kafkaerr.Code(err),
			}
			if err == nil {
				event.Partitions, submitted = append(event.Partitions, start), append(submitted, &results[i])
			}
		}
	}
	if len(submitted) == 0 {
		return resp
	}
	result, failure := c.submit(req.TimeoutMillis, event)
	for i, answer := range submitted {
		if failure != nil {
			answer.LowWatermark, answer.ErrorCode = -1, kerr.RequestTimedOut.Code
		} else if err := result.Err(i); err != nil {
			answer.LowWatermark, answer.ErrorCode = -1, kafkaerr.Code(err)
		}
	}
	return resp
}

func (c *call) newLogStart(topic *metadata.Topic, index int32, offset int64) (controller.LogStart, error) {
	refused := controller.LogStart{Offset: -1}
	if topic.Internal {
		return refused, kerr.InvalidTopicException
	}
	_, view, err := c.leaderView(topic, index, -1)
	if err != nil {
		return refused, err
	}
	if !topic.Settings.Delete && topic.Settings.Compact {
		return refused, kerr.PolicyViolation
	}
	if view.Behind && (offset == latestOffset || offset > view.Committed) {
		return refused, kerr.NotLeaderForPartition
	}
	if offset == latestOffset {
		offset = view.Committed
	}
	if offset < 0 || offset > view.Committed {
		return refused, kerr.OffsetOutOfRange
	}
	return controller.LogStart{TopicID: topic.ID, Index: index, LeaderEpoch: view.LeaderEpoch, Offset: max(offset, view.Start)}, nil
}
