package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

type movedOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// From is nil where the group had no offset.
	From *int64 `json:"from"`
	To   int64  `json:"to"`
}

func newGroupResetCommand() *cobra.Command {
	var to string
	var topics []string
	var partition int32
	var dryRun bool
	cmd := &cobra.Command{
		Use: "reset GROUP --to POSITION", Short: "Move the offsets of a group whose consumers are stopped",
		Example: "  firn group reset billing --to 2h --dry-run\n  firn group reset billing --topic orders --to start",
		Args:    cobra.ExactArgs(1), Annotations: takesGroups,
	}
	cmd.Flags().StringVar(&to, "to", "", "`POSITION` in each partition: "+positionHelp)
	cmd.Flags().StringSliceVarP(&topics, "topic", "t", nil, "only `TOPIC` (repeatable; default all in which the group has offsets)")
	cmd.Flags().Int32VarP(&partition, "partition", "p", anyPartition, "only partition `N`; -1 moves all")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the new offsets, and change nothing")
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		target, err := parsePosition(to, time.Now())
		if err != nil {
			return fmt.Errorf("--to %q: %w", to, err)
		}
		moves, err := c.planReset(args[0], target, partition, cleanAll(topics))
		if err != nil {
			return err
		}
		if dryRun {
			defer c.note("Nothing was changed. Leave out --dry-run to move the offsets.")
		} else if err := c.commitMoves(args[0], moves); err != nil {
			return err
		}
		return c.show(moves, func(p *page) {
			p.row("TOPIC", "PARTITION", "FROM", "TO")
			for _, m := range moves {
				p.row(m.Topic, m.Partition, orDash(m.From), m.To)
			}
		})
	})
}

func (c *client) planReset(group string, target position, partition int32, topics []string) (moves []movedOffset, err error) {
	committed, err := c.committedOffsets(group)
	if err != nil {
		return nil, err
	}
	if len(topics) == 0 {
		topics = topicsOf(committed)
	}
	if len(topics) == 0 {
		return nil, errors.New("the group has no offsets: check its name with `firn group list`, or give it some with --topic")
	}
	// Ending before any open transaction keeps a read_committed consumer from skipping it.
	spans, err := c.locate(target, partition, true, topics...)
	for _, id := range sortedPartitions(spans) {
		move := movedOffset{Topic: id.topic, Partition: id.index, To: spans[id].from}
		if offset, known := committed[id]; known {
			move.From = &offset
		}
		moves = append(moves, move)
	}
	return moves, err
}

func (c *client) commitMoves(group string, moves []movedOffset) error {
	var offsets kadm.Offsets
	for _, m := range moves {
		offsets.AddOffset(m.Topic, m.Partition, m.To, -1)
	}
	results, err := c.admin.CommitOffsets(c.ctx, group, offsets)
	return aboutGroup(group, errors.Join(err, results.Error()))
}
