package txn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/wire/batch"
)

// TopicPartition names a partition in a transaction.
type TopicPartition struct {
	Topic string
	Index int32
}

func (p TopicPartition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

func comparePartitions(a, b TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// Producer is a producer id at one of its epochs.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer stands where a request or an answer names none.
var NoProducer = Producer{ID: -1, Epoch: -1}

// lastUsableEpoch leaves one epoch above it for the marker that ends the last transaction.
const lastUsableEpoch = math.MaxInt16 - 1

const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

// State is all that the log holds about one transactional id. Each record replaces the whole of it.
type State struct {
	Producer  Producer
	Phase     kmsg.TransactionState
	TimeoutMs int32
	// Partitions are sorted, and never changed in place.
	Partitions         []TopicPartition
	StartMs, UpdatedMs int64

	// previousID is the producer id that ran out of epochs, and nextID the one to take over once the markers are written.
	previousID, nextID int64
	// version2 says that the last change followed transaction.version 2, where ending a transaction bumps the epoch.
	version2 bool
	// lastEpoch is the epoch whose holder may not have heard of the last bump, or -1. Kafka's record has no field for it.
	lastEpoch int16
}

func (s *State) ending() bool    { return s.Phase == prepareCommit || s.Phase == prepareAbort }
func (s *State) committed() bool { return s.Phase == prepareCommit || s.Phase == completeCommit }
func (s *State) decided() bool   { return s.Phase != empty && s.Phase != ongoing }

func (s *State) includes(p TopicPartition) bool {
	_, found := slices.BinarySearchFunc(s.Partitions, p, comparePartitions)
	return found
}

// marker is what the partitions of an ending transaction get.
func (s *State) marker(coordinatorEpoch int32) batch.Marker {
	return batch.Marker{
		ProducerID: s.Producer.ID, ProducerEpoch: s.Producer.Epoch, CoordinatorEpoch: coordinatorEpoch,
		Commit: s.committed(), Bumped: s.version2, DecidedMs: s.UpdatedMs,
	}
}

// Versions of Kafka's TransactionLogKey and TransactionLogValue.
const (
	keyVersion   = 0
	valueVersion = 1
)

func encodeKey(transactionalID string) []byte {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: transactionalID}
	return key.AppendTo(nil)
}

func (s *State) record(transactionalID string) coordinator.Record {
	v := kmsg.NewTxnMetadataValue()
	v.Version = valueVersion
	v.ProducerID, v.ProducerEpoch = s.Producer.ID, s.Producer.Epoch
	v.PreviousProducerID, v.NextProducerID = s.previousID, s.nextID
	v.State, v.TimeoutMillis = s.Phase, s.TimeoutMs
	v.StartTimestamp, v.LastUpdateTimestamp = s.StartMs, s.UpdatedMs
	if s.version2 {
		v.ClientTransactionVersion = 2
	}
	v.Topics = s.Topics()
	return coordinator.Record{Key: encodeKey(transactionalID), Value: v.AppendTo(make([]byte, 0, 128))}
}

// Topics groups the partitions by topic.
func (s *State) Topics() []kmsg.TxnMetadataValueTopic {
	var topics []kmsg.TxnMetadataValueTopic
	for _, p := range s.Partitions {
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.Topic {
			topics = append(topics, kmsg.TxnMetadataValueTopic{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}

// decodeRecord returns a nil State for a tombstone.
func decodeRecord(r coordinator.Record) (transactionalID string, s *State, err error) {
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(r.Key); key.Version != keyVersion || err != nil {
		return "", nil, unreadable("key", key.Version, keyVersion, err)
	}
	if r.Value == nil {
		return key.TransactionalID, nil, nil
	}
	var v kmsg.TxnMetadataValue
	if err := v.ReadFrom(r.Value); v.Version != valueVersion || err != nil {
		return "", nil, unreadable("value", v.Version, valueVersion, err)
	}
	if v.State < empty || v.State > completeAbort {
		return "", nil, errors.New("a transaction record has an unknown state")
	}
	s = &State{
		Producer: Producer{v.ProducerID, v.ProducerEpoch}, Phase: v.State, TimeoutMs: v.TimeoutMillis,
		StartMs: v.StartTimestamp, UpdatedMs: v.LastUpdateTimestamp,
		previousID: v.PreviousProducerID, nextID: v.NextProducerID, version2: v.ClientTransactionVersion >= 2, lastEpoch: -1,
	}
	for _, t := range v.Topics {
		for _, index := range t.Partitions {
			s.Partitions = append(s.Partitions, TopicPartition{t.Topic, index})
		}
	}
	slices.SortFunc(s.Partitions, comparePartitions)
	if s.version2 && s.decided() {
		s.lastEpoch = s.Producer.Epoch - 1
		if s.Producer.Epoch == 0 {
			s.lastEpoch = lastUsableEpoch
		}
	}
	return key.TransactionalID, s, nil
}

func unreadable(part string, version, known int16, err error) error {
	if version != known {
		return fmt.Errorf("the %s of a transaction record has version %d, but this Firn reads version %d; upgrade it", part, version, known)
	}
	return fmt.Errorf("read the %s of a transaction record: %w", part, err)
}
