package coordinator

import (
	"math"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

// PartitionFor places a key as Kafka does, by Java's string hash. It returns -1 when there are no partitions.
func PartitionFor(key string, partitions int32) int32 {
	if partitions <= 0 {
		return -1
	}
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitions
}

// clientError turns a failure of the log into the code that a coordinator's clients know how to handle.
func clientError(err error) error {
	e := *kafkaerr.From(err)
	switch e.Code {
	case kerr.UnknownTopicOrPartition.Code, kerr.NotEnoughReplicas.Code, kerr.NotEnoughReplicasAfterAppend.Code,
		kerr.RequestTimedOut.Code, kerr.LeaderNotAvailable.Code:
		e.Code = kerr.CoordinatorNotAvailable.Code
	case kerr.NotLeaderForPartition.Code, kerr.KafkaStorageError.Code, kerr.FencedLeaderEpoch.Code, kerr.UnknownLeaderEpoch.Code:
		e.Code = kerr.NotCoordinator.Code
	case kerr.NetworkException.Code:
		e.Code = kerr.CoordinatorLoadInProgress.Code
	case kerr.MessageTooLarge.Code, kerr.RecordListTooLarge.Code:
		e.Code = kerr.UnknownServerError.Code
	}
	return &e
}
