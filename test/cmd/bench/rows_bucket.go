package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

func fromBucket(t *trial) (string, int64) {
	before := t.diskBytes()
	topic, bytes := t.fill("local.retention.ms=1000", "segment.ms=5000")
	harness.Eventually(t, "the topic has left the disks", func(context.Context) error {
		if left := t.diskBytes() - before; left > bytes/10+bytesOfIndexes(t) {
			return fmt.Errorf("%d bytes are left", left)
		}
		return nil
	})
	return topic, bytes
}

// bytesOfIndexes allows for the two sparse 10 MiB files of each of Kafka's active segments.
func bytesOfIndexes(t *trial) int64 { return int64(t.plan.partitions*len(t.Nodes)) * 21 << 20 }

// coldBesideHot compares catching up from a bucket whose requests are delayed with catching up from disk.
func coldBesideHot(delay time.Duration) func(*trial) {
	return func(t *trial) {
		topic, bytes := fromDisk(t)
		ctx, cancel := context.WithTimeout(t.Context(), t.duration)
		defer cancel()
		hot := t.reread(ctx, topic, bytes)
		topic, bytes = fromBucket(t)
		t.bucketLink.Impair(harness.Requests, harness.Fault{Delay: delay})
		defer t.bucketLink.Heal()
		t.measure(func(ctx context.Context) work {
			cold := t.reread(ctx, topic, bytes)
			t.report(shareOfHotRate, 100*float64(cold.bytes)/cold.elapsed.Seconds()/(float64(hot.bytes)/hot.elapsed.Seconds()))
			return cold
		})
	}
}

const compacted = "cleanup.policy=compact"

// compaction counts CPU until only the last value of each key is left.
func compaction(keys int) func(*trial) {
	return func(t *trial) {
		topic := t.topic(t.plan.partitions, compacted, "max.compaction.lag.ms=5000")
		p := t.producer(topic, traffic{batchBytes: largeBatchBytes, keys: keys})
		defer p.Close()
		t.measure(func(ctx context.Context) work {
			start, sent := time.Now(), p.flood(ctx)
			sent.elapsed = time.Since(start)
			t.awaitCompaction(topic, keys)
			return sent
		})
	}
}

// cleaner times compaction alone, of a topic that was written, rolled and uploaded beforehand.
func cleaner(keys int) func(*trial) {
	return func(t *trial) {
		const segmentAge = 5 * time.Second
		topic := t.topic(t.plan.partitions, compacted, "min.compaction.lag.ms=86400000", "min.cleanable.dirty.ratio=0", fmt.Sprint("segment.ms=", segmentAge.Milliseconds()))
		p := t.producer(topic, traffic{batchBytes: largeBatchBytes, keys: keys})
		defer p.Close()
		sent := p.flood(t.Context())
		harness.Sleep(t.Context(), segmentAge+time.Second)
		t.nudge(topic)
		t.waitForUploads()
		t.measure(func(context.Context) work {
			altered, err := kadm.NewClient(p.Client).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "min.compaction.lag.ms"}}, topic)
			require.NoError(t, err)
			require.NoError(t, altered[0].Err)
			t.awaitCompaction(topic, keys)
			return sent
		})
	}
}

// nudge writes to each partition, since Kafka rolls a segment, and so can compact it, only on a write.
func (t *trial) nudge(topic string) {
	client := t.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	for partition := range int32(t.plan.partitions) {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Key: []byte("nudge"), Value: []byte{0}}).FirstErr())
	}
}

// awaitCompaction returns once only the last value of each key is left, beside the nudges.
func (t *trial) awaitCompaction(topic string, keys int) {
	allowed := keys + t.plan.partitions
	harness.Eventually(t, "the topic is compacted", func(ctx context.Context) error {
		harness.Sleep(ctx, 250*time.Millisecond)
		t.nudge(topic)
		allowed += t.plan.partitions
		left, err := t.offsetsSpanned(ctx, topic)
		if err == nil && left > int64(allowed) {
			err = fmt.Errorf("%d records are left", left)
		}
		return err
	})
}

// offsetsSpanned sums, over partitions, the offsets from the first record to the end.
func (t *trial) offsetsSpanned(ctx context.Context, topic string) (total int64, err error) {
	client := t.client()
	defer client.Close()
	admin := kadm.NewClient(client)
	// Asking by time finds a record; the log start stays where it was.
	firsts, firstsErr := admin.ListOffsetsAfterMilli(ctx, 1, topic)
	ends, endsErr := admin.ListEndOffsets(ctx, topic)
	ends.Each(func(end kadm.ListedOffset) { total += end.Offset - firsts[topic][end.Partition].Offset })
	return total, errors.Join(firstsErr, endsErr, firsts.Error(), ends.Error())
}
