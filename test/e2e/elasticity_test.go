package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

var (
	slowPartitions = flag.Int("slow-partitions", 200, "partitions in the test of many slow ones")
	retainedMiB    = flag.Int64("retained-mib", 16, "size of the topic that is written before agents are replaced")
)

func startOnMinIO(t *testing.T, agents int, args ...string) *harness.Firn {
	f := harness.StartFirn(t, harness.FirnOptions{
		Agents: agents, Bucket: harness.StartMinIO(t).NewBucket(harness.MinIOSDK), Args: args, Settings: []string{noRebalanceDelay},
	})
	if agents >= 3 {
		f.WaitVoters()
	}
	return f
}

// createElastic leaves the number of copies to the fleet.
func createElastic(t *testing.T, f *harness.Firn) {
	_, err := f.Admin().CreateTopic(patiently(t), elasticPartitions, -1, nil, elasticTopic)
	require.NoError(t, err)
}

// awaitSpread waits until every partition has so many copies, all in sync, and so many agents lead some.
func awaitSpread(t *testing.T, f *harness.Firn, copies, leaders int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%d copies under %d leaders", copies, leaders), func(context.Context) (err error) {
		leading := map[int32]bool{}
		f.WaitInSync(elasticTopic).Topics.EachPartition(func(p kadm.PartitionDetail) {
			if leading[p.Leader] = true; len(p.Replicas) != copies {
				err = fmt.Errorf("partition %d has the replicas %v", p.Partition, p.Replicas)
			}
		})
		if err == nil && len(leading) != leaders {
			err = fmt.Errorf("%d agents lead", len(leading))
		}
		return err
	})
}

// retire stops agents at once, requires that each exits 0, and throws their disks away.
func retire(t *testing.T, f *harness.Firn, nodes ...*harness.Node) {
	t.Helper()
	began := time.Now()
	for _, n := range nodes {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range nodes {
		require.Zero(t, n.Wait(), n.Name)
	}
	t.Logf("%d agent(s) stopped in %v", len(nodes), time.Since(began))
	for _, n := range nodes {
		n.Wipe()
	}
	f.Nodes = slices.DeleteFunc(slices.Clone(f.Nodes), func(n *harness.Node) bool { return slices.Contains(nodes, n) })
}

func addAgents(f *harness.Firn, count int) {
	for range count {
		f.AddAgent()
	}
	f.Start()
}

func requireCopiesKept(t *testing.T, f *harness.Firn) {
	t.Helper()
	admin := f.Admin()
	defer admin.Close()
	topics, err := admin.ListTopics(patiently(t), elasticTopic)
	require.NoError(t, err)
	require.Len(t, topics[elasticTopic].Partitions, elasticPartitions)
	topics.EachPartition(func(p kadm.PartitionDetail) {
		require.GreaterOrEqual(t, len(p.Replicas), 3)
		require.GreaterOrEqual(t, len(p.ISR), 2)
	})
	configs, err := admin.DescribeTopicConfigs(patiently(t), elasticTopic)
	require.NoError(t, err)
	minISR := slices.IndexFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "min.insync.replicas" })
	require.Equal(t, "2", configs[0].Configs[minISR].MaybeValue())
}

func TestScalingOutInAndThroughZeroLosesNothing(t *testing.T) {
	f := startOnMinIO(t, 1, "--replace-after", "2s")
	createElastic(t, f)
	franz, java := trickle(t, f, "franz"), startJavaPair(t, f)
	franz.carriesOn("the start")
	addAgents(f, 2)
	awaitSpread(t, f, 3, 3)
	franz.carriesOn("1 to 3")
	addAgents(f, 3)
	awaitSpread(t, f, 3, 6)
	franz.carriesOn("3 to 6")
	first := f.Nodes[0]
	retire(t, f, f.Nodes[:3]...)
	awaitSpread(t, f, 3, 3)
	franz.carriesOn("6 to 3")

	retire(t, f, f.Nodes...)
	// The clients have only their bootstrap address to come back to.
	f.Nodes = append(f.Nodes, first)
	addAgents(f, 2)
	awaitSpread(t, f, 3, 3)
	franz.carriesOn("3 to 0 to 3")
	requireExactly(t, f, java.finish(time.Time{}), franz.finish())
}

func TestRollingRestartAndReplacementFailNoWrite(t *testing.T) {
	f := startOnMinIO(t, 3)
	createElastic(t, f)
	franz, java := trickle(t, f, "franz"), startJavaPair(t, f)
	franz.carriesOn("the start")
	for _, n := range f.Nodes {
		require.Zero(t, n.Terminate())
		requireCopiesKept(t, f)
		n.Start()
		f.WaitInSync()
	}
	franz.carriesOn("a rolling restart")
	for _, n := range f.Nodes {
		retire(t, f, n)
		requireCopiesKept(t, f)
		addAgents(f, 1)
	}
	franz.carriesOn("a rolling replacement")
	requireExactly(t, f, java.finish(time.Time{}), franz.finish())
}

