package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/agent/status"
)

func newClusterFlushCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "flush", Short: "Upload every committed record to the bucket's segment objects now", Args: cobra.NoArgs}
	return clientCommand(cmd, unhurried, func(c *client, _ []string) error {
		if err := c.flush(); err != nil {
			return err
		}
		return c.say(map[string]bool{"flushed": true}, "Flushed. Every record that was committed before this command is in the bucket.")
	})
}

func (c *client) flush() error {
	// The flush occupies its connection, so progress needs another.
	watcher, err := c.open()
	if err != nil {
		return err
	}
	defer watcher.Close()
	ctx, cancel := context.WithCancel(c.ctx)
	defer c.progress(func() string { return flushProgress(ctx, watcher) })()
	defer cancel()
	_, err = ask(ctx, c.kafka.SeedBrokers(), status.Request{Flush: true})
	return err
}

func flushProgress(ctx context.Context, watcher *kgo.Client) string {
	response, err := ask(ctx, watcher.SeedBrokers(), status.Request{Gather: &status.Query{Partitions: true}})
	if err != nil {
		return "flushing"
	}
	var partitions, records int64
	for _, t := range response.Fleet.Topics {
		for _, p := range t.Partitions {
			if p.BucketEnd < p.End {
				partitions, records = partitions+1, records+p.End-p.BucketEnd
			}
		}
	}
	return fmt.Sprintf("flushing: %d record(s) of %d partition(s) to go", records, partitions)
}
