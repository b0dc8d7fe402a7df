package main

import (
	"strings"

	"github.com/spf13/cobra"
)

type listedUser struct {
	Name       string   `json:"name"`
	Mechanisms []string `json:"mechanisms"`
}

func newUserListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the users, apart from admin", Args: cobra.NoArgs}
	return clientCommand(cmd, quick, func(c *client, _ []string) error {
		described, err := c.admin.DescribeUserSCRAMs(c.ctx)
		if err != nil {
			return err
		}
		users := []listedUser{}
		for _, d := range described.Sorted() {
			user := listedUser{Name: d.User}
			for _, credential := range d.CredInfos {
				user.Mechanisms = append(user.Mechanisms, credential.Mechanism.String())
			}
			users = append(users, user)
		}
		return c.show(users, func(p *page) {
			p.row("USER", "MECHANISMS")
			for _, user := range users {
				p.row(user.Name, strings.Join(user.Mechanisms, ","))
			}
		})
	})
}
