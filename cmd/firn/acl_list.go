package main

import (
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func newACLListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [USER]", Aliases: []string{"ls"}, Short: "List all rules, or those that name a user",
		Args: cobra.MaximumNArgs(1), Annotations: takesUsers,
	}
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		rules, err := c.listRules(args...)
		if err != nil {
			return err
		}
		return c.showRules(rules)
	})
}

// listRules takes at most one user.
func (c *client) listRules(user ...string) (rules []rule, err error) {
	request := kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	if len(user) > 0 {
		request.Principal = new(userPrefix + userOf(user[0]))
	}
	response, err := request.RequestWith(c.ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	for _, r := range response.Resources {
		for _, acl := range r.ACLs {
			rules = append(rules, rule{acl.Principal, acl.PermissionType, acl.Operation, r.ResourceType, r.ResourceName, r.ResourcePatternType, acl.Host})
		}
	}
	return rules, refusalOf(response.ErrorCode, response.ErrorMessage)
}
