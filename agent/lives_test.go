package agent_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"firn/agent/agenttest"
	"firn/agent/recovery"
	"firn/metadata/store"
	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
)

const topic = "orders"

var smallInternalTopics = []string{"offsets.topic.num.partitions=2", "transaction.state.log.num.partitions=2"}

func producer(f *agenttest.Fleet, options ...kgo.Opt) *kgo.Client {
	return f.Client(append(options, kgo.DefaultProduceTopic(topic), kgo.AllowAutoTopicCreation())...)
}

func produce(t *testing.T, client *kgo.Client, values ...string) {
	t.Helper()
	for _, value := range values {
		require.NoError(t, client.ProduceSync(within(t, patience), kgo.StringRecord(value)).FirstErr())
	}
}

// requireLog reads the committed records from the start, until it has as many as are wanted.
func requireLog(t *testing.T, f *agenttest.Fleet, want ...string) {
	t.Helper()
	client := f.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	var got []string
	for ctx := within(t, patience); len(got) < len(want) && ctx.Err() == nil; {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	require.Equal(t, want, got)
}

func commitOffset(t *testing.T, client *kgo.Client, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.NoError(c, kadm.NewClient(client).CommitAllOffsets(within(t, patience), "readers", offsets))
	}, patience, 50*time.Millisecond)
}

func requireOffset(t *testing.T, f *agenttest.Fleet, want int64) {
	t.Helper()
	admin := kadm.NewClient(f.Client())
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		offsets, err := admin.FetchOffsets(within(t, patience), "readers")
		require.NoError(c, err)
		require.Equal(c, want, offsets[topic][0].At)
	}, patience, 50*time.Millisecond)
}

func TestStoppingEveryAgentLosesNothingAndFreesTheirDisks(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{Agents: 3, Settings: smallInternalTopics})
	client := producer(f, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	// The records are too long to be parked in a pack, and the offsets are not.
	long := []string{strings.Repeat("a", 600<<10), strings.Repeat("b", 600<<10)}
	produce(t, client, long...)
	commitOffset(t, client, 1)
	f.Stop(0, 1, 2)

	require.NoError(t, os.RemoveAll(f.Configs[0].DataDir))
	f.Restart(0, 1)
	requireLog(t, f, long...)
	requireOffset(t, f, 1)
	_, err := recovery.Survey(t.Context(), f.Bucket)
	require.NoError(t, err)
	f.Stop(0, 1)
	_, err = recovery.Run(t.Context(), f.Bucket, 0)
	require.ErrorIs(t, err, store.ErrParked)
}

func TestShortTailsParkWithoutSegmentObjectsAndSurviveARecovery(t *testing.T) {
	t.Parallel()
	const partitions = 20
	f := agenttest.Start(t, agenttest.Options{Settings: []string{fmt.Sprint("num.partitions=", partitions)}})
	var records []*kgo.Record
	for partition := range int32(partitions) {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte("a")})
	}
	require.NoError(t, producer(f, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(within(t, patience), records...).FirstErr())
	f.Bucket.SetHook(func(_ context.Context, call buckettest.Call, do func() error) error {
		if call.Op == buckettest.Put && strings.HasPrefix(call.Key, "topics/") {
			return buckettest.ErrDown
		}
		return do()
	})
	want := slices.Repeat([]string{"a"}, partitions)
	for range 2 {
		f.Stop(0)
		f.Restart(0)
		requireLog(t, f, want...)
	}
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(f.Configs[0].DataDir, "spent"))
		return os.IsNotExist(err)
	}, patience, 10*time.Millisecond, "the logs of earlier lives stay")

	f.Halt(0)
	f.Bucket.SetHook(nil)
	_, err := recovery.Run(t.Context(), f.Bucket, 0)
	require.NoError(t, err)
	f.Restart(0)
	requireLog(t, f, want...)
}

func TestALostParkedPackCostsOnlyItsOwnRecords(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{Settings: smallInternalTopics})
	long := []string{strings.Repeat("a", 600<<10), strings.Repeat("b", 600<<10)}
	produce(t, producer(f, kgo.ProducerBatchCompression(kgo.NoCompression())), long...)
	f.Stop(0)
	f.Restart(0)
	produce(t, producer(f), "lost")
	f.Stop(0)
	_, err := recovery.Survey(t.Context(), f.Bucket)
	require.ErrorIs(t, err, store.ErrParked)
	require.NoError(t, f.Bucket.List(t.Context(), "tails/", func(pack bucket.Object) error { return f.Bucket.Delete(t.Context(), pack.Key) }))

	f.Restart(0)
	f.Stop(0) // parks although the partition is offline
	report, err := recovery.Run(t.Context(), f.Bucket, 0)
	require.NoError(t, err)
	require.EqualValues(t, 2, report.Partitions[0].End)
	require.EqualValues(t, 3, report.Partitions[0].ParkedEnd)
	f.Restart(0)
	produce(t, producer(f), "after")
	requireLog(t, f, append(long, "after")...)
}

