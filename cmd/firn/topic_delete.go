package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"firn/agent/status"
)

func newTopicDeleteCommand() *cobra.Command {
	var confirmed bool
	cmd := &cobra.Command{
		Use: "delete TOPIC... --yes", Short: "Delete topics with their records, on disk and in the bucket",
		Args: cobra.MinimumNArgs(1), Annotations: takesTopics,
	}
	cmd.Flags().BoolVar(&confirmed, "yes", false, "delete for good")
	return clientCommand(cmd, quick, func(c *client, names []string) error {
		topics, err := c.gatherTopics(names...)
		if err != nil {
			return err
		}
		if !confirmed {
			return unconfirmedDeletion(topics)
		}
		results, err := c.admin.DeleteTopics(c.ctx, names...)
		deleted := []string{}
		for _, r := range results.Sorted() {
			if err = errors.Join(err, aboutTopic(r.Topic, refusal(r.Err, r.ErrMessage))); r.Err == nil {
				deleted = append(deleted, r.Topic)
			}
		}
		return errors.Join(err, c.showDeleted(deleted))
	})
}

func unconfirmedDeletion(topics []status.Topic) error {
	var records int64
	for _, t := range topics {
		records += t.Offsets
	}
	return fmt.Errorf("this would delete %d topic(s) with about %d record(s), for good: run it again with --yes", len(topics), records)
}

func (p printer) showDeleted(names []string) error {
	return p.show(map[string][]string{"deleted": names}, func(page *page) {
		for _, name := range names {
			page.line("Deleted %s.", name)
		}
	})
}
