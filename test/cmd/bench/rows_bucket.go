package main

import (
	"context"
	"encoding/binary"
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
		if left := t.diskBytes() - before; left > bytes/100+bytesOfIndexes(t) {
			return fmt.Errorf("%d bytes are left", left)
		}
		return nil
	})
	return topic, bytes
}

// bytesOfIndexes allows for the two sparse 10 MiB files of each of Kafka's active segments.
func bytesOfIndexes(t *trial) int64 {
	if t.Name == firn {
		return 0
	}
	return int64(t.plan.partitions*len(t.Nodes)) * 21 << 20
}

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
		probe := t.newProbe(topic)
		defer probe.Close()
		t.measure(func(ctx context.Context) work {
			start, sent := time.Now(), p.flood(ctx)
			sent.elapsed = time.Since(start)
			probe.plant()
			probe.await(probe.nudge)
			return sent
		})
	}
}

// cleaner times compaction alone, of records that take so many keys in turn.
func cleaner(keys int) func(*trial) {
	return func(t *trial) { t.clean(func(record int64) int64 { return record % int64(keys) }) }
}

// cleanHalf is the cleaner's hardest case: every batch loses half its records, and is written again.
func cleanHalf(t *trial) { t.clean(twiceEach) }

func twiceEach(record int64) int64 { return record / 2 }

func (t *trial) clean(keyOf func(record int64) int64) {
	compact := t.writeUncompacted(keyOf)
	t.measure(func(context.Context) work { return compact() })
}

// latencyBesideCompaction measures for as long as the cleaner's hardest case takes.
func latencyBesideCompaction(t *trial) {
	t.topRate()
	compact := t.writeUncompacted(twiceEach)
	t.timeDeliveries(0.1, func(context.Context) { compact() })
}

// writeUncompacted writes, rolls and uploads a topic under the delete policy, so that nobody does any of the work beforehand.
func (t *trial) writeUncompacted(keyOf func(record int64) int64) (compact func() work) {
	const segmentAge = 3 * time.Second
	topic := t.name()
	t.CreateTopic(topic, t.plan.partitions, fmt.Sprint("segment.ms=", segmentAge.Milliseconds()))
	t.topics = append(t.topics, topic)
	p, probe := t.producer(topic, traffic{batchBytes: largeBatchBytes}), t.newProbe(topic)
	t.Cleanup(p.Close)
	t.Cleanup(probe.Close)
	for p.records < t.plan.maxBytes/int64(t.plan.recordBytes) {
		record := p.next()
		record.Key = binary.BigEndian.AppendUint64(nil, uint64(keyOf(p.records)))
		p.Produce(t.Context(), record, p.check)
	}
	sent := p.finish()
	probe.plant()
	harness.Sleep(t.Context(), segmentAge+time.Second)
	probe.nudge()
	t.waitForUploads()
	return func() work {
		altered, err := kadm.NewClient(p.Client).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, topic)
		require.NoError(t, err)
		require.NoError(t, altered[0].Err)
		probe.await(func() {})
		return sent
	}
}

// A probe tells when compaction has reached the end of every partition, by a deleted record there.
type probe struct {
	*kgo.Client
	t       *trial
	topic   string
	planted []*kgo.Record
}

func (t *trial) newProbe(topic string) *probe {
	return &probe{Client: t.client(kgo.RecordPartitioner(kgo.ManualPartitioner())), t: t, topic: topic}
}

func (p *probe) writeToAll(key string, value []byte, at time.Time) (records []*kgo.Record) {
	for partition := range int32(p.t.plan.partitions) {
		records = append(records, &kgo.Record{Topic: p.topic, Partition: partition, Key: []byte(key), Value: value, Timestamp: at})
	}
	require.NoError(p.t, p.ProduceSync(p.t.Context(), records...).FirstErr())
	return records
}

// plant gives its records a time that none before them has, so that they can be asked for by it.
func (p *probe) plant() {
	harness.Sleep(p.t.Context(), 2*time.Millisecond)
	now := time.Now()
	p.planted = p.writeToAll("probe", []byte{0}, now)
	p.writeToAll("probe", nil, now)
}

// nudge is for Kafka, which rolls a segment, and so can compact it, only on a write.
func (p *probe) nudge() { p.writeToAll("nudge", []byte{0}, time.Now()) }

func (p *probe) await(meanwhile func()) {
	harness.Eventually(p.t, "the topic is compacted", func(ctx context.Context) error {
		harness.Sleep(ctx, 100*time.Millisecond)
		meanwhile()
		found, err := kadm.NewClient(p.Client).ListOffsetsAfterMilli(ctx, p.planted[0].Timestamp.UnixMilli(), p.topic)
		if err := errors.Join(err, found.Error()); err != nil {
			return err
		}
		for _, r := range p.planted {
			if found[p.topic][r.Partition].Offset <= r.Offset {
				return fmt.Errorf("partition %d still has offset %d", r.Partition, r.Offset)
			}
		}
		return nil
	})
}