func TestAnAbsentAgentsCopiesAndVoteMoveToANewOne(t *testing.T) {
	const replaceAfter = 2 * time.Second
	f := startOnMinIO(t, 3, "--replace-after", replaceAfter.String())
	createElastic(t, f)
	f.CreateTopic(bulkTopic, 1, fmt.Sprint("local.retention.bytes=", 512<<20))
	filler := f.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(1000))
	require.NoError(t, newBulk().write(t.Context(), filler, 0, *retainedMiB<<20/bulkRecordBytes))
	filler.Close()
	// A new replica copies all that the bucket lacks, so a backlog would be timed instead of what is retained.
	backlogMiB := func() (total float64) {
		for _, n := range f.Nodes {
			total += n.Metric("firn_upload_backlog_bytes") / (1 << 20)
		}
		return total
	}
	t.Logf("%.0f MiB wait to be uploaded", backlogMiB())
	require.Eventually(t, func() bool { return backlogMiB() == 0 }, harness.Patience, 100*time.Millisecond)
	franz, java := trickle(t, f, "franz"), startJavaPair(t, f)
	franz.carriesOn("the start")

	f.Nodes[2].Kill()
	f.Nodes[2].Wipe()
	began := time.Now()
	f.Nodes[2].Start()
	f.WaitInSync()
	t.Logf("the ISRs were full %v after the start at the old address", time.Since(began))
	f.WaitVoters()
	// Two failures in turn would end the quorum if the first vote had not moved.
	for range 2 {
		f.Nodes[0].Kill()
		due := time.Now().Add(replaceAfter)
		f.Nodes = f.Nodes[1:]
		addAgents(f, 1)
		franz.carriesOn("a crash")
		f.WaitInSync()
		t.Logf("the ISRs were full %v after --replace-after", time.Since(due))
		f.WaitVoters()
	}
	requireExactly(t, f, java.finish(time.Time{}), franz.finish())
}

// parkAndResume stops every agent, starts three new ones, and returns the first record that they serve of a partition.
func parkAndResume(t *testing.T, f *harness.Firn, partitions int, from int32) string {
	retire(t, f, f.Nodes...)
	began := time.Now()
	for range 3 {
		f.AddAgent().Launch()
	}
	client := f.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{elasticTopic: {from: kgo.NewOffset().AtStart()}}),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.RetryTimeout(harness.Patience), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))
	defer client.Close()
	f.Nodes[0].WaitReady()
	first := poll(t, client, 1)[0]
	t.Logf("with %d partitions, an old record was served %v after the start", partitions, time.Since(began))
	f.Start()
	return string(first.Value)
}

func TestTenThousandPartitionsParkAndResume(t *testing.T) {
	f := startOnMinIO(t, 3)
	f.CreateTopic(elasticTopic, 10)
	acknowledged := acknowledgements{}
	writeToEveryPartition(t, f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())), 10, 1, acknowledged)
	require.Equal(t, "9-1", parkAndResume(t, f, 10, 9))
	f.CreateTopic("wide", 9_990)
	require.Equal(t, "9-1", parkAndResume(t, f, 10_000, 9))
	requireExactly(t, f, acknowledged)
}

func writeToEveryPartition(t *testing.T, client *kgo.Client, partitions, round int, acknowledged acknowledgements) {
	var records []*kgo.Record
	for partition := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: elasticTopic, Partition: partition, Value: fmt.Append(nil, partition, "-", round)})
	}
	require.NoError(t, client.ProduceSync(patiently(t), records...).FirstErr())
	for _, r := range records {
		acknowledged[string(r.Value)] = time.Now()
	}
}

func putsOf(f *harness.Firn) (puts []float64) {
	for _, n := range f.Nodes {
		puts = append(puts, n.Metric("firn_bucket_requests_total", `op="put"`))
	}
	return puts
}

func TestManySlowPartitionsCostFewPutsAndParkWhole(t *testing.T) {
	const packInterval = 5 * time.Second
	partitions := *slowPartitions
	f := startOnMinIO(t, 3)
	f.CreateTopic(elasticTopic, partitions)
	client, acknowledged, round := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())), acknowledgements{}, 0
	writeRound := func() { round++; writeToEveryPartition(t, client, partitions, round, acknowledged) }
	began := time.Now()
	writeRound()
	t.Logf("the first write to every partition took %v", time.Since(began))
	harness.Eventually(t, "an idle fleet makes no PUT", func(context.Context) error {
		before := putsOf(f)
		if harness.Sleep(t.Context(), packInterval+time.Second); !slices.Equal(before, putsOf(f)) {
			return fmt.Errorf("%v became %v", before, putsOf(f))
		}
		return nil
	})

	before, began := putsOf(f), time.Now()
	for ; time.Since(began) < 2*packInterval; harness.Sleep(t.Context(), time.Second) {
		writeRound()
	}
	for i, puts := range putsOf(f) {
		perSecond := (puts - before[i]) / time.Since(began).Seconds()
		t.Logf("%.2f PUTs a second", perSecond)
		require.Positive(t, perSecond)
		require.Less(t, perSecond, 0.5, "rolls need the other half")
	}

	writeRound()
	client.Close()
	require.Equal(t, fmt.Sprint(partitions-1, "-1"), parkAndResume(t, f, partitions, int32(partitions-1)))
	began = time.Now()
	requireExactly(t, f, acknowledged)
	t.Logf("every partition was read %v later", time.Since(began))
}
