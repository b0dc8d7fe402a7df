package e2e_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// recoveryLoss is how far back a recovery may lose what was acknowledged.
const recoveryLoss = 10 * time.Second

func TestRecoveryRefusesWhileAFleetThatItCannotReachLives(t *testing.T) {
	t.Parallel()
	f := harness.NewFirn(t, harness.FirnOptions{Bucket: harness.StartMinIO(t).NewBucket(harness.AWSSDK)})
	// Nothing listens at the one address that the bucket has for this fleet.
	n := f.Nodes[0]
	n.Command.Args = append(n.Command.Args, "--peer-advertise", harness.FreeAddress(t))
	f.Start()
	result := f.Recover("--yes").Try(t)
	require.NotZero(t, result.ExitCode)
	require.Contains(t, result.Stderr, "alive")
	f.CreateTopic("still-serving", 1)
	require.InDelta(t, 1, n.Metric("firn_metadata_era"), 0)
}

func TestAFleetThatLostEveryDiskIsRecoveredUnderRunningClients(t *testing.T) {
	t.Parallel()
	f := startOnMinIO(t, 3, "--replace-after", "5s")
	createElastic(t, f)
	f.CreateTopic("ledger", 1, "retention.ms=987654321")
	admin := f.Admin()
	transactional := f.Client(kgo.TransactionalID("ledger"), kgo.DefaultProduceTopic("ledger"), kgo.TransactionTimeout(10*time.Minute))
	begin := func(client *kgo.Client, value string) {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(patiently(t), kgo.StringRecord(value)).FirstErr())
	}
	begin(transactional, "committed")
	require.NoError(t, transactional.EndTransaction(patiently(t), kgo.TryCommit))
	begin(transactional, "open")
	var offsets kadm.Offsets
	offsets.AddOffset("ledger", 0, 1, -1)
	harness.Eventually(t, "the offset is committed", func(ctx context.Context) error { return admin.CommitAllOffsets(ctx, "auditors", offsets) })
	franz, java := trickle(t, f, "franz"), startJavaPair(t, f)
	harness.Sleep(t.Context(), recoveryLoss+time.Second)

	// The Java consumer is left with a commit, of records about to be lost, that it will send again to the new fleet.
	coordinator := admin.FindGroupCoordinators(patiently(t), "java")["java"]
	require.NoError(t, coordinator.Err)
	stalled := f.NodeOf(f.WaitInSync(elasticTopic), coordinator.NodeID)
	lostAt, returning := time.Now(), f.Nodes[2]
	stalled.Pause()
	harness.Sleep(t.Context(), 500*time.Millisecond)
	for _, n := range f.Nodes {
		n.Kill()
	}
	// The third disk is out of reach until after the recovery.
	f.Nodes = slices.Clone(f.Nodes[:2])
	for _, n := range f.Nodes {
		n.Wipe()
		n.Launch()
	}
	f.AddAgent().Launch()
	require.Regexp(t, `(?s)ledger +1 +3 .*Nothing was changed`, f.Recover().Output(t))
	awaitLoggedWait(t, f.Nodes[0], returning.PeerAddress)
	began := time.Now()
	require.Contains(t, f.Recover("--yes").Output(t), "Recovered into era 2")
	f.Start()
	resumedAt := time.Now()
	t.Logf("serving %v after the command began", resumedAt.Sub(began))
	franz.carriesOn("the recovery")
	java.carriesOn()

	returning.Start()
	aside, err := filepath.Glob(filepath.Join(returning.DataDir, "set-aside-era-1-*", "logs", "ledger-0"))
	require.NoError(t, err)
	require.Len(t, aside, 1)
	f.Nodes = append(f.Nodes, returning)
	awaitSpread(t, f, 3, 4)

	writers := []acknowledgements{java.finish(resumedAt), franz.finish()}
	values, oldestLost := committedValues(t, f, elasticTopic), lostAt
	for _, acknowledged := range writers {
		for value, at := range acknowledged {
			if !values[value] {
				require.WithinRange(t, at, lostAt.Add(-recoveryLoss), began, "%s is lost", value)
				oldestLost = slices.MinFunc([]time.Time{oldestLost, at}, time.Time.Compare)
			}
		}
	}
	t.Logf("the oldest record lost was acknowledged %v before the crash", lostAt.Sub(oldestLost))

	require.Error(t, transactional.EndTransaction(patiently(t), kgo.TryCommit), "the open transaction was aborted")
	successor := f.Client(kgo.TransactionalID("ledger"), kgo.DefaultProduceTopic("ledger"))
	begin(successor, "after")
	require.NoError(t, successor.EndTransaction(patiently(t), kgo.TryCommit))
	require.Equal(t, []string{"committed", "after"}, read(t, f.Cluster, "ledger", 2, kgo.FetchIsolationLevel(kgo.ReadCommitted())))
	committed, err := admin.FetchOffsets(patiently(t), "auditors")
	require.NoError(t, err)
	require.EqualValues(t, 1, committed["ledger"][0].At)
	configs, err := admin.DescribeTopicConfigs(patiently(t), "ledger")
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.MaybeValue() == "987654321" }))
}

// awaitLoggedWait requires a waiting agent to show for whom it waits, and the command that ends that.
func awaitLoggedWait(t *testing.T, n *harness.Node, voter string) {
	t.Helper()
	harness.Eventually(t, n.Name+" says that it waits", func(context.Context) error {
		for line := range strings.Lines(n.Log()) {
			if strings.Contains(line, "firn cluster recover --bucket") && strings.Contains(line, voter) {
				return nil
			}
		}
		return fmt.Errorf("no line names %s and the command", voter)
	})
	require.InDelta(t, 1, n.Metric("firn_metadata_waiting"), 0)
}
