package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"firn/test/harness"
)

// firnReplaceAfter is the default of --replace-after.
const firnReplaceAfter = 30 * time.Second

// replace times the way to full ISRs from the start of an empty broker at the lost one's address.
func replace(t *trial) {
	topic, _ := t.keep(retained)
	victim := t.Nodes[len(t.Nodes)-1]
	t.refill(victim, topic, t.lose(victim, topic))
}

// replaceMoved gives Kafka the lost broker's id. Firn's time counts from the end of --replace-after.
func replaceMoved(t *trial) {
	topic, _ := t.keep(retained)
	victim := t.Nodes[len(t.Nodes)-1]
	lostAt := t.lose(victim, topic)
	t.move(victim)
	if t.Name == firn {
		lostAt = lostAt.Add(firnReplaceAfter)
	}
	t.refill(victim, topic, lostAt)
}

func retained(t *trial) (string, int64) { return t.fill("local.retention.bytes=536870912") }

func (t *trial) refill(victim *harness.Node, topic string, notBefore time.Time) {
	began := time.Now()
	victim.Start()
	t.WaitInSync(topic)
	t.report(timeTaken, milliseconds(min(time.Since(began), time.Since(notBefore))))
	t.WaitInSync()
}

// lose kills and wipes a broker, and returns the time of that once the others have noticed.
func (t *trial) lose(victim *harness.Node, topic string) time.Time {
	admin, lostAt := kadm.NewClient(t.client()), time.Now()
	defer admin.Close()
	victim.Kill()
	victim.Wipe()
	harness.Eventually(t, "the broker has left every ISR", func(ctx context.Context) error {
		topics, err := admin.ListTopics(ctx, topic)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) == len(t.Nodes) {
				err = fmt.Errorf("the ISR of partition %d is %v", p.Partition, p.ISR)
			}
		})
		return err
	})
	return lostAt
}

// move gives a stopped broker new addresses for clients and for replication.
func (t *trial) move(n *harness.Node) {
	old, args := n.Address, n.Command.Args
	n.Address = harness.FreeAddress(t)
	if t.Name == firn {
		n.PeerAddress = harness.FreeAddress(t)
		args[slices.Index(args, "--listen")+1], args[slices.Index(args, "--peer-listen")+1] = n.Address, n.PeerAddress
		return
	}
	path := args[len(args)-1]
	properties, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(properties), old, n.Address)), 0o644))
}
