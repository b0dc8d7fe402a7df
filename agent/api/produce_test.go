package api_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/agenttest"
	"firn/wire/batch"
)

func TestProduceAtEveryVersionAndAcks(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 1)
	var next int64
	for version := int16(3); version <= 13; version++ {
		for _, acks := range []int16{0, 1, -1} {
			// Large enough for the check that walks a request before it is decoded.
			req := c.produceRequest(0, recordsOf(now(), "a", strings.Repeat("b", 250_000)))
			req.Version, req.Acks = version, acks
			if acks == 0 {
				c.Send(req)
			} else {
				result := c.produced(req)
				require.Equal(t, []int64{0, next, -1}, []int64{int64(result.ErrorCode), result.BaseOffset, result.LogAppendTime})
			}
			next += 2
		}
	}
	require.Equal(t, next, c.offsetAt(0, -1).Offset)
}

func TestW8RefusedProduceStoresNothingAndReportsNoOffset(t *testing.T) {
	t.Parallel()
	fleet := agenttest.Start(t, agenttest.Options{})
	c := newTopic(t, fleet, 1, "max.message.bytes", "1000")
	c.write(0, recordsOf(now(), "first"))
	records := func(b []byte) func(*kmsg.ProduceRequest) {
		return func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Records = b }
	}
	flipped := recordsOf(now(), "value")
	flipped[len(flipped)-2] ^= 1
	transactional := batch.Build(batch.Producer{ID: 7, Transactional: true}, []batch.Record{{Timestamp: now()}})

	for want, spoil := range map[*kerr.Error]func(*kmsg.ProduceRequest){
		kerr.CorruptMessage:                     records(flipped),
		kerr.MessageTooLarge:                    records(recordsOf(now(), strings.Repeat("x", 1000))),
		kerr.InvalidTimestamp:                   records(recordsOf(now()+2*3600_000, "from the future")),
		kerr.InvalidRecord:                      records(nil),
		kerr.TransactionalIDAuthorizationFailed: records(transactional),
		kerr.InvalidRequiredAcks:                func(r *kmsg.ProduceRequest) { r.Acks = 2 },
		kerr.UnknownTopicID:                     func(r *kmsg.ProduceRequest) { r.Topics[0].TopicID[0]++ },
		kerr.UnknownTopicOrPartition:            func(r *kmsg.ProduceRequest) { r.Topics[0].Partitions[0].Partition = 1 },
	} {
		req := c.produceRequest(0, recordsOf(now(), "value"))
		spoil(req)
		result := c.produced(req)
		require.Equal(t, want, kerr.TypedErrorForCode(result.ErrorCode))
		require.EqualValues(t, -1, result.BaseOffset)
	}
	require.EqualValues(t, 1, c.write(0, recordsOf(now(), "second")))
}

func TestW4AnswersLeaveInRequestOrder(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 1)
	poll := c.fetchRequest(0)
	poll.MaxWaitMillis = 200
	fetched := c.Send(poll)
	written := c.Send(c.produceRequest(0, recordsOf(now(), "a")))
	refused := c.Send(c.produceRequest(9, recordsOf(now(), "b")))
	described := c.Send(&kmsg.MetadataRequest{Version: 12})

	require.Empty(t, partitionsOf(fetched())[0].RecordBatches)
	require.Zero(t, written().(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
	require.NotZero(t, refused().(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
	require.Len(t, described().(*kmsg.MetadataResponse).Brokers, 1)
}

func TestW5FailedProduceWithoutAcksClosesTheConnection(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 1)
	req := c.produceRequest(0, recordsOf(now(), "a"))
	req.Acks = 0
	c.Send(req)
	require.Len(t, c.Do(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Brokers, 1)

	req.Topics[0].Partitions[0].Partition = 9
	c.Send(req)
	_, err := c.ReadFrame()
	require.ErrorIs(t, err, io.EOF)
}

func TestProduceThatNamesTooManyPartitionsIsNotDecoded(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 1)
	req := c.produceRequest(0, nil)
	req.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 250_001)
	c.Send(req)
	_, err := c.ReadFrame()
	require.ErrorIs(t, err, io.EOF)
}

func TestTopicSetsTimestampsAndCompression(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 1, "message.timestamp.type", "LogAppendTime", "compression.type", "zstd")
	before := now()
	result := c.produced(c.produceRequest(0, recordsOf(1, "a", "b")))
	require.GreaterOrEqual(t, result.LogAppendTime, before)

	stored := batch.Batch(partitionsOf(c.Do(c.fetchRequest(0)))[0].RecordBatches)
	require.Equal(t, batch.Zstd, stored.Codec())
	require.Equal(t, result.LogAppendTime, stored.MaxTimestamp())
	require.Equal(t, []string{"a", "b"}, valuesOf(t, stored))
}

func TestTopicLimitsTheSizeOfADecompressedRecord(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 1, "max.decompressed.message.bytes", "100")
	small, large := &kgo.Record{Value: make([]byte, 90)}, &kgo.Record{Value: make([]byte, 500)}
	send := func(codec kgo.CompressionCodec, records ...*kgo.Record) error {
		client := c.fleet.Client(kgo.DefaultProduceTopic(c.name), kgo.ProducerBatchCompression(codec), kgo.DisableIdempotentWrite())
		return client.ProduceSync(t.Context(), records...).FirstErr()
	}
	require.NoError(t, send(kgo.GzipCompression(), small, new(*small), new(*small)))
	require.NoError(t, send(kgo.NoCompression(), new(*large)))
	require.ErrorIs(t, send(kgo.GzipCompression(), large), kerr.InvalidRecord)
}

