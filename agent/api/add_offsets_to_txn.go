package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/txn"
	"firn/metadata"
)

// addOffsetsToTxn serves versions 0 to 4.
func (c *call) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
	resp.ErrorCode = fencingCode(c.addOffsets(req), req.Version >= 2)
	return resp
}

func (c *call) addOffsets(req *kmsg.AddOffsetsToTxnRequest) error {
	if err := c.allowTransactionalOffsets(req.TransactionalID, req.Group); err != nil {
		return err
	}
	if c.Groups.PartitionFor(req.Group) < 0 {
		// A producer sends this before it looks for the group's coordinator, which is what usually makes the topic.
		_ = c.createInternalTopic(metadata.OffsetsTopic)
	}
	offsets := txn.TopicPartition{Topic: metadata.OffsetsTopic, Index: c.Groups.PartitionFor(req.Group)}
	if offsets.Index < 0 {
		return kerr.CoordinatorNotAvailable
	}
	p := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	return c.Transactions.Add(c.ctx, req.TransactionalID, p, []txn.TopicPartition{offsets}, false)
}

func (c *call) allowTransactionalOffsets(transactionalID, group string) error {
	switch {
	case !c.allowTransaction(kmsg.ACLOperationWrite, transactionalID):
		return kerr.TransactionalIDAuthorizationFailed
	case !c.allowGroup(kmsg.ACLOperationRead, group):
		return kerr.GroupAuthorizationFailed
	default:
		return nil
	}
}
