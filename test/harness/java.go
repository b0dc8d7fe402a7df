package harness

import (
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
)

const quickCompiler = "-XX:TieredStopAtLevel=1"

// quickJVM trades top speed for a quick start.
var quickJVM = []string{quickCompiler, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"}

// toolClasses has what Kafka's bin/kafka-NAME.sh scripts run, under org.apache.kafka.tools.
var toolClasses = map[string]string{
	"acls":                "AclCommand",
	"broker-api-versions": "BrokerApiVersionsCommand",
	"cluster":             "ClusterTool",
	"configs":             "ConfigCommand",
	"console-consumer":    "consumer.ConsoleConsumer",
	"console-producer":    "ConsoleProducer",
	"consumer-groups":     "consumer.group.ConsumerGroupCommand",
	"consumer-perf-test":  "ConsumerPerformance",
	"delete-records":      "DeleteRecordsCommand",
	"dump-log":            "DumpLogSegments",
	"e2e-latency":         "EndToEndLatency",
	"features":            "FeatureCommand",
	"get-offsets":         "GetOffsetShell",
	"groups":              "GroupsCommand",
	"leader-election":     "LeaderElectionCommand",
	"log-dirs":            "LogDirsCommand",
	"metadata-quorum":     "MetadataQuorumCommand",
	"producer-perf-test":  "ProducerPerformance",
	"reassign-partitions": "reassign.ReassignPartitionsCommand",
	"topics":              "TopicCommand",
	"transactions":        "TransactionsCommand",
	"verifiable-consumer": "VerifiableConsumer",
	"verifiable-producer": "VerifiableProducer",
}

// Java runs a class, or a .java file, on the jars of a tool in scripts/tools,
// such as "kafka" or "kafka-old".
func Java(t T, tool string, args ...string) Command {
	return java(t, tool, quickJVM, args...)
}

func java(t T, tool string, jvmFlags []string, args ...string) Command {
	return Command{Args: slices.Concat([]string{
		"java", "-cp", filepath.Join(ToolPath(t, tool+"/libs"), "*"), "-Djava.net.preferIPv4Stack=true",
		"-Dlog4j2.configurationFile=" + filepath.Join(Root(), "test", "harness", "log4j2.properties"),
	}, jvmFlags, args)}
}

// WithFullSpeedJVM undoes the quick start of a Java command, for load tools.
func (c Command) WithFullSpeedJVM() Command {
	c.Args = slices.DeleteFunc(slices.Clone(c.Args), func(arg string) bool { return arg == quickCompiler })
	return c
}

// KafkaTool is one of Kafka's command-line tools: "topics" is kafka-topics.sh.
func KafkaTool(t T, name string, args ...string) Command {
	require.Contains(t, toolClasses, name)
	return Java(t, "kafka", append([]string{"org.apache.kafka.tools." + toolClasses[name]}, args...)...)
}

// Tool is a KafkaTool pointed at the cluster.
func (c *Cluster) Tool(name string, args ...string) Command {
	return KafkaTool(c.t, name, append([]string{"--bootstrap-server", c.Bootstrap()}, args...)...)
}

// Kcat is kcat pointed at the cluster.
func (c *Cluster) Kcat(args ...string) Command {
	return Command{Args: append([]string{ToolPath(c.t, "bin/kcat"), "-b", c.Bootstrap()}, args...)}
}

// Python runs the interpreter that has confluent-kafka and kafka-python.
func Python(t T, args ...string) Command {
	return Command{Args: append([]string{ToolPath(t, "python-clients/bin/python")}, args...)}
}
