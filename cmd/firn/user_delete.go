package main

import (
	"cmp"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func newUserDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete USER", Short: "Delete a user and close its connections; its ACLs stay", Args: cobra.ExactArgs(1), Annotations: takesUsers}
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		name := userOf(args[0])
		credentials, err := c.credentialsOf(name)
		if len(credentials) == 0 {
			return cmp.Or(err, noSuchUser(name))
		}
		for _, credential := range credentials {
			if err := c.alterUser(name, []kadm.DeleteSCRAM{{User: name, Mechanism: credential.Mechanism}}, nil); err != nil {
				return err
			}
		}
		c.note("Its ACLs stay, and would apply to a new user of that name. `firn acl delete USER --all` removes them.")
		return c.showDeleted([]string{name})
	})
}
