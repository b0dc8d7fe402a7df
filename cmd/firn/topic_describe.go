package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/status"
	"firn/metadata"
)

type describedTopic struct {
	status.Topic
	// Configs is nil for a user who may not read them.
	Configs map[string]string `json:"configs"`
}

func newTopicDescribeCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "describe TOPIC", Short: "Show a topic's settings, and each partition on disk and in the bucket",
		Args: cobra.ExactArgs(1), Annotations: takesTopics,
	}
	cmd.Flags().BoolVar(&all, "all-configs", false, "include the configs that were not set on the topic")
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		topics, err := c.gatherTopics(args[0])
		if err != nil {
			return err
		}
		t := describedTopic{Topic: topics[0]}
		t.Configs, err = c.topicConfigs(t.Name, func(config kadm.Config) bool {
			return all || config.Source == kmsg.ConfigSourceDynamicTopicConfig
		})
		if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return aboutTopic(t.Name, err)
		}
		return c.show(t, t.describe)
	})
}

func (t describedTopic) describe(p *page) {
	p.row("Topic:", t.Name)
	p.row("Keeps:", keeps(t.Topic))
	p.row("Replicas:", fmt.Sprintf("%d, of which acks=all needs %d", t.Copies, t.MinISR))
	p.row("Health:", healthOf(t.Totals))
	describeSizes(p, t.Sizes)
	for _, key := range slices.Sorted(maps.Keys(t.Configs)) {
		p.row("Config:", key+"="+t.Configs[key])
	}
	p.line("")
	p.row("PARTITION", "LEADER", "REPLICAS", "IN SYNC", "START", "END", "ON DISK", "IN BUCKET", "NOT YET IN BUCKET")
	for _, part := range t.Partitions {
		cells := []any{part.Index, part.Leader, formatIDs(part.Replicas), formatIDs(part.ISR), "", "", formatBytes(part.DiskBytes), "", ""}
		if part.Leader == metadata.NoLeader {
			cells[1] = "none"
		}
		if part.Reported {
			cells[4], cells[5], cells[7], cells[8] = part.Start, part.End, formatBytes(part.BucketBytes), part.UnsavedOffsets
		}
		p.row(cells...)
	}
}

func describeSizes(p *page, sizes status.Sizes) {
	p.row("On disk:", formatBytes(sizes.DiskBytes)+", over all replicas")
	p.row("In the bucket:", formatBytes(sizes.BucketBytes)+" of segment objects")
	p.row("Not yet in the bucket:", fmt.Sprintf("%d record(s)", sizes.UnsavedOffsets))
}

// configValues picks from the configs of one resource.
func configValues(resources kadm.ResourceConfigs, wanted func(kadm.Config) bool) (map[string]string, error) {
	values := map[string]string{}
	for _, resource := range resources {
		if resource.Err != nil {
			return nil, refusal(resource.Err, resource.ErrMessage)
		}
		for _, config := range resource.Configs {
			if wanted(config) {
				values[config.Key] = config.MaybeValue()
			}
		}
	}
	return values, nil
}

func (c *client) topicConfigs(topic string, wanted func(kadm.Config) bool) (map[string]string, error) {
	resources, err := c.admin.DescribeTopicConfigs(c.ctx, topic)
	if err != nil {
		return nil, err
	}
	return configValues(resources, wanted)
}
