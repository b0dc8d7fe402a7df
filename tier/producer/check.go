package producer

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// Origin says who sent a batch, which decides the rules that it must keep.
type Origin uint8

const (
	// FromClient is a Produce request.
	FromClient Origin = iota
	// FromClientV2 is a Produce request under transaction.version 2, where each transaction has an epoch of its own.
	FromClientV2
	// FromRefusedClient is a Produce request of a producer whose first batch was refused and is yet to come again.
	FromRefusedClient
	// FromCoordinator is a marker, or records of an internal topic. Neither has sequences.
	FromCoordinator
	// FromCoordinatorV2 is a marker under transaction.version 2, whose epoch is above that of the records it ends.
	FromCoordinatorV2
)

// Duplicate tells where the log already holds a batch. End is exclusive.
type Duplicate struct{ Base, End, TimestampMs int64 }

// Check decides whether a leader may append b. If duplicate is true the log has it already, at d.
func (s *State) Check(b batch.Batch, origin Origin) (d Duplicate, duplicate bool, err error) {
	id, epoch := b.ProducerID(), b.ProducerEpoch()
	if id < 0 {
		return d, false, nil
	}
	e := s.producers[id]
	if e == nil {
		// The state may have expired, so any sequence goes, except where it must start anew with each transaction.
		if (origin == FromRefusedClient || origin == FromClientV2 && b.IsTransactional()) && b.BaseSequence() != 0 {
			return d, false, outOfOrder(b, 0)
		}
		return d, false, nil
	}
	if epoch < e.epoch {
		return d, false, kafkaerr.New(kerr.InvalidProducerEpoch, "producer %d wrote with epoch %d, but is at epoch %d by now", id, epoch, e.epoch)
	}
	if b.IsControl() {
		return d, false, e.checkMarker(b, origin)
	}
	if origin != FromCoordinator && origin != FromCoordinatorV2 {
		if d, duplicate, err = e.checkSequence(b); duplicate || err != nil {
			return d, duplicate, err
		}
	}
	if e.transactionStart != noTransaction && !b.IsTransactional() {
		return d, false, kafkaerr.New(kerr.InvalidTxnState, "producer %d must end its transaction before it writes outside one", id)
	}
	return d, false, nil
}

func (e *entry) checkSequence(b batch.Batch) (Duplicate, bool, error) {
	first, expected := b.BaseSequence(), int32(0)
	if b.ProducerEpoch() == e.epoch {
		for _, w := range e.recent[:e.count] {
			if w.firstSequence == first && w.lastSequence == b.LastSequence() {
				return Duplicate{w.baseOffset, w.baseOffset + int64(b.LastOffsetDelta()) + 1, w.timestampMs}, true, nil
			}
		}
		expected = (e.lastSequence() + 1) & math.MaxInt32
	}
	if first != expected {
		return Duplicate{}, false, outOfOrder(b, expected)
	}
	return Duplicate{}, false, nil
}

func (e *entry) checkMarker(b batch.Batch, origin Origin) error {
	// A late copy of the last transaction's marker carries the very epoch at which the next one writes.
	if origin == FromCoordinatorV2 && b.ProducerEpoch() == e.epoch && e.transactionStart != noTransaction && e.epoch != math.MaxInt16 {
		return kafkaerr.New(kerr.InvalidProducerEpoch, "the marker of producer %d at epoch %d belongs to an earlier transaction", b.ProducerID(), e.epoch)
	}
	if marker, _ := b.Marker(); marker.CoordinatorEpoch < e.coordinatorEpoch {
		return kafkaerr.New(kerr.TransactionCoordinatorFenced, "the marker of producer %d comes from coordinator epoch %d, but epoch %d has written since",
			b.ProducerID(), marker.CoordinatorEpoch, e.coordinatorEpoch)
	}
	return nil
}

func outOfOrder(b batch.Batch, expected int32) error {
	return kafkaerr.New(kerr.OutOfOrderSequenceNumber, "producer %d at epoch %d sent sequence %d where %d was due",
		b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), expected)
}
