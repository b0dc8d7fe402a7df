package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func newClusterSetCommand() *cobra.Command {
	var unset []string
	cmd := &cobra.Command{
		Use: "set [KEY=VALUE]...", Short: "Change broker settings on all agents, and list those changed so",
		Example: "  firn cluster set default.replication.factor=3 log.retention.ms=30d\n  firn cluster set --unset log.retention.ms",
		Args:    cobra.ArbitraryArgs,
	}
	cmd.Flags().StringSliceVar(&unset, "unset", nil, "return `KEY` to the agents' --set value or the default (repeatable)")
	return clientCommand(cmd, quick, func(c *client, pairs []string) error {
		configs := map[string]*string{}
		if err := addSettings(configs, pairs); err != nil {
			return err
		}
		if changes := configChanges(configs, unset); len(changes) > 0 {
			if err := configsAltered(c.admin.AlterBrokerConfigs(c.ctx, changes)); err != nil {
				return err
			}
		}
		resources, err := c.admin.DescribeBrokerConfigs(c.ctx)
		if err != nil {
			return err
		}
		values, err := configValues(resources, func(kadm.Config) bool { return true })
		if err != nil {
			return err
		}
		return c.show(values, func(p *page) {
			p.row("SETTING", "VALUE")
			for _, key := range slices.Sorted(maps.Keys(values)) {
				p.row(key, values[key])
			}
		})
	})
}
