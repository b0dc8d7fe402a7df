package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Node is one Firn agent or Kafka broker. It keeps its ports across restarts.
type Node struct {
	*Process
	Address     string // for Kafka clients
	DataDir     string
	LogDir      string // holds a folder for each partition
	HTTPAddress string // Firn only
	PeerAddress string // Firn only

	ready  func(context.Context) error
	proxy  *Proxy
	format *Process // Kafka only: prepares an empty disk
}

// Start launches the node and waits until it serves clients. To bring back a
// cluster that has no quorum, use Cluster.Start.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.WaitReady()
}

// WaitReady waits until the node serves clients.
func (n *Node) WaitReady() {
	n.t.Helper()
	Eventually(n.t, n.Name+" is ready", func(ctx context.Context) error {
		require.True(n.t, n.Running(), "%s exited while starting", n.Name)
		return n.ready(ctx)
	})
}

// Wipe throws away the disk of a stopped node.
func (n *Node) Wipe() {
	require.False(n.t, n.Running(), "stop %s before wiping it", n.Name)
	require.NoError(n.t, os.RemoveAll(n.DataDir))
	if n.format != nil {
		n.format.Launch()
		require.Zero(n.t, n.format.Wait())
	}
}

// DirBytes is the size of the files under dir, which may be changing.
func DirBytes(t T, dir string) (total int64) {
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	})
	require.NoError(t, err)
	return total
}

// Cluster is what Firn and Kafka have in common.
type Cluster struct {
	Name  string // "firn" or "kafka"
	Nodes []*Node
	// ClientOptions, such as TLS and SASL, go to every client made by Client.
	ClientOptions []kgo.Opt

	t T
}

// Addresses lists the nodes' Kafka addresses.
func (c *Cluster) Addresses() []string {
	var addresses []string
	for _, n := range c.Nodes {
		addresses = append(addresses, n.Address)
	}
	return addresses
}

// Bootstrap is the value for bootstrap.servers.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addresses(), ",") }

// Start launches every stopped node at once and waits until each is ready.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			n.Launch()
		}
	}
	for _, n := range c.Nodes {
		n.WaitReady()
	}
	c.withAdmin("every node is a broker", func(ctx context.Context, admin *kadm.Client) error {
		metadata, err := admin.BrokerMetadata(ctx)
		if err == nil && len(metadata.Brokers) < len(c.Nodes) {
			err = fmt.Errorf("%d of %d are", len(metadata.Brokers), len(c.Nodes))
		}
		return err
	})
}

// CPU is the processor time that all nodes have used.
func (c *Cluster) CPU() (total time.Duration) {
	for _, n := range c.Nodes {
		total += n.CPU()
	}
	return total
}

// ResidentBytes is the memory of all nodes, which must be running.
func (c *Cluster) ResidentBytes() (total int64) {
	for _, n := range c.Nodes {
		total += n.ResidentBytes()
	}
	return total
}

// Client makes a franz-go client that is closed when the test ends.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := c.NewClient(options...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// NewClient makes a franz-go client for the caller to close.
func (c *Cluster) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(c.Options(options...)...)
}

// Options is what a franz-go client needs to reach the cluster, then more.
func (c *Cluster) Options(more ...kgo.Opt) []kgo.Opt {
	// The default of 5 s between metadata requests would hide how soon a cluster recovers.
	base := []kgo.Opt{kgo.SeedBrokers(c.Addresses()...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics()}
	return slices.Concat(base, c.ClientOptions, more)
}

// Admin makes an admin client that is closed when the test ends.
func (c *Cluster) Admin() *kadm.Client { return kadm.NewClient(c.Client()) }

// withAdmin retries check, each time on a new client so that nothing is cached.
func (c *Cluster) withAdmin(what string, check func(context.Context, *kadm.Client) error) {
	c.t.Helper()
	Eventually(c.t, what, func(ctx context.Context) error {
		client, err := c.NewClient()
		require.NoError(c.t, err)
		defer client.Close()
		return check(ctx, kadm.NewClient(client))
	})
}

// CreateTopic makes a topic with a replica on every node, three at most, and
// waits until they are all in sync. Configs are written "key=value".
func (c *Cluster) CreateTopic(name string, partitions int, configs ...string) {
	c.t.Helper()
	values := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		values[key] = &value
	}
	c.withAdmin("topic "+name+" is created", func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, int32(partitions), int16(min(3, len(c.Nodes))), values, name)
		require.NotErrorIs(c.t, err, kerr.InvalidConfig)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		return err
	})
	c.WaitInSync(name)
}

// WaitInSync waits until every partition of the topics, or of all topics, has
// a leader and all its replicas in the ISR, and returns that state.
func (c *Cluster) WaitInSync(topics ...string) (metadata kadm.Metadata) {
	c.t.Helper()
	c.withAdmin("all replicas are in sync", func(ctx context.Context, admin *kadm.Client) (err error) {
		if metadata, err = admin.Metadata(ctx, topics...); err != nil {
			return err
		}
		err = metadata.Topics.Error()
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s-%d has leader %d, replicas %v, ISR %v", p.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
			}
		})
		return err
	})
	return metadata
}

// NodeOf finds the node that has a broker id in metadata, or nil.
func (c *Cluster) NodeOf(metadata kadm.Metadata, id int32) *Node {
	for _, broker := range metadata.Brokers {
		for _, n := range c.Nodes {
			if broker.NodeID == id && n.Address == fmt.Sprintf("%s:%d", broker.Host, broker.Port) {
				return n
			}
		}
	}
	return nil
}
