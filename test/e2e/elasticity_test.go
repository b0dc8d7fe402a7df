package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

const (
	elasticTopic      = "elastic"
	elasticPartitions = 12
)

// trickle writes to every partition of elasticTopic until the function that it returns is called.
// That function returns what was acknowledged, and fails the test if any write failed.
func trickle(t *testing.T, f *harness.Firn, prefix string) (finish func() []string) {
	client := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	var acknowledged []string
	var failure error
	var slowest time.Duration
	writer.Go(func() {
		for round := 0; failure == nil && harness.Sleep(ctx, 20*time.Millisecond); round++ {
			var records []*kgo.Record
			for partition := range int32(elasticPartitions) {
				value := fmt.Sprint(prefix, "-", partition, "-", round)
				records = append(records, &kgo.Record{Topic: elasticTopic, Partition: partition, Value: []byte(value)})
				acknowledged = append(acknowledged, value)
			}
			began := time.Now()
			failure = client.ProduceSync(patiently(t), records...).FirstErr()
			slowest = max(slowest, time.Since(began))
		}
	})
	stop := func() { cancel(); client.Close(); writer.Wait() }
	t.Cleanup(stop)
	return func() []string {
		cancel()
		writer.Wait()
		stop()
		require.NoError(t, failure)
		t.Logf("%s: %d writes, the slowest took %v", prefix, len(acknowledged), slowest)
		return acknowledged
	}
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
		n.Wipe()
	}
	t.Logf("%d agent(s) stopped in %v", len(nodes), time.Since(began))
	f.Nodes = slices.DeleteFunc(slices.Clone(f.Nodes), func(n *harness.Node) bool { return slices.Contains(nodes, n) })
}

func addAgents(f *harness.Firn, count int) {
	for range count {
		f.AddAgent()
	}
	f.Start()
}

func requireExactly(t *testing.T, f *harness.Firn, written []string) {
	t.Helper()
	got := read(t, f.Cluster, elasticTopic, len(written))
	slices.Sort(got)
	require.True(t, slices.Equal(slices.Sorted(slices.Values(written)), got), "what was read differs from what was acknowledged")
}

func TestScalingOutInAndThroughZeroLosesNothing(t *testing.T) {
	f := harness.StartFirn(t, harness.FirnOptions{Args: []string{"--replace-after", "2s"}})
	_, err := f.Admin().CreateTopic(patiently(t), elasticPartitions, -1, nil, elasticTopic)
	require.NoError(t, err)
	finish := trickle(t, f, "scaling")
	addAgents(f, 2)
	awaitSpread(t, f, 3, 3)
	addAgents(f, 3)
	awaitSpread(t, f, 3, 6)
	retire(t, f, f.Nodes[:3]...)
	awaitSpread(t, f, 3, 3)
	written := finish()

	retire(t, f, f.Nodes...)
	addAgents(f, 3)
	finish = trickle(t, f, "resumed")
	awaitSpread(t, f, 3, 3)
	requireExactly(t, f, append(written, finish()...))
}

func TestRollingRestartAndReplacementFailNoWrite(t *testing.T) {
	f := harness.StartFirn(t, harness.FirnOptions{Agents: 3})
	f.WaitVoters()
	f.CreateTopic(elasticTopic, elasticPartitions)
	finish := trickle(t, f, "restart")
	for _, n := range f.Nodes {
		require.Zero(t, n.Terminate())
		n.Start()
	}
	written := finish()

	finish = trickle(t, f, "replacement")
	for _, n := range f.Nodes {
		retire(t, f, n)
		addAgents(f, 1)
	}
	requireExactly(t, f, append(written, finish()...))
}

func TestTenThousandPartitionsParkAndResume(t *testing.T) {
	f := harness.StartFirn(t, harness.FirnOptions{})
	f.CreateTopic("wide", 10_000)
	f.CreateTopic(elasticTopic, 1)
	written := numbered("old", 10)
	write(t, f.Cluster, elasticTopic, written)
	retire(t, f, f.Nodes...)
	began := time.Now()
	addAgents(f, 1)
	requireExactly(t, f, written)
	t.Logf("old records were served %v after the start", time.Since(began))
}
