package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// warmUp gets Kafka's produce, replication and fetch paths compiled: it sends
// small batches, in rounds, until two in a row have made a record no cheaper.
func warmUp(t *trial) {
	const maxRounds, gain = 18, 0.95
	topic := t.topic(t.plan.partitions)
	p := t.producer(topic, traffic{batchBytes: 2 << 10})
	defer p.Close()
	r := t.read(topic, false)
	defer func() { r.until(p.finish().bytes) }()
	best, idleRounds := math.Inf(1), 0
	for round := range maxRounds {
		cpuBefore, recordsBefore := t.CPU(), p.records
		t.measure(p.flood)
		cost := (t.CPU() - cpuBefore).Seconds() / float64(p.records-recordsBefore)
		t.Logf("  warm-up round %d: %s CPU-µs a record", round+1, figure(cost*1e6))
		if idleRounds++; cost < gain*best {
			best, idleRounds = cost, 0
		}
		if idleRounds == 2 || p.records*int64(t.plan.recordBytes) >= t.plan.maxBytes {
			return
		}
	}
}

func produce(f traffic) func(*trial) {
	return func(t *trial) {
		p := t.producer(t.topic(t.plan.partitions), f)
		defer p.Close()
		t.measure(p.flood)
	}
}

// stored is produce on one partition, so that nearly all reaches the bucket,
// and reports how much room it takes there.
func stored(f traffic, firnConfigs ...string) func(*trial) {
	return func(t *trial) {
		var configs []string
		if t.Name == firn {
			configs = firnConfigs
		}
		p := t.producer(t.topic(1, configs...), f)
		defer p.Close()
		before := t.bucketBytes()
		t.measure(p.flood)
		t.report(storedPercent, 100*float64(t.bucketBytes()-before)/float64(p.finish().bytes))
	}
}

func activePartitions(t *trial) {
	p := t.producer(t.topic(t.plan.manyPartitions), traffic{bufferBytes: 32 << 20, options: []kgo.Opt{kgo.RecordPartitioner(kgo.RoundRobinPartitioner())}})
	defer p.Close()
	t.measure(p.flood)
}

var perfTestSummary = regexp.MustCompile(`([\d.]+) records/sec .* (\d+) ms 50th, .* (\d+) ms 99th`)

// javaProducer runs Kafka's own load tool, on the client's defaults. It takes a
// count of records, not a time, so the count is what a slow run would send.
func javaProducer(recordBytes int64) func(*trial) {
	const slowRecordsPerSecond = 300_000
	return func(t *trial) {
		topic := t.topic(t.plan.partitions)
		records := min(t.plan.maxBytes/recordBytes, int64(t.duration.Seconds()*slowRecordsPerSecond))
		command := t.Tool("producer-perf-test", "--topic", topic, "--throughput", "-1",
			"--num-records", fmt.Sprint(records), "--record-size", fmt.Sprint(recordBytes)).WithFullSpeedJVM()
		var summary []string
		number := func(group int) float64 {
			value, err := strconv.ParseFloat(summary[group], 64)
			require.NoError(t, err)
			return value
		}
		t.measure(func(context.Context) work {
			output := command.Output(t)
			summary = perfTestSummary.FindStringSubmatch(output)
			require.Contains(t, output, fmt.Sprintf("%d records sent", records))
			require.NotNil(t, summary, output)
			return work{bytes: records * recordBytes, elapsed: time.Duration(float64(records) / number(1) * float64(time.Second))}
		})
		t.report(p50, number(2))
		t.report(p99, number(3))
	}
}

func oneAtATime(producers int) func(*trial) {
	return func(t *trial) {
		topic := t.topic(t.plan.partitions)
		clients := make([]*kgo.Client, producers)
		send := func(i int) error {
			return clients[i].ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: int32(i % t.plan.partitions), Value: noise()[i*100:][:100]}).FirstErr()
		}
		for i := range clients {
			clients[i] = t.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
			defer clients[i].Close()
			require.NoError(t, send(i))
		}
		t.measure(func(ctx context.Context) work { return t.closedLoop(ctx, producers, send) })
	}
}

func fanOut(groups int) func(*trial) {
	return func(t *trial) {
		topic := t.topic(t.plan.partitions)
		p := t.producer(topic, traffic{})
		defer p.Close()
		var readers []*reader
		for range groups {
			readers = append(readers, t.read(topic, false, kgo.ConsumerGroup(t.name())))
		}
		harness.Eventually(t, "the groups have formed", func(context.Context) error {
			for _, r := range readers {
				if _, generation := r.client.GroupMetadata(); generation < 1 {
					return fmt.Errorf("one is at generation %d", generation)
				}
			}
			return nil
		})
		t.measure(func(ctx context.Context) work {
			start, sent := time.Now(), p.flood(ctx)
			for _, r := range readers {
				r.await(sent.bytes)
			}
			sent.elapsed = time.Since(start)
			for _, r := range readers {
				r.until(sent.bytes)
			}
			return sent
		})
	}
}

// topRate is measured once, on the first contender, with a consumer reading along.
func (t *trial) topRate() float64 {
	if t.plan.topRate == 0 {
		topic := t.topic(t.plan.partitions)
		p := t.producer(topic, traffic{})
		defer p.Close()
		ctx, cancel := context.WithTimeout(t.Context(), t.duration)
		defer cancel()
		r, start := t.read(topic, false), time.Now()
		r.until(p.flood(ctx).bytes)
		t.plan.topRate = float64(p.records) / time.Since(start).Seconds()
		t.Logf("  the top rate of %s is %.0f records a second", t.Name, t.plan.topRate)
		t.waitForUploads()
	}
	return t.plan.topRate
}

func latency(share float64) func(*trial) {
	return func(t *trial) {
		rate, topic := share*t.topRate(), t.topic(t.plan.partitions)
		p := t.producer(topic, traffic{options: []kgo.Opt{kgo.ProducerLinger(0)}})
		defer p.Close()
		r := t.read(topic, true)
		harness.Sleep(t.Context(), time.Second) // for the reader's first fetches
		t.measure(func(ctx context.Context) work { return r.until(p.pace(ctx, rate).bytes) })
	}
}

// A source fills a topic for catchUp and says how many bytes it holds.
type source func(*trial) (topic string, bytes int64)

func (t *trial) fill(configs ...string) (string, int64) {
	topic := t.topic(t.plan.partitions, configs...)
	p := t.producer(topic, traffic{batchBytes: largeBatchBytes})
	defer p.Close()
	sent := p.flood(t.Context())
	t.waitForUploads()
	return topic, sent.bytes
}

func fromDisk(t *trial) (string, int64) { return t.fill() }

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

// catchUp reads a whole topic, again and again, each time with a new client.
func catchUp(from source) func(*trial) {
	return func(t *trial) {
		topic, bytes := from(t)
		t.measure(func(ctx context.Context) work { return t.reread(ctx, topic, bytes) })
	}
}

func (t *trial) reread(ctx context.Context, topic string, bytes int64) (done work) {
	start := time.Now()
	for ctx.Err() == nil {
		done.add(t.read(topic, false).until(bytes))
	}
	done.elapsed = time.Since(start)
	return done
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

func latencyBesideColdRead(t *trial) {
	t.topRate()
	topic, bytes := fromBucket(t)
	ctx, cancel := context.WithCancel(t.Context())
	var cold sync.WaitGroup
	defer cold.Wait()
	defer cancel()
	cold.Go(func() { t.reread(ctx, topic, bytes) })
	latency(0.1)(t)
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
