package e2e_test

import (
	"context"
	"errors"
	"hash/crc32"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// franz-go goes back to an older leader after six answers that name it, and no client checks a coordinator's age.
func TestADeposedLeaderThatIsCutOffPassesNoVerdictOnClientsOfItsSuccessor(t *testing.T) {
	t.Parallel()
	f := harness.StartFirn(t, harness.FirnOptions{Agents: 3, Proxied: true, Settings: []string{"transaction.state.log.num.partitions=3"}})
	f.WaitVoters()
	f.CreateTopic("orders", 3)
	admin := f.Admin()
	harness.Eventually(t, "there are coordinators", func(ctx context.Context) error { return admin.FindTxnCoordinators(ctx, "billing").Error() })
	before := f.WaitInSync()
	deposed := admin.FindTxnCoordinators(patiently(t), "billing")["billing"].NodeID
	var partition int32
	for before.Topics["orders"].Partitions[partition].Leader != deposed {
		partition++
		require.Less(t, partition, int32(3))
	}
	node, epoch := f.NodeOf(before, deposed), before.Topics["orders"].Partitions[partition].LeaderEpoch
	ask := func(n *harness.Node, request kmsg.Request) kmsg.Response {
		response, err := f.Client(kgo.SeedBrokers(n.Address)).SeedBrokers()[0].Request(patiently(t), request)
		assert.NoError(t, err)
		return response
	}
	write := func(sequence int32) kmsg.Request {
		return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
			Topic: "orders", TopicID: before.Topics["orders"].ID,
			Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: idempotentBatch(sequence)}},
		}}}
	}
	fetch := func(offset int64, lastEpoch int32) kmsg.Request {
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{{Topic: "orders", TopicID: before.Topics["orders"].ID, Partitions: []kmsg.FetchRequestTopicPartition{
			{Partition: partition, CurrentLeaderEpoch: epoch, FetchOffset: offset, LastFetchedEpoch: lastEpoch},
		}}}
		return request
	}
	require.Zero(t, firstCode(ask(node, write(0))))

	f.Isolate(node)
	harness.Eventually(t, "the agent is deposed", func(context.Context) error {
		for _, other := range f.Nodes {
			if other != node && firstCode(ask(other, write(1))) == 0 {
				return nil
			}
		}
		return errors.New("no other agent takes a write")
	})
	var asking sync.WaitGroup
	for request, want := range map[kmsg.Request]*kerr.Error{
		write(2):          kerr.NotLeaderForPartition,
		fetch(2, -1):      kerr.NotLeaderForPartition,
		fetch(2, epoch):   kerr.NotLeaderForPartition,
		fetch(2, epoch+1): kerr.NotLeaderForPartition,
		&kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: epoch, LeaderEpoch: epoch + 1}},
		}}}: kerr.NotLeaderForPartition,
		&kmsg.EndTxnRequest{TransactionalID: "billing", ProducerID: 7, Commit: true}: kerr.NotCoordinator,
	} {
		asking.Go(func() { assert.Equal(t, want, kerr.TypedErrorForCode(firstCode(ask(node, request))), "%+v", request) })
	}
	asking.Wait()
}

func firstCode(response kmsg.Response) int16 {
	switch r := response.(type) {
	case *kmsg.ProduceResponse:
		return r.Topics[0].Partitions[0].ErrorCode
	case *kmsg.FetchResponse:
		return r.Topics[0].Partitions[0].ErrorCode
	case *kmsg.OffsetForLeaderEpochResponse:
		return r.Topics[0].Partitions[0].ErrorCode
	case *kmsg.EndTxnResponse:
		return r.ErrorCode
	}
	return kerr.UnknownServerError.Code
}

// idempotentBatch holds one empty record.
func idempotentBatch(sequence int32) []byte {
	const lengthEnd, checksumEnd = 12, 21
	record := kmsg.Record{Length: 6}
	b := kmsg.RecordBatch{PartitionLeaderEpoch: -1, Magic: 2, ProducerID: 7, FirstSequence: sequence, NumRecords: 1, Records: record.AppendTo(nil)}
	b.FirstTimestamp = time.Now().UnixMilli()
	b.MaxTimestamp = b.FirstTimestamp
	encoded := b.AppendTo(nil)
	b.Length, b.CRC = int32(len(encoded)-lengthEnd), int32(crc32.Checksum(encoded[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}
