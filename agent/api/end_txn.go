package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/txn"
)

// endTxn serves versions 0 to 5. Version 5 is transaction.version 2: it bumps the producer's epoch.
func (c *call) endTxn(req *kmsg.EndTxnRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.EndTxnResponse)
	next, err := txn.NoProducer, error(kerr.TransactionalIDAuthorizationFailed)
	if c.allowTransaction(kmsg.ACLOperationWrite, req.TransactionalID) {
		p := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		next, err = c.Transactions.End(c.ctx, req.TransactionalID, p, req.Commit, req.Version >= 5)
	}
	resp.ProducerID, resp.ProducerEpoch, resp.ErrorCode = next.ID, next.Epoch, fencingCode(err, req.Version >= 2)
	return resp
}
