package api

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/txn"
	"firn/wire/kafkaerr"
)

// maxTransactionPatternBytes bounds the work of compiling a pattern.
const maxTransactionPatternBytes = 4096

// listTransactions serves versions 0 to 2.
func (c *call) listTransactions(req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListTransactionsResponse)
	wanted, err := transactionFilter(req, time.Now().UnixMilli())
	var states map[string]*txn.State
	if err == nil {
		c.awaitTurn()
		states, err = c.Transactions.List(c.ctx)
	}
	if resp.ErrorCode = kafkaerr.Code(err); err != nil {
		return resp
	}
	for _, name := range req.StateFilters {
		if !slices.Contains(kmsg.TransactionStateStrings(), name) {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(states)) {
		if s := states[id]; wanted(id, s) && c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTransactionalId, id) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: id, ProducerID: s.Producer.ID, TransactionState: s.Phase.String(),
			})
		}
	}
	return resp
}

func transactionFilter(req *kmsg.ListTransactionsRequest, nowMs int64) (func(id string, s *txn.State) bool, error) {
	var pattern *regexp.Regexp
	if text := req.TransactionalIDPattern; text != nil && *text != "" {
		if len(*text) > maxTransactionPatternBytes {
			return nil, kerr.InvalidRegularExpression
		}
		var err error
		if pattern, err = regexp.Compile(*text); err != nil {
			return nil, kerr.InvalidRegularExpression
		}
		pattern.Longest()
	}
	producerWanted, phaseWanted := anyOrOneOf(req.ProducerIDFilters), anyOrOneOf(req.StateFilters)
	return func(id string, s *txn.State) bool {
		return producerWanted(s.Producer.ID) && phaseWanted(s.Phase.String()) &&
			(req.DurationFilterMillis < 0 || nowMs-s.StartMs > req.DurationFilterMillis) &&
			(pattern == nil || pattern.FindString(id) == id)
	}, nil
}

// anyOrOneOf accepts the listed values, or all if none is listed.
func anyOrOneOf[T comparable](values []T) func(T) bool {
	listed := make(map[T]bool, len(values))
	for _, v := range values {
		listed[v] = true
	}
	return func(v T) bool { return len(listed) == 0 || listed[v] }
}
