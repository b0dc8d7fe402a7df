package limits

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// padded is a request whose frame has exactly sizeBytes after its length.
func padded(request kmsg.Request, sizeBytes int) []byte {
	frame := make([]byte, 4+sizeBytes)
	copy(frame, frameOf(request))
	binary.BigEndian.PutUint32(frame, uint32(sizeBytes))
	return frame
}

func tryRequestSize(t *testing.T, n *harness.Node, request kmsg.Request, limitBytes int) {
	conn := harness.Dial(t, n.Address)
	write(t, conn, padded(request, limitBytes))
	requireAnswered(t, conn)
	write(t, conn, padded(request, limitBytes+1)[:10])
	requireRefused(t, n, conn, fmt.Sprintf("the limit for %s is %d", kmsg.NameForKey(request.Key()), limitBytes))
}

func TestARequestOverItsSizeIsRefusedBeforeItIsRead(t *testing.T) {
	n := start(t, harness.FirnOptions{}).Nodes[0]
	tryRequestSize(t, n, &kmsg.HeartbeatRequest{}, 128<<10)
	tryRequestSize(t, n, &kmsg.DescribeGroupsRequest{}, 4<<20)
	tryRequestSize(t, n, &kmsg.SyncGroupRequest{}, 16<<20)
	tryRequestSize(t, n, &kmsg.ProduceRequest{Version: 3, Acks: 1}, 100<<20)
}

func produceOfEntries(entries int) kmsg.Request {
	return &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "ordinary", Partitions: make([]kmsg.ProduceRequestTopicPartition, entries-1)},
	}}
}

func TestRequestsOfEmptyEntriesStayWithinTheCap(t *testing.T) {
	f := start(t, harness.FirnOptions{})
	n := f.Nodes[0]
	requireServing(t, f)
	keys := func(count int) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: 9, CoordinatorKeys: make([]string, count)}
	}
	var clients sync.WaitGroup
	for _, frame := range slices.Repeat([][]byte{frameOf(keys(500_000)), frameOf(produceOfEntries(250_000))}, sized(2, 10)) {
		conn := harness.Dial(t, n.Address)
		clients.Go(func() {
			_, writeErr := conn.Write(frame)
			_, readErr := conn.ReadFrame()
			assert.NoError(t, errors.Join(writeErr, readErr))
		})
	}
	clients.Wait()

	// Five million assignments of three bytes each, after the group, generation, member and instance.
	const assignments = 5_000_000
	head := frameOf(&kmsg.SyncGroupRequest{Version: 4})
	crowded := append(binary.AppendUvarint(head[:len(head)-2], assignments+1), slices.Repeat([]byte{1, 1, 0}, assignments+1)...)
	binary.BigEndian.PutUint32(crowded, uint32(len(crowded)-4))
	for cause, frame := range map[string][]byte{
		"a FindCoordinator request has more than 500000 entries": frameOf(keys(500_001)),
		"a Produce request has more than 250000 entries":         frameOf(produceOfEntries(250_001)),
		"a SyncGroup request has more than 500000 entries":       crowded,
	} {
		conn := harness.Dial(t, n.Address)
		write(t, conn, frame)
		requireRefused(t, n, conn, cause)
	}
}

func TestASmallRequestCannotAskForAHugeAnswerByRepeatingItself(t *testing.T) {
	n := start(t, harness.FirnOptions{}).Nodes[0]
	for _, naming := range []func(times int) kmsg.Request{
		func(times int) kmsg.Request {
			return &kmsg.OffsetFetchRequest{Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: make([]int32, times)}}}
		},
		func(times int) kmsg.Request {
			return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: make([]int32, times)}}}
		},
		func(times int) kmsg.Request {
			return &kmsg.DescribeTransactionsRequest{TransactionalIDs: make([]string, times)}
		},
	} {
		conn := harness.Dial(t, n.Address)
		conn.Do(naming(101))
		conn.Send(naming(102))
		requireRefused(t, n, conn, kmsg.NameForKey(naming(0).Key())+" request repeats more than 100")
	}
}

func TestTheLargestBatchesGoToTheBucketAndBack(t *testing.T) {
	valueBytes := sized(20<<20, 99<<20)
	f := start(t, harness.FirnOptions{Agents: sized(1, 3)})
	f.CreateTopic("large", 1, fmt.Sprint("max.message.bytes=", valueBytes+100), "local.retention.bytes=1")
	f.CreateTopic("usual", 1)
	produce := func(topic string, codec kgo.CompressionCodec, valueBytes int) error {
		client := f.Client(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(100<<20), kgo.BrokerMaxWriteBytes(200<<20))
		return client.ProduceSync(patiently(t), &kgo.Record{Topic: topic, Value: make([]byte, valueBytes)}).FirstErr()
	}
	require.NoError(t, produce("large", kgo.NoCompression(), valueBytes))
	require.ErrorIs(t, produce("large", kgo.NoCompression(), valueBytes+100), kerr.MessageTooLarge)
	require.NoError(t, produce("usual", kgo.ZstdCompression(), 64<<20-100))
	require.ErrorIs(t, produce("usual", kgo.ZstdCompression(), 64<<20), kerr.MessageTooLarge)

	parkAndResume(t, f)
	fetches := f.Client(kgo.ConsumeTopics("large"), kgo.BrokerMaxReadBytes(200<<20)).PollFetches(patiently(t))
	require.NoError(t, fetches.Err())
	require.Len(t, fetches.Records(), 1)
	require.True(t, slices.Equal(make([]byte, valueBytes), fetches.Records()[0].Value))
}
