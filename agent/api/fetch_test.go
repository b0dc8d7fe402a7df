package api_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent"
	"firn/agent/agenttest"
	"firn/tier/bucket/buckettest"
)

func TestW1FetchAtEveryVersionHasRecordsThatAreNeverNull(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 4)
	c.write(1, recordsOf(now(), "read already"))
	c.write(3, recordsOf(now(), "a", "b"))
	for version := int16(4); version <= 18; version++ {
		req := c.fetchRequest(0, 1, 5, 0, 0)
		req.Version, req.IsolationLevel = version, int8(version%2)
		partitions := partitionsOf(c.Do(req))
		var codes []int16
		for _, p := range partitions {
			require.NotNil(t, p.RecordBatches)
			codes = append(codes, p.ErrorCode)
		}
		require.Equal(t, []int16{0, 0, kerr.OffsetOutOfRange.Code, 0, kerr.UnknownTopicOrPartition.Code}, codes)
		require.Equal(t, []string{"a", "b"}, valuesOf(t, partitions[3].RecordBatches))
		require.Equal(t, []int64{2, 2}, []int64{partitions[3].HighWatermark, partitions[3].LastStableOffset})
	}
}

func TestW6OnlyTheFirstBatchMayExceedTheLimits(t *testing.T) {
	t.Parallel()
	const partitions = 50
	fleet := agenttest.Start(t, agenttest.Options{})
	value := strings.Repeat("x", 1_000_000)
	for tier, configs := range map[string][]string{"disk": nil, "bucket": tiered} {
		c := newTopic(t, fleet, partitions, configs...)
		for index := range int32(partitions) {
			c.write(index, recordsOf(now(), value))
		}
		if configs != nil {
			c.awaitEviction(partitions)
		}
		req := c.fetchRequest(make([]int64, partitions)...)
		req.MaxWaitMillis, req.MaxBytes = 60_000, 1024
		var values []string
		for _, p := range partitionsOf(c.Do(req)) {
			require.Zero(t, p.ErrorCode)
			values = append(values, valuesOf(t, p.RecordBatches)...)
		}
		require.True(t, slices.Equal([]string{value}, values), "%d values from the %s", len(values), tier)
	}
}

func TestFetchWaitsForItsMinimum(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 2)
	req := c.fetchRequest(0, 0)
	req.MaxWaitMillis, req.MinBytes = 80_000, 1000
	fetched := c.at(0).Send(req)
	c.write(0, recordsOf(now(), "small"))
	c.write(1, recordsOf(now(), strings.Repeat("x", 1000)))
	partitions := partitionsOf(fetched())
	require.Equal(t, []string{"small"}, valuesOf(t, partitions[0].RecordBatches))
	require.Len(t, valuesOf(t, partitions[1].RecordBatches), 1)
}

func TestFetchSessionTellsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 3)
	open := c.fetchRequest(0, 0, 0)
	open.SessionEpoch = 0
	opened := c.Do(open).(*kmsg.FetchResponse)
	require.NotZero(t, opened.SessionID)
	require.Len(t, partitionsOf(opened), 3)

	var epoch int32
	next := func(offsets ...int64) *kmsg.FetchRequest {
		epoch++
		req := c.fetchRequest(offsets...)
		req.SessionID, req.SessionEpoch = opened.SessionID, epoch
		return req
	}
	served := func(req *kmsg.FetchRequest) (indexes []int32) {
		for _, p := range partitionsOf(c.Do(req)) {
			if len(p.RecordBatches) > 0 {
				indexes = append(indexes, p.Partition)
			}
		}
		return indexes
	}
	require.Empty(t, partitionsOf(c.Do(next())))
	c.write(1, recordsOf(now(), "a"))
	require.Equal(t, []int32{1}, served(next()))
	require.Equal(t, []int32{1}, served(next()), "the client has not moved on")
	require.Empty(t, partitionsOf(c.Do(next(-1, 1))))

	// Under a tight limit the partitions take turns.
	c.write(0, recordsOf(now(), "b"))
	c.write(2, recordsOf(now(), "c"))
	var turns []int32
	for range 4 {
		req := next()
		req.MaxBytes = 1
		turns = append(turns, served(req)...)
	}
	require.Equal(t, []int32{0, 2, 0, 2}, turns)

	forget := next()
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: c.id, Partitions: []int32{0}}}
	require.Equal(t, []int32{2}, served(forget))

	epoch++
	require.Equal(t, kerr.InvalidFetchSessionEpoch.Code, c.Do(next()).(*kmsg.FetchResponse).ErrorCode)
	require.Equal(t, kerr.FetchSessionIDNotFound.Code, c.at(0).Do(next()).(*kmsg.FetchResponse).ErrorCode)
}

