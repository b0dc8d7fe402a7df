package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/agent/group"
	"firn/agent/txn"
	"firn/metadata"
	"firn/wire/kafkaerr"
)

// txnOffsetCommit serves versions 0 to 6. From version 5 it adds the group to the transaction; version 6 names topics by id.
func (c *call) txnOffsetCommit(req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
	refusal := c.allowTransactionalOffsets(req.TransactionalID, req.Group)
	var offsets []group.Offset
	var codes []*int16 // where the outcome of each offset goes
	for _, t := range req.Topics {
		topic, topicErr := c.offsetsTopic(kmsg.ACLOperationRead, req.Version >= 6, t.Topic, t.TopicID)
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			answers[i].Partition = p.Partition
			switch {
			case refusal != nil:
				answers[i].ErrorCode = kafkaerr.Code(refusal)
			case topicErr != nil:
				answers[i].ErrorCode = topicErr.Code
			case topic.Partition(p.Partition) == nil:
				answers[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
			default:
				codes = append(codes, &answers[i].ErrorCode)
				offsets = append(offsets, group.Offset{
					Topic: topic.Name, TopicID: topic.ID, Partition: p.Partition,
					Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: orZero(p.Metadata),
				})
			}
		}
		resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: answers})
	}
	if len(offsets) > 0 {
		for i, err := range c.commitInTransaction(req, offsets) {
			*codes[i] = txnOffsetCode(err, req.Version)
		}
	}
	return resp
}

func (c *call) commitInTransaction(req *kmsg.TxnOffsetCommitRequest, offsets []group.Offset) []error {
	if req.Group == "" {
		return slices.Repeat([]error{kerr.InvalidGroupID}, len(offsets))
	}
	partition := txn.TopicPartition{Topic: metadata.OffsetsTopic, Index: c.Groups.PartitionFor(req.Group)}
	guard, verify, err := c.Replicas.GuardTransaction(partition.Topic, partition.Index, req.ProducerID, req.ProducerEpoch)
	if err != nil {
		err = kerr.NotCoordinator
	} else if verify {
		err = c.Transactions.Enrol(c.ctx, req.TransactionalID, req.ProducerID, req.ProducerEpoch, []txn.TopicPartition{partition}, req.Version >= 5)[0]
	}
	if err != nil {
		return slices.Repeat([]error{err}, len(offsets))
	}
	return c.Groups.CommitOffsets(c.ctx, group.Commit{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Version: req.Version, Offsets: offsets,
		Transaction: &coordinator.Transaction{ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch, Guard: guard},
	})
}

// txnOffsetCode gives trouble at the transaction's coordinator a code that makes the client simply try again.
func txnOffsetCode(err error, version int16) int16 {
	switch {
	case !errors.Is(err, kerr.NotEnoughReplicas) && !errors.Is(err, kerr.CoordinatorLoadInProgress):
		return abortableCode(kafkaerr.Code(err), version < 4)
	case version < 2:
		return kerr.CoordinatorNotAvailable.Code
	default:
		return kerr.CoordinatorLoadInProgress.Code
	}
}
