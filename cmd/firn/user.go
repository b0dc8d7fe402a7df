package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/auth"
)

const newPasswordHelp = `The password comes from FIRN_NEW_PASSWORD, or the file that FIRN_NEW_PASSWORD_FILE names.
Without either, a random one is made and printed, this once.`

func newUserCommand() *cobra.Command {
	cmd := parentCommand("user", "Manage the users who can log in",
		newUserCreateCommand(), newUserListCommand(), newUserPasswordCommand(), newUserDeleteCommand())
	cmd.Aliases = []string{"users"}
	return cmd
}

// credentialsOf is empty for a user who does not exist.
func (c *client) credentialsOf(name string) ([]kadm.CredInfo, error) {
	users, err := c.admin.DescribeUserSCRAMs(c.ctx, name)
	if user := users[name]; err == nil && !errors.Is(user.Err, kerr.ResourceNotFound) {
		return user.CredInfos, refusal(user.Err, user.ErrMessage)
	}
	return nil, err
}

func noSuchUser(name string) error {
	if name == auth.Admin {
		return errors.New("admin is not stored in the cluster: its password is the agents' FIRN_ADMIN_PASSWORD")
	}
	return fmt.Errorf("there is no user %q; `firn user list` shows those there are", name)
}

// alterUser changes one credential, which is all that Kafka allows for a user in one request.
func (c *client) alterUser(name string, deletions []kadm.DeleteSCRAM, upserts []kadm.UpsertSCRAM) error {
	results, err := c.admin.AlterUserSCRAMs(c.ctx, deletions, upserts)
	return cmp.Or(err, refusal(results[name].Err, results[name].ErrMessage))
}

// setPassword stores it for both SCRAM mechanisms, so that a client may use either.
func (c *client) setPassword(name, sentence string) error {
	given, err := readSecret("FIRN_NEW_PASSWORD")
	if err != nil {
		return err
	}
	password := cmp.Or(given, rand.Text())
	for i, mechanism := range []kadm.ScramMechanism{kadm.ScramSha512, kadm.ScramSha256} {
		err := c.alterUser(name, nil, []kadm.UpsertSCRAM{{User: name, Mechanism: mechanism, Iterations: auth.MinIterations, Password: password}})
		if err != nil && i > 0 {
			return fmt.Errorf("the password was set for only one mechanism, so set it again with `firn user password`: %w", err)
		} else if err != nil {
			return err
		}
	}
	result := map[string]string{"name": name}
	if given == "" {
		result["password"] = password
	}
	return c.show(result, func(p *page) {
		p.line("%s", sentence)
		if given == "" {
			p.line("Password: %s", password)
		}
	})
}