func TestT4T7SlowBucketStarvesNoPartitionAndDelaysNoHotRead(t *testing.T) {
	t.Parallel()
	const partitions = 50
	fleet := agenttest.Start(t, agenttest.Options{})
	c := newTopic(t, fleet, partitions, tiered...)
	for index := range int32(partitions) {
		c.write(index, recordsOf(now(), "old"))
	}
	c.awaitEviction(partitions)
	hot := newTopic(t, fleet, 1)
	hot.write(0, recordsOf(now(), "new"))

	stalled := make(chan struct{})
	fleet.Bucket.SetHook(func(ctx context.Context, call buckettest.Call, do func() error) error {
		if strings.HasSuffix(call.Key, ".seg") {
			select {
			case <-stalled:
			case <-ctx.Done():
			}
		}
		return do()
	})
	req := c.fetchRequest(make([]int64, partitions)...)
	req.MaxWaitMillis = 80_000
	mixed := *req
	mixed.Topics = slices.Concat(req.Topics, hot.fetchRequest(0).Topics)
	require.Equal(t, []string{"new"}, valuesOf(t, partitionsOf(c.Do(&mixed))[partitions].RecordBatches))

	close(stalled)
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(partitionsOf(c.Do(req)), func(p kmsg.FetchResponseTopicPartition) bool {
			return !slices.Equal([]string{"old"}, valuesOf(t, p.RecordBatches))
		})
	}, time.Minute, 20*time.Millisecond)
}

func TestListOffsetsAcrossTiersAndDeleteRecords(t *testing.T) {
	t.Parallel()
	c := newTopic(t, agenttest.Start(t, agenttest.Options{}), 1, tiered...)
	require.EqualValues(t, -1, c.offsetAt(0, -5).Offset, "nothing is in the bucket yet")
	base := now() - 10_000
	c.write(0, recordsOf(base, "a", "b"))
	c.write(0, recordsOf(base+500, "c", "d"))
	c.write(0, recordsOf(base+100, "e"))
	c.awaitEviction(1)
	for timestamp, want := range map[int64]int64{
		-1: 5, -2: 0, -3: 3, -4: 5, -5: 4, -6: 5, 0: 0, base + 1: 1, base + 100: 2, base + 501: 3, base + 502: -1,
	} {
		require.Equal(t, want, c.offsetAt(0, timestamp).Offset, "timestamp %d", timestamp)
	}
	require.Equal(t, kerr.UnsupportedVersion.Code, c.offsetAt(0, -7).ErrorCode)

	deleteBelow := func(offset int64) kmsg.DeleteRecordsResponseTopicPartition {
		return c.Do(&kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: c.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}},
		}}}).(*kmsg.DeleteRecordsResponse).Topics[0].Partitions[0]
	}
	require.Equal(t, kerr.OffsetOutOfRange.Code, deleteBelow(6).ErrorCode)
	require.EqualValues(t, 3, deleteBelow(3).LowWatermark)
	require.EqualValues(t, 3, deleteBelow(1).LowWatermark)
	require.Equal(t, kerr.OffsetOutOfRange.Code, partitionsOf(c.Do(c.fetchRequest(2)))[0].ErrorCode)

	c.fleet.Stop(0)
	c.fleet.Restart(0)
	require.EqualValues(t, 3, c.at(0).offsetAt(0, -2).Offset)
	require.EqualValues(t, 3, c.at(0).offsetAt(0, 0).Offset)
}

func TestConsumerIsSentToTheReplicaInItsRack(t *testing.T) {
	t.Parallel()
	racks := []string{"a", "b", "c"}
	fleet := agenttest.Start(t, agenttest.Options{
		Agents:    3,
		Settings:  []string{"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector"},
		Configure: func(index int, config *agent.Config) { config.Rack = racks[index] },
	})
	c := newTopic(t, fleet, 1)
	c.write(0, recordsOf(now(), "a"))
	near := (c.leader() + 1) % 3
	req := c.fetchRequest(0)
	req.Rack, req.MaxWaitMillis = racks[near], 60_000
	redirect := partitionsOf(c.Do(req))[0]
	require.Equal(t, fleet.Agents[near].ID(), redirect.PreferredReadReplica)
	require.Empty(t, redirect.RecordBatches)
	require.Equal(t, []string{"a"}, valuesOf(t, partitionsOf(c.at(near).Do(req))[0].RecordBatches))
}
