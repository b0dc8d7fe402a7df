package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const probeBytes = 1 << 20

// advance notes that a partition has been read up to an offset, and reports whether that is news.
func (co *consumer) advance(id partitionID, next int64) bool {
	s, unfinished := co.remaining[id]
	switch {
	case unfinished && next >= s.end:
		delete(co.remaining, id)
	case unfinished && next > s.from:
		co.remaining[id] = span{from: next, end: s.end}
	default:
		return false
	}
	return true
}

// committed is empty without a group.
func (co *consumer) committed(ctx context.Context) (map[partitionID]int64, error) {
	if co.group == "" {
		return nil, nil
	}
	return co.within(ctx).committedOffsets(co.group)
}

// skipGaps moves past offsets at which no record will arrive: those that were aborted, compacted away or deleted,
// and those that another member of the group has read. A failure only means that it is tried again.
func (co *consumer) skipGaps() (moved bool) {
	ctx, cancel := context.WithTimeout(co.ctx, connectTime)
	defer cancel()
	committed, _ := co.committed(ctx)
	for id, offset := range committed {
		moved = co.advance(id, offset) || moved
	}
	topics, _ := co.admin.ListTopicsWithInternal(ctx, co.topic.Topic)
	byLeader := map[int32][]kmsg.FetchRequestTopicPartition{}
	for id, s := range co.remaining {
		if p, known := topics[id.topic].Partitions[id.index]; known && p.Leader >= 0 {
			asked := kmsg.NewFetchRequestTopicPartition()
			asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = id.index, s.from, probeBytes
			byLeader[p.Leader] = append(byLeader[p.Leader], asked)
		}
	}
	for leader, partitions := range byLeader {
		moved = co.probe(ctx, leader, partitions) || moved
	}
	return moved
}

func (co *consumer) probe(ctx context.Context, leader int32, partitions []kmsg.FetchRequestTopicPartition) (moved bool) {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(quietTime.Milliseconds()), 1, 16*probeBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: co.topic.Topic, TopicID: co.topic.ID, Partitions: partitions}}
	if !co.uncommitted {
		request.IsolationLevel = 1
	}
	response, err := request.RequestWith(ctx, co.kafka.Broker(int(leader)))
	if err != nil || len(response.Topics) == 0 {
		return false
	}
	for _, answer := range response.Topics[0].Partitions {
		id := partitionID{co.topic.Topic, answer.Partition}
		fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
			Offset: co.remaining[id].from, IsolationLevel: co.isolation(), Topic: id.topic, Partition: id.index,
		}, &answer, kgo.DefaultDecompressor(), nil)
		if len(fetched.Records) > 0 {
			next = fetched.Records[0].Offset
		}
		moved = co.advance(id, max(next, answer.LogStartOffset)) || moved
	}
	return moved
}
