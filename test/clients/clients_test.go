// Package clients_test runs the Java and Python clients. Its
// tests that call harness.StartCluster also pass on Kafka, under FIRN_TEST_TARGET=kafka.
package clients_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// passes runs a program that prints "ok" and a name for each scenario that it gets through.
func passes(t *testing.T, program harness.Command, scenarios int) {
	output := program.Output(t)
	require.Equal(t, scenarios, strings.Count(output, "ok "), output)
}

// consume reads the next records of "orders" as a group, and commits.
func consume(t *testing.T, c *harness.Cluster, group string, count int) (values []string) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	client := c.Client(kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"))
	defer client.Close()
	for len(values) < count {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	require.NoError(t, client.CommitUncommittedOffsets(ctx))
	return values
}

func TestPythonClients(t *testing.T) {
	c := harness.StartCluster(t, 1, harness.QuickGroups...)
	passes(t, harness.Python(t, "testdata/clients.py", c.Bootstrap()), 13)
}
