package e2e_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

var tableKeys = flag.Int("table-keys", 500_000, "keys in the compacted topic that outgrows the disk")

func setTopicConfigs(t *testing.T, c *harness.Cluster, topic string, configs ...string) {
	t.Helper()
	var changes []kadm.AlterConfig
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	answers, err := c.Admin().AlterTopicConfigs(patiently(t), changes, topic)
	require.NoError(t, err)
	require.NoError(t, answers[0].Err, answers[0].ErrMessage)
}

// firstOffsetFrom is the offset of the first record that a consumer gets from an offset on.
func firstOffsetFrom(t *testing.T, c *harness.Cluster, topic string, partition int32, from int64) int64 {
	t.Helper()
	client, err := c.NewClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(from)}}), kgo.FetchMaxBytes(1))
	require.NoError(t, err)
	defer client.Close()
	return poll(t, client, 1)[0].Offset
}

func awaitRemoval(t *testing.T, c *harness.Cluster, topic string, partition int32, offset int64) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s-%d has lost offset %d", topic, partition, offset), func(context.Context) error {
		if firstOffsetFrom(t, c, topic, partition, offset) == offset {
			return errors.New("it is still there")
		}
		return nil
	})
}

// table is a topic in which every key is written, and then a fifth are overwritten and a twentieth deleted.
type table struct{ keys int }

const (
	tableTopic      = "restore-table-changelog"
	tableValueBytes = 16
	// tableRecordBytes is the least that a record takes in a batch.
	tableRecordBytes = 4 + tableValueBytes + 7
)

type keyVersion byte

const (
	keyAbsent keyVersion = iota
	keyFirst
	keySecond
)

func (table) finalVersion(key int) keyVersion {
	switch {
	case key%5 == 0:
		return keySecond
	case key%20 == 1:
		return keyAbsent
	}
	return keyFirst
}

func (table) record(key int, v keyVersion) *kgo.Record {
	buffer := binary.BigEndian.AppendUint32(make([]byte, 0, 4+tableValueBytes), uint32(key))
	if v == keyAbsent {
		return &kgo.Record{Key: buffer}
	}
	const scramble = 0x9e3779b97f4a7c15
	buffer = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(buffer, uint64(key)*scramble), uint64(v))
	return &kgo.Record{Key: buffer[:4], Value: buffer[4:]}
}

// write returns the end offset. The last record but one is overwritten, so it goes when all is compacted.
func (b table) write(t *testing.T, c *harness.Cluster) (end int64) {
	client := c.Client(kgo.DefaultProduceTopic(tableTopic), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64<<10), kgo.MaxBufferedRecords(20_000))
	defer client.Close()
	var failed atomic.Int64
	count := func(_ *kgo.Record, err error) {
		if err != nil {
			failed.Add(1)
		}
	}
	send := func(key int, v keyVersion) {
		client.Produce(t.Context(), b.record(key, v), count)
		end++
	}
	for key := range b.keys {
		send(key, keyFirst)
	}
	for key := range b.keys {
		if v := b.finalVersion(key); v != keyFirst {
			send(key, v)
		}
	}
	send(0, keyFirst)
	send(0, keySecond)
	require.NoError(t, client.Flush(patiently(t)))
	require.Zero(t, failed.Load())
	return end
}

// tableReader builds the table as a consumer sees it.
type tableReader struct {
	table
	client     *kgo.Client
	versions   []keyVersion
	next, read int64
}

func (b table) newReader(c *harness.Cluster) *tableReader {
	return &tableReader{table: b, client: c.Client(kgo.ConsumeTopics(tableTopic)), versions: make([]keyVersion, b.keys)}
}

func (r *tableReader) readUntil(t *testing.T, end int64) {
	for r.next < end {
		fetches := r.client.PollFetches(patiently(t))
		require.Empty(t, fetches.Errors(), "at offset %d", r.next)
		fetches.EachRecord(func(record *kgo.Record) {
			key, v := int(binary.BigEndian.Uint32(record.Key)), keyAbsent
			if record.Value != nil {
				v = keyVersion(record.Value[tableValueBytes-1])
			}
			if record.Offset < r.next || !bytes.Equal(record.Value, r.record(key, v).Value) {
				t.Fatalf("offset %d, read after %d, holds %x=%x", record.Offset, r.next-1, record.Key, record.Value)
			}
			r.versions[key], r.next, r.read = v, record.Offset+1, r.read+1
		})
	}
}

