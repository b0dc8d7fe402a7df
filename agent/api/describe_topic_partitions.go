package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

type describedTopic = kmsg.DescribeTopicPartitionsResponseTopic

func (c *call) describeTopicPartitions(req *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	fail := func(name string, err *kerr.Error) {
		resp.Topics = append(resp.Topics, describedTopic{Topic: &name, ErrorCode: err.Code, AuthorizedOperations: operationsOmitted})
	}
	names, cursor := c.topicsToDescribe(req), orZero(req.Cursor)
	start, found := slices.BinarySearch(names, cursor.Topic)
	if cursor.Partition < 0 || req.Cursor != nil && len(req.Topics) > 0 && !found {
		for _, t := range req.Topics {
			fail(t.Topic, kerr.InvalidRequest)
		}
		return resp
	}
	room := max(min(int(req.ResponsePartitionLimit), c.image.Settings().MaxRequestPartitionSizeLimit), 1)
	unreachable := c.unreachableAgents()
	for _, name := range names[start:] {
		switch t := c.image.Topic(name); {
		case !c.allowTopic(kmsg.ACLOperationDescribe, name):
			fail(name, kerr.TopicAuthorizationFailed)
		case resp.NextCursor != nil:
		case room == 0:
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
		case t == nil:
			code := kafkaerr.Code(cmp.Or(controller.CheckTopicName(name), error(kerr.UnknownTopicOrPartition)))
			resp.Topics = append(resp.Topics, describedTopic{Topic: &name, ErrorCode: code, AuthorizedOperations: c.topicOperations(name)})
		default:
			first := 0
			if name == cursor.Topic {
				first = min(int(cursor.Partition), len(t.Partitions))
			}
			end := min(first+room, len(t.Partitions))
			room -= end - first
			resp.Topics = append(resp.Topics, c.describePartitions(t, first, end, unreachable))
			if end < len(t.Partitions) {
				resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(end)}
			}
		}
	}
	return resp
}

func (c *call) topicsToDescribe(req *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	if len(req.Topics) == 0 {
		for t := range c.image.Topics() {
			if c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, t.Name) {
				names = append(names, t.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *call) describePartitions(t *metadata.Topic, first, end int, unreachable []int32) describedTopic {
	out := describedTopic{Topic: &t.Name, TopicID: t.ID, IsInternal: t.Internal, AuthorizedOperations: c.topicOperations(t.Name)}
	for index := first; index < end; index++ {
		p := t.Partitions[index]
		described := kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: int32(index), LeaderID: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
			// Null would mean that eligible replicas are not tracked.
			EligibleLeaderReplicas: append([]int32{}, p.Electable...), LastKnownELR: append([]int32{}, p.Damaged...),
			OfflineReplicas: c.offlineReplicas(p, unreachable),
		}
		if slices.Contains(described.OfflineReplicas, p.Leader) {
			described.LeaderID = metadata.NoLeader
		}
		out.Partitions = append(out.Partitions, described)
	}
	return out
}
