package main

import (
	"slices"

	"github.com/spf13/cobra"

	"firn/agent/status"
)

func newTopicListCommand() *cobra.Command {
	var internal bool
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the topics with their sizes", Args: cobra.NoArgs}
	cmd.Flags().BoolVar(&internal, "internal", false, "include the topics of the coordinators")
	return clientCommand(cmd, quick, func(c *client, _ []string) error {
		f, err := c.gather(status.Query{})
		if err != nil {
			return err
		}
		topics := slices.DeleteFunc(f.Topics, func(t status.Topic) bool { return t.Internal && !internal })
		if len(topics) == 0 {
			c.note("There are no topics. Make one with `firn topic create NAME`.")
		}
		return c.show(topics, func(p *page) {
			p.row("TOPIC", "PARTITIONS", "REPLICAS", "KEEPS", "ON DISK", "IN BUCKET", "HEALTH")
			for _, t := range topics {
				p.row(t.Name, t.PartitionCount, t.Copies, keeps(t), formatBytes(t.DiskBytes), formatBytes(t.BucketBytes), healthOf(t.Totals))
			}
		})
	})
}
