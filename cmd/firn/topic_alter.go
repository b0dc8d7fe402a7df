package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"firn/agent/status"
	"firn/metadata/controller"
)

func newTopicAlterCommand() *cobra.Command {
	var flags topicFlags
	var unset []string
	cmd := &cobra.Command{
		Use: "alter TOPIC", Short: "Change a topic's retention, compaction, configs, partitions or replicas",
		Example: "  firn topic alter orders --retention 30d\n  firn topic alter orders --partitions 12 --replicas 3",
		Args:    cobra.ExactArgs(1), Annotations: takesTopics,
	}
	flags.register(cmd.Flags())
	cmd.Flags().StringSliceVar(&unset, "unset", nil, "return the config `KEY` to the cluster's default (repeatable)")
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		topics, err := c.gatherTopics(args[0])
		if err != nil {
			return err
		}
		t := topics[0]
		configs, err := flags.configs(t.Compact)
		if err != nil {
			return err
		}
		changes := configChanges(configs, unset)
		switch {
		case len(changes) == 0 && flags.partitions == 0 && flags.replicas == 0:
			return errors.New("there is nothing to change: pass --retention, --compact, --config, --partitions or --replicas")
		case t.Compact && !t.Delete && mayStartDeleting(changes):
			return errDormantRetention
		case flags.partitions > 0 && int(flags.partitions) < t.PartitionCount:
			return fmt.Errorf("%s has %d partitions, and their number can only grow", t.Name, t.PartitionCount)
		}
		if err := c.alterTopic(t, changes, int(flags.replicas), int(flags.partitions)); err != nil {
			return aboutTopic(t.Name, err)
		}
		return c.showChanged("Altered", t.Name)
	})
}

func configChanges(configs map[string]*string, unset []string) (changes []kadm.AlterConfig) {
	for key, value := range configs {
		changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: value})
	}
	for _, key := range unset {
		changes = append(changes, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: strings.ToLower(clean(key))})
	}
	return changes
}

// mayStartDeleting reports whether changes may add delete to the cleanup policy without saying how long records stay.
func mayStartDeleting(changes []kadm.AlterConfig) bool {
	return slices.ContainsFunc(changes, func(c kadm.AlterConfig) bool {
		return c.Name == policyKey && (c.Value == nil || strings.Contains(strings.ToLower(*c.Value), "delete"))
	}) && !slices.ContainsFunc(changes, func(c kadm.AlterConfig) bool { return c.Name == "retention.ms" && c.Value != nil })
}

func configsAltered(results kadm.AlterConfigsResponses, err error) error {
	for _, r := range results {
		err = cmp.Or(err, refusal(r.Err, r.ErrMessage))
	}
	return err
}

// alterTopic takes up to three requests. If one is refused, the error names those that went through.
func (c *client) alterTopic(t status.Topic, changes []kadm.AlterConfig, replicas, partitions int) error {
	var done []string
	for _, step := range []struct {
		name   string
		wanted bool
		run    func() error
	}{
		{"configs", len(changes) > 0, func() error { return configsAltered(c.admin.AlterTopicConfigs(c.ctx, changes, t.Name)) }},
		{"replicas", replicas > 0, func() error {
			_, err := ask(c.ctx, c.kafka.SeedBrokers(), status.Request{SetCopies: &controller.SetCopies{Topic: t.Name, Copies: replicas}})
			return err
		}},
		{"partitions", partitions > t.PartitionCount, func() error {
			results, err := c.admin.UpdatePartitions(c.ctx, partitions, t.Name)
			return cmp.Or(err, refusal(results[t.Name].Err, results[t.Name].ErrMessage))
		}},
	} {
		if !step.wanted {
			continue
		}
		if err := step.run(); err != nil && len(done) > 0 {
			return fmt.Errorf("the %s were changed, but not the %s: %w", strings.Join(done, " and "), step.name, err)
		} else if err != nil {
			return err
		}
		done = append(done, step.name)
	}
	return nil
}
