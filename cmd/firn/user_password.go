package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
)

func newUserPasswordCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "password USER", Short: "Give a user a new password",
		Long: "Give a user a new password.\n\n" + newPasswordHelp, Args: cobra.ExactArgs(1), Annotations: takesUsers,
	}
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		name := userOf(args[0])
		if credentials, err := c.credentialsOf(name); len(credentials) == 0 {
			return cmp.Or(err, noSuchUser(name))
		}
		return c.setPassword(name, fmt.Sprintf("Changed the password of %s.", name))
	})
}