func (r *tableReader) requireFinal(t *testing.T) {
	for key, v := range r.versions {
		if v != r.finalVersion(key) {
			t.Fatalf("key %d is at version %d, not %d", key, v, r.finalVersion(key))
		}
	}
}

// summary is what Restore.java prints of the final table.
func (b table) summary() string {
	keys, checksum := 0, uint32(0)
	for key := range b.keys {
		if record := b.record(key, b.finalVersion(key)); record.Value != nil {
			keys, checksum = keys+1, crc32.Update(crc32.Update(checksum, crc32.IEEETable, record.Key), crc32.IEEETable, record.Value)
		}
	}
	return fmt.Sprintf("restored %d %d\n", keys, checksum)
}

func TestACompactedTopicOfTenTimesTheDiskBudgetCompactsAndRestoresAStore(t *testing.T) {
	// docs/retention.md states this.
	const compactionResidentBytes = 160 << 20
	b := table{*tableKeys}
	budgetBytes := b.keys * 19 / 20 * tableRecordBytes / 10
	patience := harness.Patience * time.Duration(1+b.keys/2_000_000)
	f := harness.StartFirn(t, harness.FirnOptions{
		Bucket: harness.StartMinIO(t).NewBucket(harness.MinIOSDK), Args: []string{"--disk-budget", fmt.Sprint(budgetBytes)}, Settings: fewCoordinators,
	})
	agent, began := f.Nodes[0], time.Now()
	f.CreateTopic(tableTopic, 1, "cleanup.policy=delete")
	end := b.write(t, f.Cluster)
	t.Logf("wrote %d records of %d keys through a budget of %d KiB in %v", end, b.keys, budgetBytes>>10, time.Since(began))
	early := b.newReader(f.Cluster)
	early.readUntil(t, int64(b.keys/50))

	beforeBytes, beforeCPU, began := agent.ResidentBytes(), agent.CPU(), time.Now()
	peakBytes := beforeBytes
	setTopicConfigs(t, f.Cluster, tableTopic, "cleanup.policy=compact", "max.compaction.lag.ms=1000")
	for tick := 0; tick%25 != 0 || firstOffsetFrom(t, f.Cluster, tableTopic, 0, end-2) == end-2; tick++ {
		require.Less(t, time.Since(began), patience, "the topic was not compacted")
		peakBytes = max(peakBytes, agent.ResidentBytes())
		time.Sleep(20 * time.Millisecond)
	}
	t.Logf("compacted in %v, %v of CPU and %v passes; resident memory rose from %d to at most %d MiB",
		time.Since(began), agent.CPU()-beforeCPU, agent.Metric("firn_compaction_passes_total"), beforeBytes>>20, peakBytes>>20)
	require.Less(t, peakBytes-beforeBytes, int64(compactionResidentBytes))
	require.LessOrEqual(t, agent.Metric("firn_disk_used_bytes"), float64(budgetBytes))

	early.readUntil(t, end)
	early.requireFinal(t)
	require.Less(t, early.read, end, "the reader was ahead of the compaction")
	late := b.newReader(f.Cluster)
	late.readUntil(t, end)
	late.requireFinal(t)
	require.EqualValues(t, b.keys, late.read)
	t.Log("both readers have the right table")

	f.CreateTopic("restore-input", 1)
	restore := harness.NewProcess(t, "restore", streamsProgram(t, "Restore", f.Bootstrap(), "restore-input", t.TempDir()).WithFullSpeedJVM())
	restore.Launch()
	for began = time.Now(); restore.Running(); time.Sleep(50 * time.Millisecond) {
		require.Less(t, time.Since(began), patience, "the store was not restored")
	}
	require.Contains(t, restore.Log(), b.summary())
	t.Logf("Kafka Streams restored its store in %v", time.Since(began))
}

