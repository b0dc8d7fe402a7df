package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	completeAnnotation = "complete"
	completionTime     = 2 * time.Second
)

// These annotations say what a client command's arguments name.
var (
	takesTopics = map[string]string{completeAnnotation: "topics"}
	takesGroups = map[string]string{completeAnnotation: "groups"}
	takesUsers  = map[string]string{completeAnnotation: "users"}
)

// completion offers the names that the cluster has, and nothing if it does not answer at once.
func (conn *connection) completion(kind string) cobra.CompletionFunc {
	if kind == "" {
		return cobra.NoFileCompletions
	}
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		_ = conn.run(cmd, pace{patient: true}, func(c *client) error {
			ctx, cancel := context.WithTimeout(c.ctx, completionTime)
			defer cancel()
			names = c.namesOf(ctx, kind)
			return nil
		})
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, typed) || slices.Contains(args, name) || printable(name) != name
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func (c *client) namesOf(ctx context.Context, kind string) (names []string) {
	if c.kafka.Ping(ctx) != nil {
		return nil
	}
	switch kind {
	case "topics":
		topics, _ := c.admin.ListTopics(ctx)
		return topics.Names()
	case "groups":
		groups, _ := c.admin.ListGroups(ctx)
		return groups.Groups()
	}
	users, _ := c.admin.DescribeUserSCRAMs(ctx)
	for _, user := range users.Sorted() {
		names = append(names, user.User)
	}
	return names
}
