// Package e2e_test drives the built binary with real clients. Tests that start
// with harness.StartCluster also pass on Kafka, under FIRN_TEST_TARGET=kafka.
package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

const noRebalanceDelay = "group.initial.rebalance.delay.ms=0"

// patiently bounds one step of a test.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// numbered makes distinct values that compress well and sort in order.
func numbered(prefix string, count int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("%s-%06d-%s", prefix, i, strings.Repeat("x", 60))
	}
	return values
}

func asLines(values []string) string { return strings.Join(values, "\n") + "\n" }

func write(t *testing.T, c *harness.Cluster, topic string, values []string, options ...kgo.Opt) {
	t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	client := c.Client(options...)
	defer client.Close()
	require.NoError(t, client.ProduceSync(patiently(t), records...).FirstErr())
}

func poll(t *testing.T, client *kgo.Client, count int) (records []*kgo.Record) {
	t.Helper()
	for ctx := patiently(t); len(records) < count; {
		fetches := client.PollRecords(ctx, count-len(records))
		require.Empty(t, fetches.Errors(), "after %d of %d records", len(records), count)
		records = append(records, fetches.Records()...)
	}
	return records
}

func read(t *testing.T, c *harness.Cluster, topic string, count int, options ...kgo.Opt) (values []string) {
	t.Helper()
	client := c.Client(append(options, kgo.ConsumeTopics(topic))...)
	defer client.Close()
	for _, r := range poll(t, client, count) {
		values = append(values, string(r.Value))
	}
	return values
}
