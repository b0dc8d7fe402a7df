package e2e_test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

var onlyCommitted = kgo.FetchIsolationLevel(kgo.ReadCommitted())

// streamsProgram compiles a class of testdata/streams, with every warning an error, and returns how to run it.
func streamsProgram(t *testing.T, class string, args ...string) harness.Command {
	command, classes := harness.Java(t, "kafka", append([]string{class}, args...)...), t.TempDir()
	classPath := &command.Args[slices.Index(command.Args, "-cp")+1]
	harness.Command{Args: []string{
		"javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-Xlint:all,-path", "-Werror", "-proc:none",
		"-cp", *classPath, "-d", classes, filepath.Join("testdata", "streams", class+".java"),
	}}.Output(t)
	*classPath += ":" + classes
	// RocksDB unpacks its library there, and a killed process leaves it behind.
	command.Args = slices.Insert(command.Args, 1, "-Djava.io.tmpdir="+t.TempDir())
	return command
}

// tally writes records without pause. Those of each key have the values 1, 2, 3 and so on, so
// a copy of the topic and a running count of its keys are both exact if they look the same.
type tally struct {
	written atomic.Int64
	stop    func()
}

const tallyKeys = 12

func startTally(t *testing.T, c *harness.Cluster, topic string) *tally {
	y, client := &tally{}, c.Client(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for round := 1; harness.Sleep(ctx, 100*time.Millisecond); round++ {
			var records []*kgo.Record
			for key := range tallyKeys {
				records = append(records, kgo.KeyStringRecord(fmt.Sprint("key-", key), strconv.Itoa(round)))
			}
			if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil && t.Context().Err() == nil {
				t.Errorf("writing %s: %v", topic, err)
				return
			}
			y.written.Add(tallyKeys)
		}
	})
	y.stop = func() {
		cancel()
		writing.Wait()
	}
	t.Cleanup(func() {
		client.Close()
		y.stop()
	})
	return y
}

// tallyReader checks that a topic's committed records are those of a tally, each once and in order.
type tallyReader struct {
	client *kgo.Client
	latest map[string]int
	read   int64
}

func readTally(c *harness.Cluster, topic string) *tallyReader {
	return &tallyReader{client: c.Client(kgo.ConsumeTopics(topic), onlyCommitted, kgo.FetchMaxWait(500*time.Millisecond)), latest: map[string]int{}}
}

func (r *tallyReader) require(t *testing.T, records int64) {
	t.Helper()
	// The wait may include the start of a JVM.
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	for r.read < records {
		fetches := r.client.PollFetches(ctx)
		require.Empty(t, fetches.Errors(), "after %d of %d records of %v", r.read, records, r.client.GetConsumeTopics())
		fetches.EachRecord(func(record *kgo.Record) {
			r.read++
			r.latest[string(record.Key)]++
			require.Equal(t, strconv.Itoa(r.latest[string(record.Key)]), string(record.Value), "%s at %s-%d offset %d", record.Key, record.Topic, record.Partition, record.Offset)
		})
	}
}

var fewCoordinators = []string{noRebalanceDelay, "offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3"}

func TestStreamsJavaAndLibrdkafkaAreExactWhileAgentsAndApplicationsAreKilled(t *testing.T) {
	c := harness.StartCluster(t, 3, fewCoordinators...)
	c.CreateTopic("input", 3)
	commands := map[string]harness.Command{
		"streams":    streamsProgram(t, "Count", c.Bootstrap(), "input", "streams", t.TempDir()),
		"java":       streamsProgram(t, "Copy", c.Bootstrap(), "input", "java"),
		"librdkafka": harness.Python(t, "testdata/streams/copy_topic.py", c.Bootstrap(), "input", "librdkafka"),
	}
	outputs := map[*harness.Process]*tallyReader{}
	for name, command := range commands {
		c.CreateTopic(name, 3)
		application := harness.NewProcess(t, name, command)
		application.Launch()
		outputs[application] = readTally(c, name)
	}
	input := startTally(t, c, "input")
	catchUp := func(records int64, when string, excused ...string) {
		for application, output := range outputs {
			if slices.Contains(excused, application.Name) {
				continue
			}
			output.require(t, records)
			require.True(t, application.Running(), "%s gave up", application.Name)
		}
		t.Logf("%d records are exact %s", records, when)
	}
	goOn := func(when string, excused ...string) { catchUp(input.written.Load()+5*tallyKeys, when, excused...) }

	goOn("at first")
	for _, n := range c.Nodes {
		c.WaitInSync()
		n.Kill()
		// librdkafka can wait for ever for a group coordinator that has left the metadata:
		// https://github.com/confluentinc/librdkafka/issues/5511
		goOn("without "+n.Name, "librdkafka")
		n.Start()
		for application := range outputs {
			application.Kill()
			application.Launch()
		}
		goOn("after the applications were killed")
	}
	input.stop()
	catchUp(input.written.Load(), "in the end")
	for application, output := range outputs {
		for key, latest := range output.latest {
			require.EqualValues(t, input.written.Load()/tallyKeys, latest, "%s of %s", key, application.Name)
		}
	}
}

func TestKafkaTransactionsFindsAndAbortsAnOpenTransaction(t *testing.T) {
	c := harness.StartCluster(t, 1, fewCoordinators...)
	c.CreateTopic("ledger", 1)
	write(t, c, "ledger", []string{"before"})
	stuck := c.Client(kgo.TransactionalID("stuck"), kgo.TransactionTimeout(10*time.Minute))
	require.NoError(t, stuck.BeginTransaction())
	require.NoError(t, stuck.ProduceSync(patiently(t), &kgo.Record{Topic: "ledger", Value: []byte("never")}).FirstErr())
	id, epoch, err := stuck.ProducerID(patiently(t))
	require.NoError(t, err)
	write(t, c, "ledger", []string{"after"})

	tool := func(args ...string) string { return c.Tool("transactions", args...).Output(t) }
	row := func(format string, args ...any) *regexp.Regexp {
		return regexp.MustCompile(`(?m)^` + regexp.MustCompile(" ").ReplaceAllLiteralString(fmt.Sprintf(format, args...), `\s+`) + `\s*$`)
	}
	require.Regexp(t, row("stuck 1 %d Ongoing", id), tool("list"))
	require.Regexp(t, row(`1 stuck %d %d Ongoing 600000 \d+ \d+ ledger-0`, id, epoch), tool("describe", "--transactional-id", "stuck"))
	require.Regexp(t, row(`%d %d -1 0 \d+ 1`, id, epoch), tool("describe-producers", "--topic", "ledger", "--partition", "0"))
	tool("abort", "--topic", "ledger", "--partition", "0", "--start-offset", "1")
	require.Equal(t, []string{"before", "after"}, read(t, c, "ledger", 2, onlyCommitted))
	tool("forceTerminateTransaction", "--transactionalId", "stuck")
	require.Error(t, stuck.EndTransaction(patiently(t), kgo.TryCommit))
}
