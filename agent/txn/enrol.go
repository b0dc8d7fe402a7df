package txn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

const enrolMethod = "txn.enrol"

type enrolment struct {
	// TransactionalID is bytes because JSON would alter a string that is not UTF-8.
	TransactionalID []byte
	Producer        Producer
	Partitions      []TopicPartition
	Add             bool
}

// Enrol asks the coordinator of a transactional id, on whichever agent, whether the producer may write to partitions.
// With add, as under transaction.version 2, it makes them part of the transaction; otherwise they must be already.
// There is one error for each partition, as Produce reports it.
func (c *Coordinator) Enrol(ctx context.Context, transactionalID string, producerID int64, epoch int16, partitions []TopicPartition, add bool) []error {
	leader := leaderOf(c.options.Fleet.Image(), TopicPartition{metadata.TransactionsTopic, c.PartitionFor(transactionalID)})
	request := enrolment{[]byte(transactionalID), Producer{producerID, epoch}, partitions, add}
	errs := call(ctx, c, leader, enrolMethod, request, len(partitions), c.serveEnrol)
	for i, err := range errs {
		if err != nil {
			errs[i] = forProduce(err, add)
		}
	}
	return errs
}

func (c *Coordinator) serveEnrol(ctx context.Context, e enrolment) (outcomes, error) {
	id := string(e.TransactionalID)
	if e.Add {
		return toOutcomes(repeat(c.Add(ctx, id, e.Producer, e.Partitions, true), len(e.Partitions))), nil
	}
	return toOutcomes(c.Verify(ctx, id, e.Producer, e.Partitions)), nil
}

// forProduce turns a coordinator's error into one that producers expect. They retry NOT_ENOUGH_REPLICAS in place.
func forProduce(err error, version2 bool) error {
	switch kafkaerr.Code(err) {
	case kerr.ProducerFenced.Code:
		return kafkaerr.New(kerr.InvalidProducerEpoch, "%v", err)
	case kerr.ConcurrentTransactions.Code:
		if version2 {
			return err
		}
	case kerr.LeaderNotAvailable.Code, kerr.NotCoordinator.Code, kerr.CoordinatorNotAvailable.Code, kerr.CoordinatorLoadInProgress.Code:
	default:
		return err
	}
	return kafkaerr.New(kerr.NotEnoughReplicas, "the transaction's coordinator could not confirm the write: %v", err)
}
