package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func newTopicElectCommand() *cobra.Command {
	var unclean bool
	cmd := &cobra.Command{
		Use: "elect [--unclean] TOPIC", Short: "Elect leaders for a topic's partitions",
		Long: `Hand each partition of a topic to its preferred leader, which loses nothing.

With --unclean, give each partition that has no leader the longest log on a live agent, or what the
bucket has. Records that only absent agents hold are lost for good, even if those agents return.`,
		Args: cobra.ExactArgs(1), Annotations: takesTopics,
	}
	cmd.Flags().BoolVar(&unclean, "unclean", false, "stop waiting for absent agents, and accept the loss")
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		topics, err := c.admin.ListTopicsWithInternal(c.ctx, args[0])
		if err := cmp.Or(err, topics[args[0]].Err); err != nil {
			return aboutTopic(args[0], err)
		}
		how := kadm.ElectPreferredReplica
		if unclean {
			how = kadm.ElectLiveReplica
		}
		results, err := c.admin.ElectLeaders(c.ctx, how, topics.TopicsSet())
		if err != nil {
			return err
		}
		elected, failed := []int32{}, 0
		for index, r := range results[args[0]] {
			if r.Err == nil {
				elected = append(elected, index)
			} else if !errors.Is(r.Err, kerr.ElectionNotNeeded) {
				failed++
				err = fmt.Errorf("%d partition(s) were left as they are, such as %d: %w", failed, index, refusal(r.Err, r.ErrMessage))
			}
		}
		slices.Sort(elected)
		return errors.Join(err, c.say(map[string][]int32{"elected": elected},
			"Elected a leader for %d of the %d partition(s) of %s.", len(elected), len(topics[args[0]].Partitions), args[0]))
	})
}
