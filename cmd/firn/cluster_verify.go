package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"firn/agent/status"
	"firn/metadata/controller"
)

// One request checks about this much, so that progress shows and the agents share the work.
const (
	verifyBatchPartitions = 100
	verifyBatchBytes      = 256 << 20
)

func newClusterVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify [TOPIC]...", Short: "Read every segment object in the bucket and check it against its manifest",
		Long: `Read every segment object of the topics, or of all, and check it against its manifest and its checksums.
The agents do the reading. A damaged or missing object is uploaded again if its leader still has the records.
It exits 1 if any is left.`,
		Args: cobra.ArbitraryArgs, Annotations: takesTopics,
	}
	return clientCommand(cmd, unhurried, func(c *client, names []string) error {
		topics, err := c.gatherTopics(names...)
		if err != nil {
			return err
		}
		total, err := c.verify(topics)
		if err != nil {
			return err
		}
		slices.Sort(total.Problems)
		if len(total.Problems) > 0 {
			err = errors.New("the bucket has missing or damaged objects; put them back from the bucket's versions or a backup, and verify again")
		}
		return errors.Join(err, c.show(total, func(p *page) {
			for _, problem := range total.Problems {
				p.line("%s", problem)
			}
			if total.Repaired > 0 {
				p.line("%d damaged or missing object(s) were repaired.", total.Repaired)
			}
			p.line("%d object(s) with %s are sound in %d partition(s); %d are not.", total.Objects, formatBytes(total.SizeBytes), total.Partitions, len(total.Problems))
		}))
	})
}

func (c *client) verify(topics []status.Topic) (status.Verified, error) {
	total := status.Verified{Problems: []string{}}
	agents, err := c.admin.ListBrokers(c.ctx)
	if err != nil || len(agents) == 0 {
		return total, errors.Join(err, errors.New("found no agent to do the reading"))
	}
	var mu sync.Mutex
	batches, partitions := verifyBatches(topics)
	defer c.progress(func() string {
		mu.Lock()
		defer mu.Unlock()
		return fmt.Sprintf("verified %d of %d partition(s), %s", total.Partitions, partitions, formatBytes(total.SizeBytes))
	})()
	workers, ctx := errgroup.WithContext(c.ctx)
	for _, agent := range agents {
		// If an agent goes away, its share falls to the one that the command started with.
		readers := append([]*kgo.Broker{c.kafka.Broker(int(agent.NodeID))}, c.kafka.SeedBrokers()...)
		workers.Go(func() error {
			for batch := range batches {
				response, err := ask(ctx, readers, status.Request{Verify: batch})
				if err != nil {
					return err
				}
				mu.Lock()
				total.Add(response.Verified)
				mu.Unlock()
			}
			return nil
		})
	}
	err = workers.Wait()
	return total, err
}

func verifyBatches(topics []status.Topic) (batches chan []controller.TopicPartition, partitions int) {
	for _, t := range topics {
		partitions += len(t.Partitions)
	}
	batches = make(chan []controller.TopicPartition, partitions)
	defer close(batches)
	var batch []controller.TopicPartition
	var sizeBytes int64
	for _, t := range topics {
		for _, p := range t.Partitions {
			batch, sizeBytes = append(batch, controller.TopicPartition{Topic: t.Name, Index: p.Index}), sizeBytes+p.BucketBytes
			if len(batch) == verifyBatchPartitions || sizeBytes >= verifyBatchBytes {
				batches <- batch
				batch, sizeBytes = nil, 0
			}
		}
	}
	if batch != nil {
		batches <- batch
	}
	return batches, partitions
}
