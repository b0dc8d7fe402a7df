package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// copier is a consume-transform-produce group of one, which works only when told to.
type copier struct {
	session *kgo.GroupTransactSession
	copied  int64
}

const copierName = "copier"

func newCopier(t *testing.T, c *harness.Cluster, input, output string) *copier {
	session, err := kgo.NewGroupTransactSession(c.Options(kgo.TransactionalID(copierName), kgo.ConsumerGroup(copierName),
		kgo.ConsumeTopics(input), kgo.DefaultProduceTopic(output), onlyCommitted, kgo.FetchMaxWait(500*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(session.Close)
	return &copier{session: session}
}

func (c *copier) copyUntil(t *testing.T, records int64) {
	t.Helper()
	for ctx := patiently(t); c.copied < records; {
		fetches := c.session.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d of %d records", c.copied, records)
		require.NoError(t, c.session.Begin())
		var copies []*kgo.Record
		fetches.EachRecord(func(r *kgo.Record) { copies = append(copies, kgo.KeySliceRecord(r.Key, r.Value)) })
		require.NoError(t, c.session.ProduceSync(ctx, copies...).FirstErr())
		committed, err := c.session.End(ctx, kgo.TryCommit)
		require.NoError(t, err)
		if committed {
			c.copied += int64(len(copies))
		}
	}
}

// fillUntilRefused writes bulk records, without retries, until one gets the retriable storage error. It returns how many were taken.
func (b *bulk) fillUntilRefused(t *testing.T, c *harness.Cluster, from int64) (end int64) {
	t.Helper()
	client := c.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(0), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	for end = from; ; end++ {
		require.Less(t, end*bulkRecordBytes, int64(256<<20), "no write was refused")
		if err := client.ProduceSync(patiently(t), &kgo.Record{Topic: bulkTopic, Value: b.value(end), Timestamp: b.time(end)}).FirstErr(); err != nil {
			require.ErrorIs(t, err, kerr.KafkaStorageError)
			return end
		}
	}
}

func TestP6AllGoesOnWithoutTheBucketUntilTheBudgetIsSpent(t *testing.T) {
	const budgetBytes = 16 << 20
	minio := harness.StartMinIO(t)
	f := harness.StartFirn(t, harness.FirnOptions{
		Agents: 3, Bucket: minio.NewBucket(harness.AWSSDK), Args: []string{"--disk-budget", fmt.Sprint(budgetBytes)},
		Settings: []string{noRebalanceDelay, "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"},
	})
	c := f.Cluster
	f.WaitVoters()
	c.CreateTopic("input", 3)
	c.CreateTopic("output", 3)
	input, copying, output := startTally(t, c, "input"), newCopier(t, c, "input", "output"), readTally(c, "output")
	goOn := func() {
		copying.copyUntil(t, input.written.Load()+tallyKeys)
		output.require(t, copying.copied)
	}
	for range 3 {
		goOn()
	}
	// The coordinators will have to load compacted logs.
	internal := []string{"__consumer_offsets", "__transaction_state"}
	for _, topic := range internal {
		setTopicConfigs(t, c, topic, "max.compaction.lag.ms=1000")
	}
	// Offset 0 may be the group's only record of its members.
	awaitRemoval(t, c, internal[0], 0, 1)
	awaitRemoval(t, c, internal[1], 0, 1)

	minio.Kill()
	goOn()
	for _, topic := range append(internal, "input") {
		metadata := c.WaitInSync()
		leader := c.NodeOf(metadata, metadata.Topics[topic].Partitions[0].Leader)
		leader.Kill()
		goOn()
		leader.Start()
		t.Logf("the leader of %s failed over", topic)
	}
	input.stop()
	copying.copyUntil(t, input.written.Load())

	b := newBulk()
	c.CreateTopic(bulkTopic, 1)
	c.WaitInSync()
	taken := b.fillUntilRefused(t, c, 0)
	require.InDelta(t, budgetBytes, taken*bulkRecordBytes, budgetBytes/4)
	b.requireRecords(t, c, kgo.NewOffset().AtStart(), 0, taken)
	var offsets kadm.Offsets
	offsets.AddOffset(bulkTopic, 0, taken, -1)
	require.NoError(t, c.Admin().CommitAllOffsets(patiently(t), "at-the-budget", offsets))

	written, ctx, client := make(chan error, 1), patiently(t), c.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	go func() { written <- b.write(ctx, client, taken, 3*taken) }()
	require.Never(t, func() bool { return len(written) > 0 }, time.Second, 50*time.Millisecond, "the producer was not held back")
	minio.Start()
	require.NoError(t, <-written)
	t.Log("the producer went on")
	harness.Eventually(t, "all has drained", func(context.Context) error {
		for _, n := range c.Nodes {
			if backlog, age := n.Metric("firn_upload_backlog_bytes"), n.Metric("firn_unsaved_age_seconds"); backlog > 0 || age > 0 {
				return fmt.Errorf("%s has %v bytes to upload, and some %v s old", n.Name, backlog, age)
			}
		}
		return nil
	})

	copying.session.Close()
	require.Equal(t, make([]int, 3), signalAll(c, syscall.SIGTERM))
	for _, n := range c.Nodes {
		n.Wipe()
	}
	c.Start()
	b.requireRecords(t, c, kgo.NewOffset().AtStart(), 0, 3*taken)
	readTally(c, "input").require(t, input.written.Load())
	readTally(c, "output").require(t, input.written.Load())
	kept, err := c.Admin().FetchOffsets(patiently(t), "at-the-budget")
	require.NoError(t, err)
	require.Equal(t, taken, kept[bulkTopic][0].At)
}

const fillingGroup = "filling"

// commitUntilRefused commits rising offsets, without retries, until one gets a retriable error. It returns the last that was taken.
func commitUntilRefused(t *testing.T, agent *harness.Node, from int64) (last int64) {
	t.Helper()
	conn, metadata := harness.Dial(t, agent.Address), strings.Repeat("m", 4000)
	for last = from; ; last++ {
		require.Less(t, last, from+5000, "no commit was refused")
		request := &kmsg.OffsetCommitRequest{Version: 8, Group: fillingGroup, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: bulkTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: last + 1, LeaderEpoch: -1, Metadata: &metadata}},
		}}}
		if err := kerr.ErrorForCode(conn.Do(request).(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode); err != nil {
			require.True(t, kerr.IsRetriable(err), err)
			return last
		}
	}
}

