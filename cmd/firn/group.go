package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/status"
)

func newGroupCommand() *cobra.Command {
	cmd := parentCommand("group", "Inspect consumer groups and move their offsets",
		newGroupListCommand(), newGroupDescribeCommand(), newGroupResetCommand(), newGroupDeleteCommand())
	cmd.Aliases = []string{"groups"}
	return cmd
}

func aboutGroup(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.GroupIDNotFound):
		return fmt.Errorf("there is no group %q; `firn group list` shows those there are", name)
	case errors.Is(err, kerr.NonEmptyGroup), errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.RebalanceInProgress):
		return fmt.Errorf("group %q has members: stop its consumers first; `firn group describe` shows them", name)
	}
	return fmt.Errorf("group %q: %w", name, err)
}

func offsetsOf(fetched kadm.OffsetResponses) map[partitionID]int64 {
	offsets := map[partitionID]int64{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.Err == nil && o.At >= 0 {
			offsets[partitionID{o.Topic, o.Partition}] = o.At
		}
	})
	return offsets
}

// committedOffsets is empty for a group that does not exist.
func (c *client) committedOffsets(group string) (map[partitionID]int64, error) {
	fetched, err := c.admin.FetchOffsets(c.ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	return offsetsOf(fetched), aboutGroup(group, cmp.Or(err, fetched.Error()))
}

func topicsOf[V any](partitions map[partitionID]V) []string {
	topics := map[string]bool{}
	for id := range partitions {
		topics[id.topic] = true
	}
	return slices.Collect(maps.Keys(topics))
}

func sortedPartitions[V any](partitions map[partitionID]V) []partitionID {
	return slices.SortedFunc(maps.Keys(partitions), func(a, b partitionID) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
	})
}

// logSpans leaves out the partitions whose leader does not answer, where listing their offsets would wait for it.
func (c *client) logSpans(topics []string) (map[partitionID]status.Span, error) {
	spans := map[partitionID]status.Span{}
	if len(topics) == 0 {
		return spans, nil
	}
	f, err := c.gather(status.Query{Topics: topics, Partitions: true})
	if err != nil {
		return nil, err
	}
	for _, t := range f.Topics {
		for _, p := range t.Partitions {
			if p.Reported {
				spans[partitionID{t.Name, p.Index}] = p.Span
			}
		}
	}
	return spans, nil
}

// lagOf does not count what retention has deleted.
func lagOf(committed int64, log status.Span) int64 { return max(0, log.End-max(committed, log.Start)) }

// totalLag is nil without offsets, or if a part of it is unknown.
func totalLag(committed map[partitionID]int64, logs map[partitionID]status.Span) *int64 {
	var total *int64
	for id, offset := range committed {
		log, known := logs[id]
		if !known {
			return nil
		}
		total = cmp.Or(total, new(int64))
		*total += lagOf(offset, log)
	}
	return total
}
