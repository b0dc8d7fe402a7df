package main

import (
	"fmt"
	"strings"
	"time"

	"firn/test/harness"
)

const (
	firn  = "firn"
	kafka = "kafka"

	segmentBytes = 128 << 20 // Firn's own, given to Kafka so that both upload alike
)

// setup is the cluster that a row needs.
type setup struct {
	brokers   int
	secure    bool
	minio     bool // behind a proxy; only Firn runs
	unstarted bool // the row starts it, and has it to itself
}

// contender is a running cluster with the folder that it tiers to.
type contender struct {
	*harness.Cluster
	bucketDir  string
	bucketLink *harness.Proxy
	tiering    []string // what a topic needs to be tiered
	topicsMade int
	// expectedBytes is how much the next measurement may write.
	expectedBytes int64
	// kept is a topic that is slow to prepare, and so serves every run of a row.
	kept struct {
		topic string
		bytes int64
	}
}

// CPU leaves out the JVM's compilers, which a broker that has run for days no longer needs.
func (c *contender) CPU() time.Duration { return c.Cluster.CPU() - c.compilerCPU() }

func (c *contender) compilerCPU() (total time.Duration) {
	for _, n := range c.Nodes {
		total += n.ThreadCPU("CompilerThre")
	}
	return total
}

// kafkaJVM is what kafka-server-start.sh uses, but for the last two flags.
var kafkaJVM = []string{
	"-server", "-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	"-XX:CompileThresholdScaling=0.2",        // to be warm in minutes
	"-XX:-UseDynamicNumberOfCompilerThreads", // or their CPU could not be told from the rest
}

func (s setup) prepare(t harness.T, name string) *contender {
	c := s.prepareKafka
	if name == firn {
		c = s.prepareFirn
	}
	prepared := c(t)
	if !s.unstarted {
		prepared.Start()
	}
	return prepared
}

// prepareFirn leaves every setting at its default.
func (s setup) prepareFirn(t harness.T) *contender {
	c, options := &contender{}, harness.FirnOptions{Agents: s.brokers, Secure: s.secure}
	if s.minio {
		minio := harness.StartMinIO(t)
		c.bucketLink, options.Bucket = harness.NewProxy(t, minio.Address), minio.NewBucket(harness.MinIOSDK)
		options.Bucket.URL = strings.Replace(options.Bucket.URL, minio.Address, c.bucketLink.Address, 1)
	}
	f := harness.NewFirn(t, options)
	c.Cluster, c.bucketDir = f.Cluster, f.Bucket.Dir
	return c
}

func (s setup) prepareKafka(t harness.T) *contender {
	c := &contender{bucketDir: t.TempDir(), tiering: []string{"remote.storage.enable=true"}}
	settings := []string{
		// The system sizes socket buffers, as it does for Firn; Kafka's default is 100 KB.
		"socket.send.buffer.bytes=-1", "socket.receive.buffer.bytes=-1", "replica.socket.receive.buffer.bytes=-1",
		"replica.fetch.max.bytes=8388608", "log.cleaner.backoff.ms=1000",
		fmt.Sprint("log.segment.bytes=", segmentBytes),
		// Free the disk between rows.
		"log.segment.delete.delay.ms=0", "log.retention.check.interval.ms=5000", "log.initial.task.delay.ms=1000",
	}
	if s.brokers == 1 {
		// Firn fsyncs a sole copy before it answers.
		settings = append(settings, "log.flush.interval.messages=1")
	}
	c.Cluster = harness.NewKafka(t, harness.KafkaOptions{Nodes: s.brokers, Secure: s.secure, Settings: settings, JVMFlags: kafkaJVM, TierDir: c.bucketDir})
	return c
}
