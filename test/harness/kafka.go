package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaClusterID = "ZmlybmZpcm5maXJuZmlybg"

// KafkaOptions describes an Apache Kafka cluster. The zero value is one node.
type KafkaOptions struct {
	Nodes    int
	Settings []string // each "key=value", for server.properties
	JVMFlags []string // by default, those for a quick start
	Secure   bool     // SASL_SSL, with Client logged in as admin
	// TierDir, if set, turns tiered storage on, into that folder. A topic also
	// needs remote.storage.enable=true.
	TierDir string
}

// StartKafka starts a cluster whose nodes are both brokers and controllers.
func StartKafka(t T, options KafkaOptions) *Cluster {
	t.Helper()
	c := NewKafka(t, options)
	c.Start()
	return c
}

// NewKafka formats a cluster without starting it.
func NewKafka(t T, options KafkaOptions) *Cluster {
	t.Helper()
	options.Nodes = max(1, options.Nodes)
	if options.JVMFlags == nil {
		options.JVMFlags = quickJVM
	}
	var controllers, voters []string
	for i := range options.Nodes {
		controllers = append(controllers, FreeAddress(t))
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, controllers[i]))
	}
	c := &Cluster{Name: "kafka", t: t}
	if options.Secure {
		s := newSecurity(t)
		c.ClientOptions, options.Settings = s.client, append(s.kafkaSettings(), options.Settings...)
	}
	for i, controller := range controllers {
		n := &Node{Address: FreeAddress(t), DataDir: t.TempDir()}
		n.LogDir = n.DataDir
		properties := filepath.Join(t.TempDir(), "server.properties")
		lines := slices.Concat([]string{
			fmt.Sprintf("node.id=%d", i+1),
			"listeners=CLIENT://" + n.Address + ",CONTROLLER://" + controller,
			"controller.quorum.voters=" + strings.Join(voters, ","),
			"log.dirs=" + n.DataDir,
		}, options.shared(), options.Settings)
		require.NoError(t, os.WriteFile(properties, []byte(strings.Join(lines, "\n")), 0o644))
		n.Process = NewProcess(t, fmt.Sprintf("kafka-%d", i+1), java(t, "kafka", options.JVMFlags, "kafka.Kafka", properties))
		n.ready = func(ctx context.Context) error { return c.listsItself(ctx, n) }
		c.Nodes = append(c.Nodes, n)

		n.format = NewProcess(t, n.Name+"-format", Java(t, "kafka", "kafka.tools.StorageTool", "format", "-t", kafkaClusterID, "-c", properties))
		n.format.Launch()
	}
	for _, n := range c.Nodes {
		require.Zero(t, n.format.Wait())
	}
	return c
}

// shared is the settings of every node: the copies that Firn keeps by default.
func (o KafkaOptions) shared() []string {
	copies, minISR := min(3, o.Nodes), 1
	if copies == 3 {
		minISR = 2
	}
	lines := []string{
		"process.roles=broker,controller",
		"controller.listener.names=CONTROLLER",
		"inter.broker.listener.name=CLIENT",
		"listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		fmt.Sprint("default.replication.factor=", copies),
		fmt.Sprint("offsets.topic.replication.factor=", copies),
		fmt.Sprint("transaction.state.log.replication.factor=", copies),
		fmt.Sprint("min.insync.replicas=", minISR),
		fmt.Sprint("transaction.state.log.min.isr=", minISR),
	}
	if o.TierDir == "" {
		return lines
	}
	return append(lines,
		"remote.log.storage.system.enable=true",
		"remote.log.storage.manager.class.name=org.apache.kafka.server.log.remote.storage.LocalTieredStorage",
		"remote.log.metadata.manager.listener.name=CLIENT",
		"remote.log.manager.task.interval.ms=1000",
		"rsm.config.dir="+o.TierDir,
		"rlmm.config.remote.log.metadata.topic.num.partitions=3",
		fmt.Sprint("rlmm.config.remote.log.metadata.topic.replication.factor=", copies),
		fmt.Sprint("rlmm.config.remote.log.metadata.topic.min.isr=", minISR),
	)
}

// listsItself succeeds once a broker answers and is not fenced.
func (c *Cluster) listsItself(ctx context.Context, n *Node) error {
	client, err := c.NewClient(kgo.SeedBrokers(n.Address), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err == nil && !slices.ContainsFunc(metadata.Brokers, func(b kadm.BrokerDetail) bool { return c.NodeOf(metadata, b.NodeID) == n }) {
		err = errors.New("still fenced")
	}
	return err
}
