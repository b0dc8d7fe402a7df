package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func newGroupDeleteCommand() *cobra.Command {
	var confirmed bool
	cmd := &cobra.Command{
		Use: "delete GROUP... --yes", Short: "Delete groups that have no members, with their offsets",
		Args: cobra.MinimumNArgs(1), Annotations: takesGroups,
	}
	cmd.Flags().BoolVar(&confirmed, "yes", false, "delete for good")
	return clientCommand(cmd, quick, func(c *client, names []string) error {
		if !confirmed {
			return errors.New("this would delete the committed offsets for good: run it again with --yes")
		}
		results, err := c.admin.DeleteGroups(c.ctx, names...)
		deleted := []string{}
		for _, r := range results.Sorted() {
			if err = errors.Join(err, aboutGroup(r.Group, refusal(r.Err, r.ErrMessage))); r.Err == nil {
				deleted = append(deleted, r.Group)
			}
		}
		return errors.Join(err, c.showDeleted(deleted))
	})
}