func TestAParkCutShortAfterAnyWriteToTheBucketLosesNothing(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{Agents: 3})
	var written []string
	for allowed, parked := int64(1), false; !parked; allowed++ {
		require.Less(t, allowed, int64(50), "the park never finished")
		written = append(written, fmt.Sprint("before write ", allowed))
		produce(t, producer(f), written[len(written)-1])
		if parked = stopUntilWrite(t, f, allowed); parked {
			for _, config := range f.Configs {
				require.NoError(t, os.RemoveAll(config.DataDir))
			}
		}
		f.Restart(0, 1, 2)
		requireLog(t, f, written...)
	}
}

// stopUntilWrite stops every agent, and halts them once the bucket has taken so many writes, the last unanswered.
func stopUntilWrite(t *testing.T, f *agenttest.Fleet, allowed int64) (parked bool) {
	ctx, crash := context.WithCancel(within(t, patience))
	defer crash()
	var writes atomic.Int64
	f.Bucket.SetHook(func(_ context.Context, call buckettest.Call, do func() error) error {
		if call.Op != buckettest.Put && call.Op != buckettest.PutIf {
			return do()
		}
		switch count := writes.Add(1); {
		case count < allowed:
			return do()
		case count == allowed:
			_ = do()
			crash()
		}
		return buckettest.ErrDown
	})
	defer f.Bucket.SetHook(nil)
	var stops errgroup.Group
	for _, a := range f.Agents {
		stops.Go(func() error { return a.Stop(ctx) })
	}
	err := stops.Wait()
	require.NotErrorIs(t, ctx.Err(), context.DeadlineExceeded)
	return err == nil && ctx.Err() == nil
}

func TestADrainThatCannotReachTheBucketNamesWhatIsOnlyOnDisk(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{})
	produce(t, producer(f), "first")
	f.Bucket.SetDown(true)
	produce(t, producer(f), "second")
	require.ErrorContains(t, f.Agents[0].Stop(within(t, time.Second)), topic+"-0")

	f.Restart(0)
	produce(t, producer(f), "third")
	requireLog(t, f, "first", "second", "third")
}

func TestRecoveryRestoresWhatReachedTheBucketAndSetsOldLogsAside(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{Settings: smallInternalTopics})
	client := producer(f)
	produce(t, client, "a", "b")
	commitOffset(t, client, 1000)
	unfinished := producer(f, kgo.TransactionalID("unfinished"), kgo.TransactionTimeout(10*time.Minute))
	require.NoError(t, unfinished.BeginTransaction())
	produce(t, unfinished, "never committed")
	require.NoError(t, f.Agents[0].Replicas().Store().Pack(t.Context()))
	require.Eventually(t, func() bool {
		report, err := recovery.Survey(t.Context(), f.Bucket)
		return err == nil && len(report.Partitions) == 5
	}, patience, 50*time.Millisecond)
	f.Bucket.SetDown(true)
	produce(t, client, "lost")
	f.Halt(0)
	f.Bucket.SetDown(false)

	writes := f.Bucket.Count(buckettest.Put, buckettest.PutIf, buckettest.Delete)
	_, err := recovery.Survey(t.Context(), f.Bucket)
	require.NoError(t, err)
	require.Equal(t, writes, f.Bucket.Count(buckettest.Put, buckettest.PutIf, buckettest.Delete))

	report := recoverDespiteCrashes(t, f)
	require.False(t, report.Incomplete())
	f.Restart(0)
	produce(t, producer(f), "after")
	requireLog(t, f, "a", "b", "after")
	requireOffset(t, f, 4) // pulled back to the recovered end: three records and the abort marker
	aside, err := filepath.Glob(filepath.Join(f.Configs[0].DataDir, "set-aside-era-1-*", "logs", topic+"-0"))
	require.NoError(t, err)
	require.Len(t, aside, 1)
}

// recoverDespiteCrashes lets each run make one more write than the last before the bucket goes away.
func recoverDespiteCrashes(t *testing.T, f *agenttest.Fleet) *recovery.Report {
	for allowed := range 100 {
		view := buckettest.Wrap(f.Bucket)
		view.SetHook(func(_ context.Context, _ buckettest.Call, do func() error) error {
			if view.Count(buckettest.Put, buckettest.PutIf) > allowed {
				return fmt.Errorf("crashed: %w", buckettest.ErrDown)
			}
			return do()
		})
		report, err := recovery.Run(t.Context(), view, 0)
		if err == nil {
			return report
		}
		require.ErrorIs(t, err, buckettest.ErrDown)
	}
	require.FailNow(t, "the recovery never finished")
	return nil
}