// smallVolume mounts a tmpfs in a namespace of its own, which needs no privilege, and returns a path into it.
func smallVolume(t *testing.T, size string) (dir string) {
	mountPoint := t.TempDir()
	holder := harness.NewProcess(t, "volume", harness.Command{Args: []string{
		"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o "size=$1" tmpfs "$2" && echo $$ && exec sleep 3600`, "sh", size, mountPoint,
	}})
	holder.Launch()
	harness.Eventually(t, "the volume is mounted", func(context.Context) error {
		require.True(t, holder.Running())
		dir = filepath.Join("/proc", strings.TrimSpace(holder.Log()), "root", mountPoint)
		_, err := os.Stat(dir)
		return err
	})
	return dir
}

func TestO1AFullVolumeRefusesWritesAndRecoversUnaided(t *testing.T) {
	volume, b := smallVolume(t, "16m"), newBulk()
	f := harness.NewFirn(t, harness.FirnOptions{Settings: fewCoordinators})
	c, agent, away := f.Cluster, f.Nodes[0], filepath.Join(t.TempDir(), "away")
	agent.Command.Args[slices.Index(agent.Command.Args, agent.DataDir)] = filepath.Join(volume, "data")
	c.Start()
	for _, topic := range []string{bulkTopic, "first", "second"} {
		c.CreateTopic(topic, 1)
	}
	var end, committed int64
	requireCommitted := func() {
		offsets, err := c.Admin().FetchOffsets(patiently(t), fillingGroup)
		require.NoError(t, err)
		require.Equal(t, committed, offsets[bulkTopic][0].At)
	}
	commitMore := func() {
		var offsets kadm.Offsets
		committed++
		offsets.AddOffset(bulkTopic, 0, committed, -1)
		harness.Eventually(t, "a commit is taken", func(ctx context.Context) error { return c.Admin().CommitAllOffsets(ctx, fillingGroup, offsets) })
	}
	commitMore()
	// fillUp lets producers and, if there is one, another program take all that they can while the bucket is away.
	fillUp := func(doomed string, otherProgram func()) {
		require.NoError(t, os.Rename(f.Bucket.Dir, away))
		otherProgram()
		end = b.fillUntilRefused(t, c, end)
		b.requireRecords(t, c, kgo.NewOffset().At(end-1), end-1, end)
		committed = commitUntilRefused(t, agent, committed)
		requireCommitted()
		otherProgram()
		harness.Eventually(t, doomed+" is deleted", func(ctx context.Context) error {
			if _, err := c.Admin().DeleteTopic(ctx, doomed); !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
			return nil
		})
		agent.Kill()
		otherProgram()
		require.NoError(t, os.Rename(away, f.Bucket.Dir))
		agent.Start()
		b.requireRecords(t, c, kgo.NewOffset().AtStart(), 0, end)
		requireCommitted()
	}
	writeMore := func() {
		require.NoError(t, b.write(patiently(t), c.Client(kgo.ProducerBatchCompression(kgo.NoCompression())), end, end+200))
		end += 200
		commitMore()
	}

	fillUp("first", func() {})
	require.Greater(t, committed, int64(100), "commits did not go on after producers were refused")
	writeMore()

	t.Log("another program takes the last byte")
	harness.Eventually(t, "the agent has put room by", func(context.Context) error {
		_, err := os.Stat(filepath.Join(volume, "data", "logs", ".ballast-for-start"))
		return err
	})
	filler, err := os.Create(filepath.Join(volume, "filler"))
	require.NoError(t, err)
	defer filler.Close()
	fillUp("second", func() {
		_, err := filler.Write(b.noise)
		require.ErrorIs(t, err, syscall.ENOSPC)
	})
	require.NoError(t, filler.Truncate(0))
	writeMore()
	b.requireRecords(t, c, kgo.NewOffset().AtStart(), 0, end)
}
