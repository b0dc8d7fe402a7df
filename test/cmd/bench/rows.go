package main

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// row is one benchmark. Its body runs twice, first as a warm-up, unless once is set.
type row struct {
	name  string
	about string
	setup setup
	run   func(*trial)
	once  bool
	// firnOnly is for a row that would repeat another on Kafka.
	firnOnly bool
}

func (r row) title() string {
	if r.setup.brokers == 1 {
		return r.about + ", 1 broker"
	}
	return fmt.Sprintf("%s, %d brokers", r.about, r.setup.brokers)
}

// largeBatchBytes is the most that fits the default max.message.bytes.
const largeBatchBytes = 1 << 20

func rows() []row {
	one, three, onMinIO := setup{brokers: 1}, setup{brokers: 3}, setup{brokers: 3, minio: true}
	large := traffic{batchBytes: largeBatchBytes}
	return []row{
		{name: "start", about: "Start to first acknowledged write, then idle", setup: setup{brokers: 1, unstarted: true}, run: start},
		{name: "produce", about: "Produce with fsync, 16 KiB batches", setup: one, run: produce(traffic{})},
		{name: "produce-large", about: "Produce with fsync, 1 MiB batches", setup: one, run: produce(large)},
		{name: "consume", about: "Consume from disk", setup: one, run: catchUp(fromDisk)},

		// First, since the memory that other rows leave behind would count.
		{name: "partitions-idle", about: "Many idle partitions", setup: three, run: idlePartitions, once: true},
		{name: "replicate", about: "Produce, 16 KiB batches", setup: three, run: produce(traffic{})},
		{name: "replicate-large", about: "Produce, 1 MiB batches", setup: three, run: produce(large)},
		{name: "json-lz4", about: "Produce JSON under lz4", setup: three, run: produce(traffic{batchBytes: largeBatchBytes, json: true, codec: kgo.Lz4Compression()})},
		{name: "json-zstd", about: "Produce JSON under zstd", setup: three, run: produce(traffic{batchBytes: largeBatchBytes, json: true, codec: kgo.ZstdCompression()})},
		{name: "json-plain", about: "Produce uncompressed JSON", setup: three, run: stored(traffic{batchBytes: largeBatchBytes, json: true})},
		{name: "json-plain-stored", about: "The same, without Firn's bucket compression", setup: three, run: stored(traffic{batchBytes: largeBatchBytes, json: true}, "firn.bucket.compression=none"), firnOnly: true},
		{name: "java-100", about: "kafka-producer-perf-test, 100 B records", setup: three, run: javaProducer(100)},
		{name: "java-1024", about: "kafka-producer-perf-test, 1 KiB records", setup: three, run: javaProducer(1024)},
		{name: "connections", about: "200 producers, one 100 B record at a time", setup: three, run: oneAtATime(200)},
		{name: "fan-out", about: "One producer and three tailing groups", setup: three, run: fanOut(3)},
		{name: "untuned", about: "317 B records on 47 partitions, and two tailing groups", setup: three, run: reshaped(317, 47, fanOut(2))},
		{name: "untuned-kcat", about: "kcat, 7,000 B records on 19 partitions", setup: three, run: reshaped(7000, 19, kcatProducer)},
		{name: "latency-10", about: "End to end at 10% of Kafka's top rate", setup: three, run: latency(0.1)},
		{name: "latency-50", about: "End to end at 50% of Kafka's top rate", setup: three, run: latency(0.5)},
		{name: "read-disk", about: "Catch up from disk", setup: three, run: catchUp(fromDisk)},
		{name: "read-bucket", about: "Catch up from the bucket", setup: three, run: catchUp(fromBucket), once: true},
		{name: "beside-cold-read", about: "End to end at 10%, beside a bucket reader", setup: three, run: latencyBesideColdRead, once: true},
		{name: "compaction", about: "Produce to 10,000 keys and compact", setup: three, run: compaction(10_000)},
		{name: "cleaner", about: "Compact a written topic to 10,000 keys", setup: three, run: cleaner(10_000)},
		{name: "cleaner-half", about: "Compact a written topic, whose every batch loses half", setup: three, run: cleanHalf},
		{name: "beside-compaction", about: "End to end at 10%, beside that compaction", setup: three, run: latencyBesideCompaction, once: true},
		{name: "transactions", about: "16 producers, transactions of 10 records", setup: three, run: transactions(16, 10)},
		{name: "commits", about: "50 groups committing offsets", setup: three, run: commits(50)},
		{name: "rebalance", about: "Rebalance of 200 members", setup: three, run: rebalance(200), once: true},
		{name: "create-topics", about: "Create 1,000 topics", setup: three, run: createTopics(1000), once: true},
		{name: "partitions-active", about: "Produce to many partitions", setup: three, run: activePartitions},
		{name: "replace", about: "Refill a wiped broker until it is in sync", setup: three, run: replace, once: true},
		{name: "replace-moved", about: "The same, at a new address", setup: three, run: replaceMoved, once: true},
		{name: "read-minio", about: "Catch up from MinIO", setup: onMinIO, run: coldBesideHot(0), once: true},
		{name: "read-minio-30ms", about: "Catch up from MinIO, 30 ms added to each request", setup: onMinIO, run: coldBesideHot(30 * time.Millisecond), once: true},
		{name: "sasl-ssl", about: "SASL_SSL, one producer and one group", setup: setup{brokers: 3, secure: true}, run: fanOut(1)},
	}
}
