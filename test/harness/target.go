package harness

import "os"

// QuickGroups is the settings that spare the tests the waits that are meant for large groups.
var QuickGroups = []string{
	"group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3",
	"group.consumer.heartbeat.interval.ms=200", "group.consumer.min.heartbeat.interval.ms=200",
}

// StartCluster starts Firn on its defaults. With FIRN_TEST_TARGET=kafka it
// starts Apache Kafka instead, to show that a test expects what Kafka does.
func StartCluster(t T, nodes int, settings ...string) *Cluster {
	t.Helper()
	if os.Getenv("FIRN_TEST_TARGET") == "kafka" {
		return StartKafka(t, KafkaOptions{Nodes: nodes, Settings: settings})
	}
	return StartFirn(t, FirnOptions{Agents: nodes, Settings: settings}).Cluster
}
