package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

// describeTransactions serves version 0.
func (c *call) describeTransactions(req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	var r repeats
	for _, id := range req.TransactionalIDs {
		r.add(askedFor{name: id})
	}
	if c.refuseRepeats(r) {
		return nil
	}
	resp := req.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	for _, id := range req.TransactionalIDs {
		answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		answer.ErrorCode = kafkaerr.Code(c.describeTransaction(&answer))
		resp.TransactionStates = append(resp.TransactionStates, answer)
	}
	return resp
}

func (c *call) describeTransaction(answer *kmsg.DescribeTransactionsResponseTransactionState) error {
	if !c.allowTransaction(kmsg.ACLOperationDescribe, answer.TransactionalID) {
		return kerr.TransactionalIDAuthorizationFailed
	}
	s, err := c.Transactions.Describe(c.ctx, answer.TransactionalID)
	if err != nil {
		return err
	}
	c.list(len(s.Partitions))
	answer.State, answer.TimeoutMillis, answer.StartTimestamp = s.Phase.String(), s.TimeoutMs, s.StartMs
	answer.ProducerID, answer.ProducerEpoch = s.Producer.ID, s.Producer.Epoch
	for _, t := range s.Topics() {
		if c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, t.Topic) {
			answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: t.Topic, Partitions: t.Partitions})
		}
	}
	return nil
}
