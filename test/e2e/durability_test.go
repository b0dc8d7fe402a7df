package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// state is something of each kind that a cluster keeps.
type state struct{ values []string }

func writeState(t *testing.T, c *harness.Cluster, options ...kgo.Opt) state {
	s := state{numbered("kept", 5000)}
	c.CreateTopic("kept", 3, "retention.ms=123456789")
	var offsets kadm.Offsets
	offsets.AddOffset("kept", 1, 42, -1)
	admin := c.Admin()
	harness.Eventually(t, "an offset is committed", func(ctx context.Context) error { return admin.CommitAllOffsets(ctx, "readers", offsets) })
	write(t, c, "kept", s.values, append(options, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))...)
	return s
}

func (s state) requireKept(t *testing.T, c *harness.Cluster) {
	c.WaitInSync()
	write(t, c, "kept", []string{"later"})
	require.Equal(t, append(s.values, "later"), slices.Sorted(slices.Values(read(t, c, "kept", len(s.values)+1))))
	admin := c.Admin()
	offsets, err := admin.FetchOffsets(patiently(t), "readers")
	require.NoError(t, err)
	require.EqualValues(t, 42, offsets["kept"][1].At)
	configs, err := admin.DescribeTopicConfigs(patiently(t), "kept")
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "retention.ms" && c.MaybeValue() == "123456789" }))
}

func signalAll(c *harness.Cluster, signal syscall.Signal) (exitCodes []int) {
	for _, n := range c.Nodes {
		n.Signal(signal)
	}
	for _, n := range c.Nodes {
		exitCodes = append(exitCodes, n.Wait())
	}
	return exitCodes
}

func TestKillingEveryAgentAtOnceLosesNothing(t *testing.T) {
	for _, agents := range []int{1, 3} {
		t.Run(fmt.Sprint(agents), func(t *testing.T) {
			c := harness.StartCluster(t, agents)
			s := writeState(t, c)
			signalAll(c, syscall.SIGKILL)
			c.Start()
			s.requireKept(t, c)
		})
	}
}

func TestDisksMayBeThrownAwayAfterAGracefulStop(t *testing.T) {
	for _, agents := range []int{1, 3} {
		t.Run(fmt.Sprint(agents), func(t *testing.T) {
			c := harness.StartFirn(t, harness.FirnOptions{Agents: agents}).Cluster
			s := writeState(t, c, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
			require.Equal(t, make([]int, agents), signalAll(c, syscall.SIGTERM))
			for _, n := range c.Nodes {
				n.Wipe()
			}
			c.Start()
			s.requireKept(t, c)
		})
	}
}

func TestWithTwoOfThreeAgentsDownAcksAllFailsAndThenRecovers(t *testing.T) {
	c := harness.StartCluster(t, 3)
	c.CreateTopic("guarded", 1)
	write(t, c, "guarded", []string{"before"})
	metadata := c.WaitInSync("guarded")
	leader := c.NodeOf(metadata, metadata.Topics["guarded"].Partitions[0].Leader)
	for _, n := range c.Nodes {
		if n != leader {
			n.Kill()
		}
	}

	refused := c.Kcat("-P", "-t", "guarded", "-X", "acks=all", "-X", "retries=0", "-X", "request.timeout.ms=2000").WithStdin("in doubt\n").Try(t)
	require.Regexp(t, `Delivery failed for message: Broker: (Request timed out|.*in-sync replicas)`, refused.Stderr)

	c.Start()
	write(t, c, "guarded", []string{"after"})
	require.Equal(t, []string{"before"}, read(t, c, "guarded", 1))
}
