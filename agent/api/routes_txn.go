package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

func transactionRoutes() []route {
	return []route{
		handle(0, 5, (*call).initProducerID),
		handle(0, 5, (*call).addPartitionsToTxn),
		handle(0, 4, (*call).addOffsetsToTxn),
		handle(0, 5, (*call).endTxn),
		handle(1, 2, (*call).writeTxnMarkers),
		handle(0, 6, (*call).txnOffsetCommit),
		handle(0, 0, (*call).describeProducers),
		handle(0, 0, (*call).describeTransactions),
		handle(0, 2, (*call).listTransactions),
	}
}

// abortableCode gives a client that is older than TRANSACTION_ABORTABLE the code that it knows.
func abortableCode(code int16, old bool) int16 {
	if old && code == kerr.TransactionAbortable.Code {
		return kerr.InvalidTxnState.Code
	}
	return code
}

// fencingCode is the code of err for a client that may be older than PRODUCER_FENCED.
func fencingCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return kafkaerr.Code(err)
}
