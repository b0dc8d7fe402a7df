package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/txn"
	"firn/metadata"
)

// addPartitionsToTxn serves versions 0 to 3 to producers. Versions 4 and 5 are for brokers, and hold many transactions.
func (c *call) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AddPartitionsToTxnResponse)
	if req.Version >= 4 {
		if !c.allowCluster(kmsg.ACLOperationClusterAction) {
			resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
			return resp
		}
		for _, t := range req.Transactions {
			resp.Transactions = append(resp.Transactions, c.addToTransaction(t, req.Version))
		}
		return resp
	}
	only := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
	for _, t := range req.Topics {
		only.Topics = append(only.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	for _, t := range c.addToTransaction(only, req.Version).Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (c *call) addToTransaction(req kmsg.AddPartitionsToTxnRequestTransaction, version int16) kmsg.AddPartitionsToTxnResponseTransaction {
	var partitions []txn.TopicPartition
	for _, t := range req.Topics {
		partitions = appendTxnPartitions(partitions, t.Topic, t.Partitions)
	}
	errs := c.addOrVerify(req, partitions, version >= 4)
	resp := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: req.TransactionalID}
	for _, t := range req.Topics {
		topic := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic}
		for i, index := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
				Partition: index, ErrorCode: fencingCode(errs[i], version >= 2),
			})
		}
		resp.Topics, errs = append(resp.Topics, topic), errs[len(t.Partitions):]
	}
	return resp
}

func appendTxnPartitions(partitions []txn.TopicPartition, topic string, indexes []int32) []txn.TopicPartition {
	for _, index := range indexes {
		partitions = append(partitions, txn.TopicPartition{Topic: topic, Index: index})
	}
	return partitions
}

// addOrVerify takes all the partitions or none.
func (c *call) addOrVerify(req kmsg.AddPartitionsToTxnRequestTransaction, partitions []txn.TopicPartition, fromBroker bool) []error {
	all := func(err error) []error { return slices.Repeat([]error{err}, len(partitions)) }
	if !fromBroker && !c.allowTransaction(kmsg.ACLOperationWrite, req.TransactionalID) {
		return all(kerr.TransactionalIDAuthorizationFailed)
	}
	errs, refused := all(kerr.OperationNotAttempted), false
	for i, p := range partitions {
		switch {
		case !fromBroker && (metadata.IsInternal(p.Topic) || !c.allowTopic(kmsg.ACLOperationWrite, p.Topic)):
			errs[i], refused = kerr.TopicAuthorizationFailed, true
		case c.image.Topic(p.Topic).Partition(p.Index) == nil:
			errs[i], refused = kerr.UnknownTopicOrPartition, true
		}
	}
	producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	switch {
	case refused:
		return errs
	case req.VerifyOnly:
		return c.Transactions.Verify(c.ctx, req.TransactionalID, producer, partitions)
	default:
		return all(c.Transactions.Add(c.ctx, req.TransactionalID, producer, partitions, fromBroker))
	}
}
