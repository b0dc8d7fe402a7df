package limits

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

func TestAConsumerOfMoreColdPartitionsThanTheCacheHoldsReadsEachByteAboutOnce(t *testing.T) {
	const recordsEach, recordBytes = 10, 100_000
	partitions := sized(20, 500)
	f := start(t, harness.FirnOptions{})
	f.CreateTopic("wide", partitions)
	value := make([]byte, recordBytes)
	_, _ = rand.Read(value)
	producer := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(2*recordBytes))
	for partition := range int32(partitions) {
		var records []*kgo.Record
		for range recordsEach {
			records = append(records, &kgo.Record{Topic: "wide", Partition: partition, Value: value})
		}
		require.NoError(t, producer.ProduceSync(patiently(t), records...).FirstErr())
	}
	harness.Command{Args: []string{harness.FirnBinary(t), "cluster", "flush", "-b", f.Bootstrap()}}.Output(t)
	parkAndResume(t, f)

	consumer := f.Client(kgo.ConsumeTopics("wide"))
	for ctx, read := patiently(t), 0; read < partitions*recordsEach; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		read += fetches.NumRecords()
	}
	times := f.Nodes[0].Metric("firn_bucket_bytes_total", `"received"`) / float64(harness.DirBytes(t, f.Bucket.Dir))
	t.Logf("the bucket was read %.1f times", times)
	require.Less(t, times, 1.5)
}
