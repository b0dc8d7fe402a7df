package group_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/agenttest"
)

const patience = time.Minute

var settings = []string{"offsets.topic.num.partitions=3", "group.consumer.heartbeat.interval.ms=100", "group.consumer.assignment.interval.ms=0"}

type consumer struct {
	*kgo.Client
	partitions atomic.Int64
}

func joinGroup(f *agenttest.Fleet, options ...kgo.Opt) *consumer {
	c := &consumer{}
	count := func(sign int) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
			c.partitions.Add(int64(sign * len(topics["orders"])))
		}
	}
	c.Client = f.Client(append(options,
		kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(100*time.Millisecond),
		kgo.OnPartitionsAssigned(count(1)), kgo.OnPartitionsRevoked(count(-1)), kgo.OnPartitionsLost(count(-1)))...)
	return c
}

func awaitShare(t *testing.T, share int64, consumers ...*consumer) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, c := range consumers {
			assert.Equal(t, share, c.partitions.Load())
		}
	}, patience, 20*time.Millisecond)
}

func TestClientsMoveBetweenProtocolsAndKeepTheirOffsets(t *testing.T) {
	f := agenttest.Start(t, agenttest.Options{Agents: 1, Settings: settings})
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	producer := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	admin := kadm.NewClient(producer)
	_, err := admin.CreateTopic(ctx, 4, 1, nil, "orders")
	require.NoError(t, err)
	round := int64(0)
	// Each round puts one record in each partition, and the members must see exactly those.
	consumeRound := func(kind string, consumers ...*consumer) {
		awaitShare(t, int64(4/len(consumers)), consumers...)
		for partition := range int32(4) {
			require.NoError(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Partition: partition}).FirstErr())
		}
		for _, c := range consumers {
			for seen := 0; seen < 4/len(consumers); {
				records := c.PollFetches(ctx).Records()
				require.NoError(t, ctx.Err())
				for _, record := range records {
					require.Equal(t, round, record.Offset)
					seen++
				}
			}
			require.NoError(t, c.CommitUncommittedOffsets(ctx))
		}
		round++
		listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, producer)
		require.NoError(t, err)
		require.Equal(t, kind, listed.Groups[0].GroupType)
	}

	eager := joinGroup(f, kgo.Balancers(kgo.RangeBalancer()))
	consumeRound("classic", eager)
	eager.Close()
	first, second := joinGroup(f), joinGroup(f)
	consumeRound("classic", first, second)
	second.Close()
	modern := joinGroup(f, kgo.ServerSideBalancer())
	consumeRound("consumer", first, modern)
	modern.Close()
	consumeRound("classic", first)
	first.Close()
	first, second = joinGroup(f, kgo.ServerSideBalancer()), joinGroup(f, kgo.ServerSideBalancer())
	consumeRound("consumer", first, second)
	first.Close()
	second.Close()

	offsets, err := admin.FetchOffsets(ctx, "billing")
	require.NoError(t, err)
	require.Len(t, offsets["orders"], 4)
	offsets.Each(func(o kadm.OffsetResponse) { require.Equal(t, round, o.At) })
	_, err = admin.DeleteGroup(ctx, "billing")
	require.NoError(t, err)
}

func TestOffsetsRoundTripAtEveryVersion(t *testing.T) {
	f := agenttest.Start(t, agenttest.Options{Agents: 1, Settings: settings})
	topic, err := kadm.NewClient(f.Client()).CreateTopic(t.Context(), 1, 1, nil, "orders")
	require.NoError(t, err)
	conn := agenttest.Dial(t, f.Addresses()[0])
	require.Zero(t, conn.Do(&kmsg.FindCoordinatorRequest{CoordinatorKey: "billing"}).(*kmsg.FindCoordinatorResponse).ErrorCode)
	for version := int16(1); version <= 10; version++ {
		commit := &kmsg.OffsetCommitRequest{Version: max(version, 2), Group: "billing", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "orders", TopicID: topic.ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: int64(version)}, {Partition: 1}}},
		}}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			answers := conn.Do(commit).(*kmsg.OffsetCommitResponse).Topics[0].Partitions
			assert.Equal(t, []int16{0, kerr.UnknownTopicOrPartition.Code}, []int16{answers[0].ErrorCode, answers[1].ErrorCode})
		}, patience, 10*time.Millisecond)
		fetched := conn.Do(&kmsg.OffsetFetchRequest{
			Version: version, Group: "billing", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: []int32{0}}},
			Groups: []kmsg.OffsetFetchRequestGroup{{Group: "billing", MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{
				{Topic: "orders", TopicID: topic.ID, Partitions: []int32{0}},
			}}},
		}).(*kmsg.OffsetFetchResponse)
		if version < 8 {
			require.EqualValues(t, version, fetched.Topics[0].Partitions[0].Offset)
		} else {
			require.EqualValues(t, version, fetched.Groups[0].Topics[0].Partitions[0].Offset)
		}
	}
}
