package api_test

import (
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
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
	req.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 200_001)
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