func TestCleanupOfQuietTopics(t *testing.T) {
	f := harness.StartFirn(t, harness.FirnOptions{})
	c := f.Cluster
	// put writes "key=value", or a tombstone for a bare key, as one batch of a new idempotent producer.
	put := func(t *testing.T, topic string, pairs ...string) {
		client := c.Client(kgo.DefaultProduceTopic(topic), kgo.ManualFlushing())
		results := kgo.AbortingFirstErrPromise(client)
		for _, pair := range pairs {
			record := &kgo.Record{Key: []byte(pair)}
			if key, value, found := strings.Cut(pair, "="); found {
				record = kgo.KeyStringRecord(key, value)
			}
			client.Produce(t.Context(), record, results.Promise())
		}
		require.NoError(t, errors.Join(client.Flush(patiently(t)), results.Err()))
	}
	// from ends only if kcat can reach the end offset.
	from := func(t *testing.T, topic string, offset any) string {
		return c.Kcat("-C", "-t", topic, "-o", fmt.Sprint(offset), "-e", "-Z", "-X", "fetch.wait.max.ms=10", "-f", "%o:%k=%s ").Output(t)
	}
	await := func(t *testing.T, topic, want string) {
		harness.Eventually(t, topic+" holds "+want, func(context.Context) error {
			if got := from(t, topic, "beginning"); got != want {
				return fmt.Errorf("it holds %s", got)
			}
			return nil
		})
	}

	t.Run("C2 C3 clients read on from every removed offset", func(t *testing.T) {
		t.Parallel()
		c.CreateTopic("holes", 1, "cleanup.policy=compact", "max.compaction.lag.ms=500", "delete.retention.ms=500")
		put(t, "holes", "a=1", "b=1", "c=1")
		put(t, "holes", "b=2")
		await(t, "holes", "0:a=1 2:c=1 3:b=2 ")
		put(t, "holes", "b=3")
		put(t, "holes", "c=2")
		await(t, "holes", "0:a=1 4:b=3 5:c=2 ")
		put(t, "holes", "b=4", "c=3")
		put(t, "holes", "c")
		await(t, "holes", "0:a=1 6:b=4 ")
		for offset := int64(1); offset <= 6; offset++ {
			require.Equal(t, "6:b=4 ", from(t, "holes", offset))
			require.EqualValues(t, 6, firstOffsetFrom(t, c, "holes", 0, offset))
		}
		require.Empty(t, from(t, "holes", 7))
		require.Empty(t, from(t, "holes", 8))
		require.Equal(t, "4\n", c.Tool("console-consumer", "--topic", "holes", "--partition", "0", "--offset", "1", "--max-messages", "1").Output(t))
	})
	t.Run("the policy changes both ways", func(t *testing.T) {
		t.Parallel()
		c.CreateTopic("changing", 1, "segment.ms=500")
		put(t, "changing", "a=1", "a=2")
		setTopicConfigs(t, c, "changing", "cleanup.policy=compact", "retention.ms=1")
		await(t, "changing", "1:a=2 ")
		setTopicConfigs(t, c, "changing", "cleanup.policy=delete", "retention.ms=-1")
		put(t, "changing", "a=3", "a=4")
		write(t, c, "changing", []string{"keyless"})
		require.Equal(t, "1:a=2 2:a=3 3:a=4 4:NULL=keyless ", from(t, "changing", "beginning"))
		setTopicConfigs(t, c, "changing", "retention.ms=1")
		await(t, "changing", "")
	})
	t.Run("a deleted topic leaves the bucket and the disk", func(t *testing.T) {
		t.Parallel()
		c.CreateTopic("doomed", 2, "segment.ms=500")
		write(t, c, "doomed", numbered("doomed", 100), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
		objects := filepath.Join(f.Bucket.Dir, "topics", fmt.Sprintf("%x", [16]byte(c.WaitInSync("doomed").Topics["doomed"].ID)), "*", "*")
		awaitFiles := func(pattern string, enough func(int) bool) {
			harness.Eventually(t, "the files are as expected", func(context.Context) error {
				if files, err := filepath.Glob(pattern); err != nil || !enough(len(files)) {
					return errors.Join(err, fmt.Errorf("%s matches %v", pattern, files))
				}
				return nil
			})
		}
		awaitFiles(objects+".seg", func(n int) bool { return n >= 2 })
		_, err := c.Admin().DeleteTopic(patiently(t), "doomed")
		require.NoError(t, err)
		awaitFiles(objects, func(n int) bool { return n == 0 })
		awaitFiles(filepath.Join(f.Nodes[0].LogDir, "doomed-*"), func(n int) bool { return n == 0 })
	})
}
