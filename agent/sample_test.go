package agent_test

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"firn/agent"
	"firn/agent/agenttest"
	"firn/agent/recovery"
	"firn/tier/bucket"
	"firn/tier/cold"
)

// What every sample holds. Samples of earlier versions stay, so these may be added to but never changed.
const (
	sampleSecret   = "the secret of the samples, which guards nothing"
	samplePassword = "the password of the samples"
	pagedRecords   = 260
)

var (
	committedOrders = []string{"in an object", "committed in an object", "in a pack", "committed in a pack", "after the open one"}
	allOrders       = []string{
		"in an object", "committed in an object", "aborted in an object",
		"in a pack", "committed in a pack", "aborted in a pack", "open", "after the open one",
	}
	sampleOffsets = map[string]int64{"classic": 3, "consumer": 5}
)

func sampleConfig(t *testing.T, root, bucketFolder, dataFolder string) agent.Config {
	b, err := bucket.Open(t.Context(), "file://"+filepath.Join(root, bucketFolder))
	require.NoError(t, err)
	const anyPort = "127.0.0.1:0"
	return agent.Config{
		Bucket: b, DataDir: filepath.Join(root, dataFolder), Secrets: []string{sampleSecret}, AdminPassword: samplePassword,
		Listen: []string{"SASL_PLAINTEXT=" + anyPort}, PeerListen: anyPort, HTTPListen: anyPort,
		Settings: []string{
			"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1",
			"offsets.retention.minutes=2147483647", "group.initial.rebalance.delay.ms=0",
		},
	}
}

// sampleFleet is one agent that asks for logins.
type sampleFleet struct {
	*agenttest.Fleet
	t *testing.T
}

func startSample(t *testing.T, config agent.Config) sampleFleet {
	return sampleFleet{agenttest.Start(t, agenttest.Options{Configure: func(_ int, c *agent.Config) {
		config.Logger = c.Logger
		*c = config
	}}), t}
}

func (f sampleFleet) as(user string, options ...kgo.Opt) *kgo.Client {
	return f.Client(append(options, kgo.SASL(scram.Auth{User: user, Pass: samplePassword}.AsSha256Mechanism()))...)
}

func (f sampleFleet) read(user, topic string, count int, level kgo.IsolationLevel) (values []string) {
	client := f.as(user, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level))
	defer client.Close()
	for ctx := within(f.t, patience); len(values) < count && ctx.Err() == nil; {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

func samples(t *testing.T) []string {
	archives, err := filepath.Glob("testdata/*.tar.zst")
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	return archives
}

func unpack(t *testing.T, archive string) (root string) {
	file, err := os.Open(archive)
	require.NoError(t, err)
	defer file.Close()
	inflated, err := zstd.NewReader(file)
	require.NoError(t, err)
	defer inflated.Close()
	root = t.TempDir()
	for entries := tar.NewReader(inflated); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return root
		}
		require.NoError(t, err)
		if header.Typeflag == tar.TypeDir {
			require.NoError(t, os.MkdirAll(filepath.Join(root, header.Name), 0o700))
			continue
		}
		content, err := io.ReadAll(entries)
		require.NoError(t, errors.Join(err, os.WriteFile(filepath.Join(root, header.Name), content, 0o600)))
	}
}

func TestSamplesOfEveryVersionOpenWhole(t *testing.T) {
	t.Parallel()
	for _, archive := range samples(t) {
		for name, prepare := range map[string]func(t *testing.T, root string) agent.Config{
			"the folder with its bucket": func(t *testing.T, root string) agent.Config { return sampleConfig(t, root, "bucket", "data") },
			"the parked bucket":          func(t *testing.T, root string) agent.Config { return sampleConfig(t, root, "parked", "empty") },
			"the bucket alone": func(t *testing.T, root string) agent.Config {
				config := sampleConfig(t, root, "bucket", "empty")
				report, err := recovery.Run(t.Context(), config.Bucket, 0)
				require.NoError(t, err)
				require.False(t, report.Incomplete())
				return config
			},
		} {
			t.Run(filepath.Base(archive)+"/"+name, func(t *testing.T) {
				t.Parallel()
				f := startSample(t, prepare(t, unpack(t, archive)))
				f.requireMetadata()
				f.requireGroups()
				f.requireRecords()
				require.NoError(t, verifyBucket(t, f.Configs[0].Bucket))
			})
		}
	}
}

func (f sampleFleet) requireMetadata() {
	t, ctx := f.t, within(f.t, patience)
	admin := kadm.NewClient(f.as("admin"))
	topics, err := admin.ListTopics(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{topic, "paged", "prices"}, topics.Names())
	image := f.Agents[0].Image()
	require.EqualValues(t, -1, image.Topic(topic).Settings.RetentionMs)
	require.True(t, image.Topic("prices").Settings.Compact)
	require.EqualValues(t, 123_456, image.Topic(topic).Settings.IndexIntervalBytes, "set for the whole cluster")
	quotas, err := admin.DescribeClientQuotas(ctx, false, nil)
	require.NoError(t, err)
	require.Len(t, quotas, 1)
	require.Equal(t, kadm.ClientQuotaValues{{Key: "producer_byte_rate", Value: 1e6}}, quotas[0].Values)
	require.ErrorIs(t, f.as("reader", kgo.DisableIdempotentWrite()).ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr(), kerr.TopicAuthorizationFailed)
}

func (f sampleFleet) requireGroups() {
	t, ctx := f.t, within(f.t, patience)
	client := f.as("admin")
	for group, want := range sampleOffsets {
		offsets, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		require.NoError(t, err)
		require.Equal(t, want, offsets[topic][0].At, group)
	}
	listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, client)
	require.NoError(t, err)
	require.Len(t, listed.Groups, len(sampleOffsets))
	for _, group := range listed.Groups {
		require.Equal(t, group.Group, group.GroupType)
	}
}

func (f sampleFleet) requireRecords() {
	t := f.t
	require.Equal(t, allOrders, f.read("reader", topic, len(allOrders), kgo.ReadUncommitted()))
	// This ends the open transaction, if its timeout or a recovery has not.
	_, _, err := f.as("admin", kgo.TransactionalID("open")).ProducerID(within(t, patience))
	require.NoError(t, err)
	require.Equal(t, committedOrders, f.read("reader", topic, len(committedOrders), kgo.ReadCommitted()))
	require.Equal(t, []string{"b=1", "a=2"}, f.read("admin", "prices", 2, kgo.ReadCommitted()))
	paged := f.read("admin", "paged", pagedRecords, kgo.ReadCommitted())
	require.Len(t, paged, pagedRecords)
	for i, value := range paged {
		require.Equal(t, fmt.Sprint(i), value)
	}
	require.NoError(t, f.as("admin").ProduceSync(within(t, patience), &kgo.Record{Topic: topic}).FirstErr())
}

func verifyBucket(t *testing.T, b bucket.Bucket) error {
	objects := cold.New(cold.Options{Bucket: b})
	defer objects.Close()
	ids, err := objects.Partitions(t.Context())
	require.NotEmpty(t, ids)
	for _, id := range ids {
		verified, verifyErr := objects.Partition(id).Verify(t.Context())
		err = errors.Join(append(verified.Problems, err, verifyErr)...)
	}
	return err
}
