//go:build suites

// Package suites_test runs test suites, tools and services that others wrote. Its
// tests that call harness.StartCluster also pass on Kafka, under FIRN_TEST_TARGET=kafka.
package suites_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// save writes text to a new file and returns its path.
func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// readCommitted returns the next committed records of a topic. A group commits them.
func readCommitted(t *testing.T, c *harness.Cluster, topic string, count int, options ...kgo.Opt) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	client := c.Client(append(options, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	defer client.Close()
	for len(records) < count {
		fetches := client.PollRecords(ctx, count-len(records))
		require.NoError(t, fetches.Err(), "after %d of %d records", len(records), count)
		records = append(records, fetches.Records()...)
	}
	if client.OptValue(kgo.ConsumerGroup) != "" {
		require.NoError(t, client.CommitRecords(ctx, records...))
	}
	return records
}
