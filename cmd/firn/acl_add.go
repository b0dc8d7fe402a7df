package main

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func newACLAddCommand() *cobra.Command {
	var flags ruleFlags
	cmd := &cobra.Command{
		Use: "add USER --operation OPERATION --topic NAME", Short: "Allow or deny a user operations on topics, groups or the cluster",
		Example: "  firn acl add shop --operation write --topic orders\n  firn acl add billing --operation read --topic orders --group billing\n" +
			"  firn acl add monitor --operation describe --cluster --topic '*' --group '*'",
		Args: cobra.ExactArgs(1), Annotations: takesUsers,
	}
	flags.register(cmd.Flags())
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		rules, err := flags.rules(args[0])
		if err != nil {
			return err
		}
		if host := rules[0].Host; host != "*" && net.ParseIP(host) == nil {
			return fmt.Errorf("--host %q would match no client: give one IP address, or '*'", host)
		}
		var request kmsg.CreateACLsRequest
		for _, r := range rules {
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: r.Type, ResourceName: r.Name, ResourcePatternType: r.Pattern,
				Principal: r.Principal, Host: r.Host, Operation: r.Operation, PermissionType: r.Permission,
			})
		}
		response, err := request.RequestWith(c.ctx, c.kafka)
		if err != nil {
			return err
		}
		var added []rule
		for i, result := range response.Results {
			if result.ErrorCode == 0 {
				added = append(added, rules[i])
			} else {
				err = refusalOf(result.ErrorCode, result.ErrorMessage)
			}
		}
		if len(added) == 0 {
			return err
		}
		return errors.Join(err, c.showRules(added))
	})
}
