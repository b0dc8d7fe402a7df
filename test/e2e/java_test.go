package e2e_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

func sortedLines(text string) []string { return slices.Sorted(slices.Values(strings.Fields(text))) }

func TestKafkasOwnToolsManageWriteAndReadATopic(t *testing.T) {
	c := harness.StartCluster(t, 1, noRebalanceDelay)
	onTopic := func(tool string, args ...string) harness.Command {
		return c.Tool(tool, append(args, "--topic", "orders")...)
	}
	onGroup := func(args ...string) string {
		return c.Tool("consumer-groups", append(args, "--group", "billing")...).Output(t)
	}
	consume := func(count int) []string {
		return sortedLines(onTopic("console-consumer", "--group", "billing", "--from-beginning", "--max-messages", fmt.Sprint(count)).Output(t))
	}

	onTopic("topics", "--create", "--partitions", "1", "--config", "retention.ms=86400000").Output(t)
	require.Contains(t, onTopic("topics", "--create").Try(t).Stdout, "already exists")
	onTopic("configs", "--alter", "--add-config", "max.message.bytes=2000000", "--delete-config", "retention.ms").Output(t)
	configs := onTopic("configs", "--describe").Output(t)
	require.Contains(t, configs, "max.message.bytes=2000000")
	require.NotContains(t, configs, "retention.ms")
	require.Contains(t, onTopic("configs", "--alter", "--add-config", "retention.ms=soon").Try(t).Stderr, "InvalidConfigurationException")
	require.Contains(t, c.Tool("configs", "--describe", "--all", "--entity-type", "brokers", "--entity-name", "1").Output(t), "num.partitions=1")

	values := numbered("order", 1000)
	onTopic("console-producer").WithStdin(asLines(values)).Output(t)
	require.Equal(t, "orders:0:1000\n", onTopic("get-offsets").Output(t))
	require.Equal(t, values[:400], consume(400))
	require.Regexp(t, `billing +orders +0 +400 +1000 +600`, onGroup("--describe"))
	require.Equal(t, values[400:], consume(600))
	onGroup("--reset-offsets", "--topic", "orders", "--to-offset", "990", "--execute")
	require.Equal(t, values[990:], consume(10))
	require.Equal(t, "billing\n", c.Tool("consumer-groups", "--list").Output(t))
	require.Contains(t, onGroup("--delete"), "was successful")

	onTopic("topics", "--alter", "--partitions", "3").Output(t)
	require.Regexp(t, `PartitionCount: 3\s+ReplicationFactor: 1(.*\n)+.*Partition: 2\s+Leader: 1\s+Replicas: 1\s+Isr: 1`, onTopic("topics", "--describe").Output(t))
	onTopic("topics", "--delete").Output(t)
	require.NotContains(t, c.Tool("topics", "--list").Output(t), "orders")
}

func TestTheJavaClientAndFranzGoReadEachOthersBatchesInEveryCodec(t *testing.T) {
	c := harness.StartCluster(t, 1, noRebalanceDelay)
	c.CreateTopic("mixed", 1)
	var want []string
	for _, codec := range codecs {
		fromJava, fromGo := numbered("java-"+codec.name, 500), numbered("go-"+codec.name, 500)
		c.Tool("console-producer", "--topic", "mixed", "--compression-codec", codec.name).WithStdin(asLines(fromJava)).Output(t)
		write(t, c, "mixed", fromGo, kgo.ProducerBatchCompression(codec.franz))
		want = slices.Concat(want, fromJava, fromGo)
	}
	require.Equal(t, want, read(t, c, "mixed", len(want)))
	require.Equal(t, asLines(want), c.Tool("console-consumer", "--topic", "mixed", "--from-beginning", "--max-messages", fmt.Sprint(len(want))).Output(t))
}

func TestAnOldJavaClientWritesAndReadsInAGroup(t *testing.T) {
	c := harness.StartCluster(t, 1, noRebalanceDelay)
	c.CreateTopic("old", 3)
	run := func(class string, args ...string) string {
		common := []string{"org.apache.kafka.tools." + class, "--broker-list", c.Bootstrap(), "--topic", "old", "--max-messages", "300"}
		return harness.Java(t, "kafka-old", append(common, args...)...).Output(t)
	}
	require.Equal(t, 300, strings.Count(run("VerifiableProducer"), "producer_send_success"))
	require.Equal(t, 300, strings.Count(run("VerifiableConsumer", "--group-id", "old", "--verbose"), "record_data"))
	lags, err := c.Admin().Lag(patiently(t), "old")
	require.NoError(t, err)
	require.Len(t, lags["old"].Lag["old"], 3)
	require.Zero(t, lags["old"].Lag.Total())
}

// laterSegment is what the tool says of any segment but the first, Kafka's own too.
var laterSegment = regexp.MustCompile(`Non-consecutive offsets in \S+\n +-1 is followed by \d+\n`)

func TestKafkaDumpLogVerifiesAllThreeKindsOfSegmentFile(t *testing.T) {
	c := harness.StartCluster(t, 1)
	c.CreateTopic("dumped", 1, "segment.bytes=1048576")
	const records = 30_000
	write(t, c, "dumped", numbered("record", records), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(8<<10))
	c.Nodes[0].Terminate()

	dump := func(extension string, args ...string) string {
		files, err := filepath.Glob(filepath.Join(c.Nodes[0].LogDir, "dumped-0", "*"+extension))
		require.NoError(t, err)
		require.Greater(t, len(files), 2, extension)
		result := harness.KafkaTool(t, "dump-log", append(args, "--files", strings.Join(files, ","))...).Try(t)
		require.Zero(t, result.ExitCode)
		require.Empty(t, laterSegment.ReplaceAllString(result.Stderr, ""), "the tool reports mismatches here")
		return result.Stdout
	}
	log := dump(".log", "--deep-iteration")
	require.Equal(t, records, strings.Count(log, "| offset: "))
	require.NotContains(t, strings.ToLower(log), "isvalid: false")
	require.NotContains(t, log, "invalid bytes")
	require.Greater(t, strings.Count(dump(".index"), " position: "), 100)
	require.Contains(t, dump(".timeindex"), "timestamp: ")
	for _, extension := range []string{".index", ".timeindex"} {
		require.Contains(t, dump(extension, "--index-sanity-check"), "passed sanity check")
	}
}
