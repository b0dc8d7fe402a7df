package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata/controller"
	"firn/tier/producer"
	"firn/wire/kafkaerr"
)

// describeProducers serves version 0. Any replica answers.
func (c *call) describeProducers(req *kmsg.DescribeProducersRequest) kmsg.Response {
	var r repeats
	for _, t := range req.Topics {
		r.addPartitions(askedFor{name: t.Topic}, t.Partitions)
	}
	if c.refuseRepeats(r) {
		return nil
	}
	resp := req.ResponseKind().(*kmsg.DescribeProducersResponse)
	for _, t := range req.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			producers, err := c.producersOf(t.Topic, index)
			c.list(len(producers))
			answer := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: kafkaerr.Code(err), ErrorMessage: kafkaerr.Message(err)}
			for _, p := range producers {
				answer.ActiveProducers = append(answer.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
					ProducerID: p.ProducerID, ProducerEpoch: int32(p.ProducerEpoch), LastSequence: p.LastSequence,
					LastTimestamp: p.LastTimestamp, CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TransactionStart,
				})
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *call) producersOf(topic string, index int32) ([]producer.Description, error) {
	if err := controller.CheckTopicName(topic); err != nil {
		return nil, err
	}
	t, err := c.topicFor(kmsg.ACLOperationRead, topicRef{name: topic}, false)
	if err != nil {
		return nil, err
	}
	p, _, err := c.leaderView(t, index, -1)
	if err != nil && p != nil {
		_, err = p.View(-1, true)
	}
	if err != nil {
		return nil, err
	}
	return p.Producers(), nil
}
