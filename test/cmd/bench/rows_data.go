package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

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

// wide is not tiered on Kafka, whose tasks for so many partitions would take the whole machine at the interval set here.
func wide(t *trial) (string, int64) {
	topic := t.plainTopic(t.plan.manyPartitions)
	// Kafka's metadata is whole long before its brokers have made the partitions' files.
	t.waitUntilStill(4*t.plan.settle, t.diskBytes)
	return topic, 0
}

func activePartitions(t *trial) {
	topic, _ := t.keep(wide)
	p := t.producer(topic, traffic{bufferBytes: 32 << 20, options: []kgo.Opt{kgo.RecordPartitioner(kgo.RoundRobinPartitioner())}})
	defer p.Close()
	// A new producer's first write to a partition costs more than the rest.
	for range t.plan.manyPartitions {
		p.Produce(t.Context(), p.next(), p.check)
	}
	p.finish()
	p.records = 0
	t.waitForUploads()
	t.measure(p.flood)
}

var perfTestSummary = regexp.MustCompile(`([\d.]+) records/sec .* (\d+) ms 50th, .* (\d+) ms 99th`)

// javaProducer runs Kafka's own load tool, on the client's defaults. It takes a
// count of records, not a time, so the count is what a slow run would send.
func javaProducer(recordBytes int64) func(*trial) {
	const slowBytesPerSecond = 15e6
	return func(t *trial) {
		topic := t.topic(t.plan.partitions)
		records := min(t.plan.maxBytes, int64(t.duration.Seconds()*slowBytesPerSecond)) / recordBytes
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
		ctx, cancel := context.WithTimeout(t.Context(), t.plan.duration)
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
	// Three of Firn's upload cycles.
	const shortest = 15 * time.Second
	return func(t *trial) {
		if t.record != nil {
			t.duration = max(t.duration, shortest)
		}
		t.timeDeliveries(share, func(ctx context.Context) { <-ctx.Done() })
	}
}

// timeDeliveries sends at a share of the top rate until meanwhile returns.
func (t *trial) timeDeliveries(share float64, meanwhile func(context.Context)) {
	rate, topic := share*t.topRate(), t.topic(t.plan.partitions)
	p := t.producer(topic, traffic{options: []kgo.Opt{kgo.ProducerLinger(0)}})
	defer p.Close()
	r := t.read(topic, true)
	harness.Sleep(t.Context(), time.Second) // for the reader's first fetches
	t.measure(func(ctx context.Context) work {
		sending, stop := context.WithCancel(t.Context())
		go func() {
			defer stop()
			meanwhile(ctx)
		}()
		done := r.until(p.pace(sending, rate).bytes)
		done.paced = true
		return done
	})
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

// catchUp reads a whole topic, again and again, each time with a new client.
func catchUp(from source) func(*trial) {
	return func(t *trial) {
		topic, bytes := t.keep(from)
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

func latencyBesideColdRead(t *trial) {
	t.topRate()
	topic, bytes := t.keep(fromBucket)
	ctx, cancel := context.WithCancel(t.Context())
	var cold sync.WaitGroup
	defer cold.Wait()
	defer cancel()
	cold.Go(func() { t.reread(ctx, topic, bytes) })
	latency(0.1)(t)
}
