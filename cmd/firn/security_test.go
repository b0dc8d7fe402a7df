package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/agent"
	"firn/agent/agenttest"
	"firn/agent/status"
)

func TestEveryCommandObeysLoginsAndACLs(t *testing.T) {
	const secret, adminPassword = "0f3b7c1d9e2a4856b0c7d3e1f9a24c68", "an admin's password"
	f := agenttest.Start(t, agenttest.Options{Configure: func(_ int, config *agent.Config) {
		config.Secrets, config.AdminPassword = []string{secret}, adminPassword
	}})
	admin := shellOn(t, f, 0)
	admin.refuses("cluster status", "FIRN_PASSWORD")
	t.Setenv("FIRN_ADMIN_PASSWORD", adminPassword)
	admin.refuses("cluster status", "firn cluster ca")
	t.Setenv("FIRN_SECRET", secret)
	admin.run("topic create open private")
	password := decode[map[string]string](admin, "user create ada")["password"]
	admin.refuses("user create ada", "firn user password")
	require.Contains(t, admin.run("user list"), "ada")
	t.Setenv("FIRN_TOPIC", "private")
	t.Setenv("FIRN_YES", "true")
	admin.refuses("topic delete private", "--yes")
	admin.run("acl add User:ada -o read,Write -g readers --prefix")
	admin.run("acl add ada -o read,write -t open")
	admin.refuses("acl add ada -o read -t pri* --deny", "--prefix")
	admin.refuses("acl add ada -o read -t open --deny --host laptop", "one IP address")
	require.Len(t, decode[[]rule](admin, "acl list ada"), 4)

	var ca bytes.Buffer
	require.NoError(t, execute(t.Context(), &ca, "cluster", "ca"))
	caPath := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(caPath, bytes.ReplaceAll(append([]byte("\ufeff"), ca.Bytes()...), []byte("\n"), []byte("\r\n")), 0o600))
	ada := shell{t: t, flags: append([]string{"--user", "ada", "--tls-ca", caPath}, admin.flags...)}
	ada.refuses("topic list", "no password")
	t.Setenv("FIRN_PASSWORD", "wrong")
	ada.refuses("topic list", "firn user password")
	t.Setenv("FIRN_PASSWORD", password)
	ada.pipe("mine\n").run("produce open --mechanism plain")
	require.Equal(t, "mine\n", ada.run("consume open -n 1 -g readers-1 --mechanism scram-sha-256"))
	require.Len(t, decode[[]status.Topic](ada, "topic list"), 1)
	require.Nil(t, decode[describedTopic](ada, "topic describe open").Configs)
	ada.refuses("topic describe private", "no topic")
	for _, line := range []string{
		"cluster status", "cluster wait", "cluster flush", "cluster verify", "cluster set num.partitions=2", "topic alter open --replicas 1",
		"user list", "acl list", "consume private", "produce private", "consume open -g others",
	} {
		ada.refuses(line, "firn acl add ada")
	}

	t.Setenv("FIRN_PASSWORD", "")
	admin.run("acl delete ada -o write -t open")
	admin.refuses("acl delete ada -o write -t open", "no such rule")
	admin.refuses("acl delete ada --all -t open", "leave it out")
	require.Len(t, decode[[]rule](admin, "acl delete ada --all"), 3)
	t.Setenv("FIRN_NEW_PASSWORD", "chosen by ada")
	require.NotContains(t, admin.run("user password ada"), "chosen")
	t.Setenv("FIRN_PASSWORD", "chosen by ada")
	require.Empty(t, decode[[]status.Topic](ada, "topic list"))
	t.Setenv("FIRN_PASSWORD", "")
	admin.run("user delete ada")
	admin.refuses("user delete ada", "firn user list")
}
