//go:build suites

package suites_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

const (
	orderPartitions = 2
	roundRecords    = 50
)

// migration follows docs/migrating.md with the topic "orders" and the group "billing".
type migration struct {
	t       *testing.T
	written []string
}

func TestMirrorMakerMovesATopicAndItsGroupToFirnAndBack(t *testing.T) {
	t.Parallel()
	kafka := harness.StartKafka(t, harness.KafkaOptions{Settings: harness.QuickGroups})
	firn := harness.StartFirn(t, harness.FirnOptions{Agents: 3, Settings: harness.QuickGroups}).Cluster
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "migrating.md"))
	require.NoError(t, err)
	_, there, _ := strings.Cut(string(page), "```properties\n")
	there, _, _ = strings.Cut(there, "```")
	there = strings.NewReplacer("kafka.example.com:9092", kafka.Bootstrap(), "firn.example.com:9092", firn.Bootstrap()).Replace(there)

	m := &migration{t: t}
	kafka.CreateTopic("orders", orderPartitions, "retention.ms=123456789")
	m.work(kafka)
	m.move(there, firn)
	require.Len(t, firn.WaitInSync("orders").Topics["orders"].Partitions[0].Replicas, 3)
	m.work(firn)

	_, err = kafka.Admin().DeleteTopic(t.Context(), "orders")
	require.NoError(t, err)
	m.move(strings.Replace(there, "kafka->firn.enabled", "firn->kafka.enabled", 1), kafka)
	m.work(kafka)
}

// work writes a round of records, which must be exactly what "billing" reads next. An aborted
// transaction before them makes offsets differ from one cluster to the next.
func (m *migration) work(c *harness.Cluster) {
	t := m.t
	producer := c.Client(kgo.DefaultProduceTopic("orders"), kgo.TransactionalID("shop"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer producer.Close()
	var records []*kgo.Record
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		records = nil
		for i := range roundRecords {
			records = append(records, &kgo.Record{
				Partition: int32(i % orderPartitions), Timestamp: time.Now().Add(-time.Hour),
				Key: fmt.Append(nil, len(m.written)+i), Value: fmt.Append(nil, "committed: ", outcome),
				Headers: []kgo.RecordHeader{{Key: "origin", Value: []byte(c.Name)}},
			})
		}
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), outcome))
	}
	m.written = append(m.written, describe(records)...)
	require.ElementsMatch(t, describe(records), describe(readCommitted(t, c, "orders", roundRecords, kgo.ConsumerGroup("billing"))))
}

// move runs MirrorMaker until the group has arrived, and checks what it copied.
func (m *migration) move(properties string, target *harness.Cluster) {
	t, admin := m.t, target.Admin()
	defer admin.Close()
	mirror := harness.NewProcess(t, "mirror-to-"+target.Name, harness.Java(t, "kafka-mirror", "org.apache.kafka.connect.mirror.MirrorMaker", save(t, properties)))
	mirror.Launch()
	harness.Eventually(t, "the group is on "+target.Name, func(ctx context.Context) error {
		offsets, err := admin.FetchOffsets(ctx, "billing")
		if err != nil {
			return err
		}
		for p := range int32(orderPartitions) {
			if offset, _ := offsets.Lookup("orders", p); offset.At != int64(len(m.written)/orderPartitions) {
				return fmt.Errorf("it has %v", offsets)
			}
		}
		return nil
	})
	mirror.Terminate()

	require.ElementsMatch(t, m.written, describe(readCommitted(t, target, "orders", len(m.written))))
	configs, err := admin.DescribeTopicConfigs(t.Context(), "orders")
	require.NoError(t, err)
	values := map[string]string{}
	for _, config := range configs[0].Configs {
		values[config.Key] = config.MaybeValue()
	}
	require.Equal(t, "123456789", values["retention.ms"])
}

// describe gives all of each record that a copy must keep.
func describe(records []*kgo.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%d %d %s %s %s", r.Partition, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
	}
	return lines
}
