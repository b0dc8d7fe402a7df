package harness

import "os"

// StartCluster starts Firn on its defaults. With FIRN_TEST_TARGET=kafka it
// starts Apache Kafka instead, to show that a test expects what Kafka does.
func StartCluster(t T, nodes int, settings ...string) *Cluster {
	t.Helper()
	if os.Getenv("FIRN_TEST_TARGET") == "kafka" {
		return StartKafka(t, KafkaOptions{Nodes: nodes, Settings: settings})
	}
	return StartFirn(t, FirnOptions{Agents: nodes, Settings: settings}).Cluster
}
