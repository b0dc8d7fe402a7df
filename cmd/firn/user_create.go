package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newUserCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create USER", Short: "Create a user, who may do nothing until `firn acl add` allows it",
		Long: "Create a user, who may do nothing until `firn acl add` allows it.\n\n" + newPasswordHelp, Args: cobra.ExactArgs(1),
	}
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		name := userOf(args[0])
		credentials, err := c.credentialsOf(name)
		if err != nil {
			return err
		}
		if len(credentials) > 0 {
			return fmt.Errorf("the user %q exists; `firn user password` sets a new password", name)
		}
		return c.setPassword(name, fmt.Sprintf("Created %s. Give access with `firn acl add`.", name))
	})
}
