//go:build suites

package suites_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// toolRun is a command line, less "kafka-" and the address, and an expression that its output must match.
type toolRun struct{ line, want string }

// runTools runs the commands in order, in one JVM.
func runTools(t *testing.T, c *harness.Cluster, runs ...toolRun) {
	var input strings.Builder
	for _, run := range runs {
		tool, args, _ := strings.Cut(run.line, " ")
		words := harness.KafkaTool(t, tool).Args
		class, address := words[len(words)-1], "--bootstrap-server "+c.Bootstrap()
		if tool == "cluster" { // takes its action first
			address, args = args, address
		}
		fmt.Fprintln(&input, strings.TrimSpace(class+" "+address+" "+args))
	}
	outputs := strings.Split(harness.Java(t, "kafka", "testdata/Tools.java").WithStdin(input.String()).Output(t), "\f")
	require.Len(t, outputs, len(runs)+1)
	for i, run := range runs {
		assert.Regexp(t, "(?s)"+run.want, outputs[i], run.line)
		assert.NotContains(t, outputs[i], "exit code", run.line)
	}
}

// TestKafkasTools has the tools and options that test/e2e and test/security leave out.
func TestKafkasTools(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, "group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=1",
		"transaction.state.log.num.partitions=1", "auto.leader.rebalance.enable=false")
	c.CreateTopic("orders", 1)
	c.CreateTopic("load", 3)
	first, producer := time.Now().Add(-100*time.Minute).UTC().Truncate(time.Second), c.Client()
	minute := func(i int) time.Time { return first.Add(time.Duration(i) * time.Minute) }
	for i := range 100 {
		record := &kgo.Record{Topic: "orders", Value: fmt.Appendf(nil, "order-%d", i), Timestamp: minute(i)}
		require.NoError(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	replicas := c.WaitInSync("orders").Topics["orders"].Partitions[0].Replicas
	preferred := replicas[2]
	reordered := fmt.Sprintf(`{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[%d,%d,%d]}]}`, preferred, replicas[1], replicas[0])

	reset := func(how string, offset int) toolRun {
		return toolRun{"consumer-groups --group billing --reset-offsets --topic orders --execute " + how, fmt.Sprintf(`billing +orders +0 +%d\b`, offset)}
	}
	formatted := func(topic, formatter string, count int, want string) toolRun {
		return toolRun{fmt.Sprintf("console-consumer --topic %s --partition 0 --offset earliest --max-messages %d --formatter org.apache.kafka.tools.consumer.%sMessageFormatter",
			topic, count, formatter), want}
	}
	runTools(t, c,
		toolRun{"reassign-partitions --execute --reassignment-json-file " + save(t, reordered), `Successfully started`},
		toolRun{"configs --alter --entity-type brokers --entity-default --add-config log.retention.ms=86400001", `Completed`},

		reset("--to-offset 7", 7),
		formatted("__consumer_offsets", "Offsets", 1, `"group":"billing","topic":"orders","partition":0.*"offset":7\b`),
		toolRun{"console-consumer --topic orders --group billing --max-messages 33", `order-7\n.*order-39\nProcessed a total of 33`},
		formatted("__consumer_offsets", "GroupMetadata", 3, `"group":"billing".*"protocolType":"consumer".*"clientId":"console-consumer"`),
		reset("--to-current", 40), reset("--shift-by -5", 35), reset("--to-latest", 100), reset("--to-earliest", 0),
		reset("--to-datetime "+minute(20).Format("2006-01-02T15:04:05.000Z"), 20), reset("--by-duration PT2H", 0),
		toolRun{"consumer-groups --group billing --reset-offsets --execute --from-file " + save(t, "orders,0,61\n"), `billing +orders +0 +61\b`},
		toolRun{"consumer-groups --group billing --reset-offsets --all-topics --shift-by 1 --dry-run --export", `orders,0,62\n`},
		toolRun{"consumer-groups --group billing --describe", `billing +orders +0 +61 +100 +39`},
		toolRun{"consumer-groups --group billing --describe --state", `billing .* Empty +0`},
		toolRun{"groups --list", `billing +Classic +consumer`},
		toolRun{"consumer-groups --group billing --delete-offsets --topic orders", `orders +0 +Successful`},

		toolRun{"delete-records --offset-json-file " + save(t, `{"version":1,"partitions":[{"topic":"orders","partition":0,"offset":25}]}`), `low_watermark: 25`},
		toolRun{"get-offsets --topic orders --time earliest", `orders:0:25\n`},
		toolRun{"get-offsets --topic orders --time max-timestamp", `orders:0:99\n`},
		toolRun{fmt.Sprint("get-offsets --topic orders --time ", minute(50).UnixMilli()), `orders:0:50\n`},
		toolRun{"log-dirs --describe --topic-list orders", `("partition":"orders-0","size":[1-9].*){3}`},

		toolRun{"producer-perf-test --topic load --num-records 3000 --record-size 100 --throughput -1", `3000 records sent`},
		toolRun{"producer-perf-test --topic load --num-records 2000 --record-size 100 --throughput -1 --transactional-id loader", `2000 records sent`},
		toolRun{"consumer-perf-test --topic load --num-records 5000 --timeout 60000", `, 5000, `},
		toolRun{"e2e-latency --topic load --num-records 50 --producer-acks all --record-size 100", `Avg latency`},
		formatted("__transaction_state", "TransactionLog", 2, `"transactionalId":"loader".*"topic":"load"`),
		toolRun{"transactions find-hanging --topic load", `^Topic\s+Partition\s[^\n]*\n$`},

		toolRun{"configs --describe --all --topic orders", `retention.ms=86400001 .*DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms`},
		toolRun{"metadata-quorum describe --status", `LeaderId: +\d`},
		toolRun{"metadata-quorum describe --replication", `Leader`},
		toolRun{"features describe", `transaction.version.*FinalizedVersionLevel: 2`},
		toolRun{"cluster cluster-id", `Cluster ID: \S+`},
		toolRun{"broker-api-versions", `Produce\(0\): 0 to 13`},

		toolRun{"reassign-partitions --list", `No partition reassignments found`},
		toolRun{"leader-election --election-type unclean --topic orders --partition 0", `Valid replica already elected`},
		toolRun{"leader-election --election-type preferred --topic orders --partition 0", `Successfully completed leader election`},
	)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Equal(collect, preferred, c.WaitInSync("orders").Topics["orders"].Partitions[0].Leader)
	}, harness.Patience, 100*time.Millisecond)
}
