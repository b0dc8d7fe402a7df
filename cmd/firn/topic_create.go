package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
)

func newTopicCreateCommand() *cobra.Command {
	var flags topicFlags
	var mayExist bool
	cmd := &cobra.Command{
		Use:     "create TOPIC...",
		Short:   "Create topics; what is left out follows the cluster's defaults",
		Example: "  firn topic create orders --partitions 6 --retention 7d\n  firn topic create profiles --compact",
		Args:    cobra.MinimumNArgs(1),
	}
	flags.register(cmd.Flags())
	cmd.Flags().BoolVar(&mayExist, "if-not-exists", false, "leave a topic that exists as it is")
	return clientCommand(cmd, quick, func(c *client, names []string) error {
		configs, err := flags.configs(false)
		if err != nil {
			return err
		}
		results, err := c.admin.CreateTopics(c.ctx, cmp.Or(flags.partitions, -1), cmp.Or(flags.replicas, -1), configs, names...)
		if err != nil {
			return err
		}
		var created []string
		for _, r := range results.Sorted() {
			switch {
			case r.Err == nil:
				created = append(created, r.Topic)
			case mayExist && errors.Is(r.Err, kerr.TopicAlreadyExists):
				c.note("%s exists, and was left as it is.", r.Topic)
			default:
				err = errors.Join(err, aboutTopic(r.Topic, refusal(r.Err, r.ErrMessage)))
			}
		}
		if len(created) == 0 {
			return errors.Join(err, c.show([]string{}, func(*page) {}))
		}
		return errors.Join(err, c.showChanged("Created", created...))
	})
}
