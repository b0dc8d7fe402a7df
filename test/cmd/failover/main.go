// Command failover kills or pauses each of three nodes in turn, under
// idempotent acks=all load, and prints the longest time that any partition went
// without an acknowledgement. It exits 1 if Firn misses its limit in any trial.
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"firn/test/harness"
)

const (
	topic      = "failover"
	partitions = 6
)

type fault struct {
	name         string
	limit        time.Duration
	inject, undo func(*harness.Node)
}

var faults = []fault{
	{"kill -9", 3 * time.Second, (*harness.Node).Kill, (*harness.Node).Start},
	{"SIGSTOP", 5 * time.Second, (*harness.Node).Pause, (*harness.Node).Resume},
}

func main() {
	trials := flag.Int("trials", 20, "trials of each fault")
	only := flag.String("only", "", "run only `firn` or only kafka")
	flag.Parse()
	harness.Main(func(t harness.T) {
		require.Contains(t, []string{"", "firn", "kafka"}, *only, "-only")
		require.Positive(t, *trials, "-trials")
		table := "| Broker | Fault | Least, s | Median, s | Most, s | Trials within the limit |\n|---|---|--:|--:|--:|--:|\n"
		defer func() { fmt.Print("\n", table) }()
		for _, name := range []string{"firn", "kafka"} {
			if *only != "" && *only != name {
				continue
			}
			if !harness.Run(t.Context(), func(t harness.T) { measure(t, start(t, name), *trials, &table) }) {
				t.Errorf("%s failed", name)
			}
		}
	})
}

// start leaves both on their default timeouts.
func start(t harness.T, name string) *harness.Cluster {
	if name == "kafka" {
		return harness.StartKafka(t, harness.KafkaOptions{Nodes: 3})
	}
	f := harness.StartFirn(t, harness.FirnOptions{Agents: 3})
	f.WaitVoters()
	return f.Cluster
}

func measure(t harness.T, c *harness.Cluster, trials int, table *string) {
	c.CreateTopic(topic, partitions)
	l := startLoad(t, c)
	for _, f := range faults {
		var stalls []time.Duration
		within := 0
		for i := range trials {
			victim := c.Nodes[i%len(c.Nodes)]
			restoreLeaders(t, c)
			l.awaitProgress(t)
			l.takeLongestStall()
			f.inject(victim)
			l.awaitProgress(t)
			stall := l.takeLongestStall()
			f.undo(victim)
			t.Logf("%s of %s: %.2f s", f.name, victim.Name, stall.Seconds())
			if stalls = append(stalls, stall); stall <= f.limit {
				within++
			}
		}
		slices.Sort(stalls)
		*table += fmt.Sprintf("| %s | %s | %.2f | %.2f | %.2f | %d of %d (%v) |\n", c.Name, f.name,
			stalls[0].Seconds(), (stalls[(trials-1)/2]+stalls[trials/2]).Seconds()/2, stalls[trials-1].Seconds(), within, trials, f.limit)
		if c.Name == "firn" && within < trials {
			t.Errorf("%s stalled Firn for more than %v", f.name, f.limit)
		}
	}
}

// restoreLeaders makes every node lead again, so that no victim is only a follower.
func restoreLeaders(t harness.T, c *harness.Cluster) {
	harness.Eventually(t, "preferred replicas lead", func(ctx context.Context) error {
		misled := kadm.TopicsSet{}
		c.WaitInSync(topic).Topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader != p.Replicas[0] {
				misled.Add(topic, p.Partition)
			}
		})
		if len(misled) == 0 {
			return nil
		}
		client, err := c.NewClient()
		require.NoError(t, err)
		defer client.Close()
		results, err := kadm.NewClient(client).ElectLeaders(ctx, kadm.ElectPreferredReplica, misled)
		return fmt.Errorf("electing them gave %v", []any{results, err})
	})
}
