package main

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func newACLDeleteCommand() *cobra.Command {
	var flags ruleFlags
	var all bool
	cmd := &cobra.Command{
		Use: "delete USER --operation OPERATION --topic NAME", Short: "Delete the rules that `firn acl add` makes with the same flags",
		Example: "  firn acl delete shop --operation write --topic orders\n  firn acl delete shop --all",
		Args:    cobra.ExactArgs(1), Annotations: takesUsers,
	}
	flags.register(cmd.Flags())
	cmd.Flags().BoolVar(&all, "all", false, "delete every rule that names the user")
	unchanged := flags
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		rules, err := flags.rules(args[0])
		if all && !reflect.DeepEqual(flags, unchanged) {
			return errors.New("--all takes every rule of the user: leave it out, or the flags that pick rules")
		} else if all {
			rules, err = c.listRules(args[0])
		}
		if err != nil {
			return err
		}
		deleted, err := c.deleteRules(rules)
		if len(deleted) == 0 {
			return cmp.Or(err, errors.New("there is no such rule; `firn acl list` shows those there are"))
		}
		c.note("Deleted %d of %d rule(s):", len(deleted), len(rules))
		return errors.Join(err, c.showRules(deleted))
	})
}

func (c *client) deleteRules(rules []rule) (deleted []rule, err error) {
	var request kmsg.DeleteACLsRequest
	for _, r := range rules {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: r.Type, ResourceName: &r.Name, ResourcePatternType: r.Pattern,
			Principal: &r.Principal, Host: &r.Host, Operation: r.Operation, PermissionType: r.Permission,
		})
	}
	response, err := request.RequestWith(c.ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	for i, result := range response.Results {
		if err = cmp.Or(err, refusalOf(result.ErrorCode, result.ErrorMessage)); len(result.MatchingACLs) > 0 {
			deleted = append(deleted, rules[i])
		}
	}
	return deleted, err
}
