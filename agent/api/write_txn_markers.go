package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/txn"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// writeTxnMarkers serves versions 1 and 2, for `kafka-transactions abort`. Coordinators use the peer link instead.
func (c *call) writeTxnMarkers(req *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.WriteTxnMarkersResponse)
	allowed := c.mayCluster(kmsg.ACLOperationAlter) || c.allowCluster(kmsg.ACLOperationClusterAction)
	for _, m := range req.Markers {
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, t := range m.Topics {
			errs := slices.Repeat([]error{kerr.ClusterAuthorizationFailed}, len(t.Partitions))
			if allowed {
				errs = c.writeMarkers(m, appendTxnPartitions(nil, t.Topic, t.Partitions))
			}
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for i, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: markerCode(errs[i])})
			}
			answer.Topics = append(answer.Topics, topic)
		}
		resp.Markers = append(resp.Markers, answer)
	}
	return resp
}

func (c *call) writeMarkers(m kmsg.WriteTxnMarkersRequestMarker, partitions []txn.TopicPartition) []error {
	if m.ProducerID < 0 || m.ProducerEpoch < 0 {
		return slices.Repeat([]error{kerr.InvalidRequest}, len(partitions))
	}
	return c.Transactions.WriteMarkers(c.ctx, batch.Marker{
		ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, CoordinatorEpoch: m.CoordinatorEpoch,
		Commit: m.Committed, Bumped: m.TransactionVersion >= 2,
	}, partitions)
}

// markerCode hides that the offsets topic is written through its coordinator: the sender knows only leaders.
func markerCode(err error) int16 {
	if errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return kerr.NotLeaderForPartition.Code
	}
	return kafkaerr.Code(err)
}
