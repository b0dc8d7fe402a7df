package e2e_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

func TestKafkaReassignPartitionsMovesThrottlesCancelsAndAddsCopies(t *testing.T) {
	const topic = "moved"
	f := startOnMinIO(t, 3)
	admin := f.Admin()
	_, err := admin.CreateTopic(patiently(t), 1, 1, nil, topic)
	require.NoError(t, err)
	var values []string
	for range 120 {
		values = append(values, rand.Text()+strings.Repeat("x", 100<<10))
	}
	write(t, f.Cluster, topic, values, kgo.ProducerBatchCompression(kgo.NoCompression()))

	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "plan.json")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	tool := func(plan string, args ...string) string {
		return f.Tool("reassign-partitions", append(args, "--reassignment-json-file", plan)...).Output(t)
	}
	awaitReplicas := func(want ...int32) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint("the replicas are ", want), func(context.Context) error {
			if got := f.WaitInSync(topic).Topics[topic].Partitions[0].Replicas; !slices.Equal(got, want) {
				return fmt.Errorf("they are %v", got)
			}
			return nil
		})
	}
	from := f.WaitInSync(topic).Topics[topic].Partitions[0].Leader
	to := from%3 + 1
	generated := f.Tool("reassign-partitions", "--generate", "--broker-list", fmt.Sprint(to),
		"--topics-to-move-json-file", file(`{"version":1,"topics":[{"topic":"moved"}]}`)).Output(t)
	_, proposal, _ := strings.Cut(generated, "Proposed partition reassignment configuration\n")
	move := file(proposal)

	// At this rate the 12 MB would take hours.
	require.Contains(t, tool(move, "--execute", "--throttle", "1000"), "Successfully started")
	require.Contains(t, tool(move, "--verify"), "still in progress")
	require.Contains(t, tool(move, "--cancel"), "Successfully cancelled")
	awaitReplicas(from)

	began := time.Now()
	tool(move, "--execute", "--throttle", "1000")
	tool(move, "--execute", "--additional", "--throttle", "100000000")
	awaitReplicas(to)
	t.Logf("moved in %v", time.Since(began))
	verified := tool(move, "--verify")
	require.Contains(t, verified, "is completed")
	require.Contains(t, verified, "Clearing broker-level throttles")

	tool(file(`{"version":1,"partitions":[{"topic":"moved","partition":0,"replicas":[3,1,2]}]}`), "--execute")
	awaitReplicas(3, 1, 2)
	_, err = admin.AlterPartitionAssignments(patiently(t), map[string]map[int32][]int32{topic: {0: {from}}})
	require.NoError(t, err)
	awaitReplicas(from)
	require.True(t, slices.Equal(values, read(t, f.Cluster, topic, len(values))))
}
