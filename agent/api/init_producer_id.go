package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/txn"
)

// initProducerID serves versions 0 to 5. Version 6 adds two-phase commit, which Kafka does not advertise either.
func (c *call) initProducerID(req *kmsg.InitProducerIDRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
	p, err := c.initProducer(req)
	resp.ProducerID, resp.ProducerEpoch, resp.ErrorCode = p.ID, p.Epoch, fencingCode(err, req.Version >= 4)
	return resp
}

func (c *call) initProducer(req *kmsg.InitProducerIDRequest) (txn.Producer, error) {
	id, held := req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	switch {
	case id != nil && !c.allowTransaction(kmsg.ACLOperationWrite, *id):
		return txn.NoProducer, kerr.TransactionalIDAuthorizationFailed
	case id == nil && !c.allowAnyTopic(kmsg.ACLOperationWrite) && !c.allowCluster(kmsg.ACLOperationIdempotentWrite):
		return txn.NoProducer, kerr.ClusterAuthorizationFailed
	case (held.ID == txn.NoProducer.ID) != (held.Epoch == txn.NoProducer.Epoch):
		return txn.NoProducer, kerr.InvalidRequest
	case id == nil:
		return c.Transactions.NewProducer(c.ctx)
	default:
		return c.Transactions.Init(c.ctx, *id, held, req.TransactionTimeoutMillis)
	}
}