func TestWriteOutsideItsTransactionIsAbortableForClientsThatKnowTheCode(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{Settings: []string{"transaction.state.log.num.partitions=1"}}), 1)
	id, epoch, err := c.fleet.Client(kgo.TransactionalID("job")).ProducerID(t.Context())
	require.NoError(t, err)
	req := c.produceRequest(0, batch.Build(batch.Producer{ID: id, Epoch: epoch, Transactional: true}, []batch.Record{{Timestamp: now()}}))
	req.TransactionID, req.Version = new("job"), 10
	require.Equal(t, kerr.InvalidTxnState.Code, c.produced(req).ErrorCode)
	req.Version = 11
	require.Equal(t, kerr.TransactionAbortable.Code, c.produced(req).ErrorCode)
}

func TestO3NewTopicIsKnownAtOnceThroughEveryAgent(t *testing.T) {
	t.Parallel()
	fleet := agenttest.Start(t, agenttest.Options{Agents: 3})
	var conns []*agenttest.Conn
	for _, address := range fleet.Addresses() {
		conns = append(conns, agenttest.Dial(t, address))
	}
	for i := range 6 {
		c := &topicConn{name: fmt.Sprint("topic-", i)}
		made := askOn[*kmsg.CreateTopicsResponse](conns[i%3], &kmsg.CreateTopicsRequest{
			Version: 7, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: c.name, NumPartitions: 1, ReplicationFactor: -1}},
		}).Topics[0]
		require.Zero(t, made.ErrorCode)
		c.id = made.TopicID
		for _, c.Conn = range conns {
			require.Zero(t, askOn[*kmsg.MetadataResponse](c.Conn, metadataFor(12, false, c.name)).Topics[0].ErrorCode)
			require.Zero(t, askOn[*kmsg.DescribeConfigsResponse](c.Conn, &kmsg.DescribeConfigsRequest{
				Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: c.name}},
			}).Resources[0].ErrorCode)
			require.Contains(t, []int16{0, kerr.NotLeaderForPartition.Code}, c.produced(c.produceRequest(0, recordsOf(now(), "a"))).ErrorCode)
		}
	}
}

func TestFollowerNamesTheLeader(t *testing.T) {
	t.Parallel()
	fleet := agenttest.Start(t, agenttest.Options{Agents: 3})
	c := newTopic(t, fleet, 1)
	leader := fleet.Agents[c.leader()]
	follower := c.at((c.leader() + 1) % 3)

	refused := follower.Do(c.produceRequest(0, recordsOf(now(), "a"))).(*kmsg.ProduceResponse)
	require.Equal(t, kerr.NotLeaderForPartition.Code, refused.Topics[0].Partitions[0].ErrorCode)
	require.Equal(t, leader.ID(), refused.Topics[0].Partitions[0].CurrentLeader.LeaderID)
	require.Equal(t, leader.ID(), refused.Brokers[0].NodeID)

	// Every size of batch reaches the followers, which then serve it.
	for _, size := range []int{10, 10_000, 1_000_000} {
		value := strings.Repeat("x", size)
		poll := c.fetchRequest(c.write(0, recordsOf(now(), value)))
		poll.MaxWaitMillis = 60_000
		require.Equal(t, []string{value}, valuesOf(t, partitionsOf(follower.Do(poll))[0].RecordBatches))
	}

	require.Zero(t, askOn[*kmsg.DescribeProducersResponse](follower.Conn, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: c.name, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ErrorCode)

	fleet.Stop(c.leader())
	stale := c.fetchRequest(0)
	stale.Topics[0].Partitions[0].CurrentLeaderEpoch = 0
	fenced := agenttest.Dial(t, fleet.Addresses()[0]).Do(stale).(*kmsg.FetchResponse)
	hint := partitionsOf(fenced)[0]
	require.Equal(t, kerr.FencedLeaderEpoch.Code, hint.ErrorCode)
	require.Positive(t, hint.CurrentLeader.LeaderEpoch)
	require.Equal(t, hint.CurrentLeader.LeaderID, fenced.Brokers[0].NodeID)

	successor := c.at(fleet.IndexOf(hint.CurrentLeader.LeaderID))
	require.EqualValues(t, 3, successor.write(0, recordsOf(now(), "next")))
	epochEnd := successor.Do(&kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: c.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: 0}},
	}}}).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0]
	require.EqualValues(t, 3, epochEnd.EndOffset)
	next := partitionsOf(successor.Do(c.fetchRequest(3)))[0].RecordBatches
	require.EqualValues(t, hint.CurrentLeader.LeaderEpoch, binary.BigEndian.Uint32(next[12:]))
}

func TestPipelinedBatchDoesNotOvertakeARefusedFirstOne(t *testing.T) {
	t.Parallel()
	fleet := agenttest.Start(t, agenttest.Options{})
	c := newTopic(t, fleet, 1)
	send := func(sequence int32) *kerr.Error {
		records := batch.Build(batch.Producer{ID: 7, BaseSequence: sequence}, []batch.Record{{Timestamp: now()}})
		return kerr.TypedErrorForCode(c.produced(c.produceRequest(1, records)).ErrorCode)
	}
	require.Equal(t, kerr.UnknownTopicOrPartition, send(0))
	_, err := kadm.NewClient(fleet.Client()).UpdatePartitions(t.Context(), 2, c.name)
	require.NoError(t, err)
	require.Equal(t, kerr.OutOfOrderSequenceNumber, send(1))
	require.Nil(t, send(0))
	require.Nil(t, send(1))
}
