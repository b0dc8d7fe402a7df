// Package security_test checks logins, rights, quotas and secrets on the built binary.
package security_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"firn/test/harness"
)

// userPassword is that of every user but admin.
const userPassword = "dummy-user-password"

var secrets = []string{"FIRN_SECRET=" + harness.FleetSecret, "FIRN_ADMIN_PASSWORD=" + harness.AdminPassword}

func patiently(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

func passwordOf(user string) string {
	if user == "admin" {
		return harness.AdminPassword
	}
	return userPassword
}

func as(user string) kgo.Opt {
	return kgo.SASL(plain.Auth{User: user, Pass: passwordOf(user)}.AsMechanism())
}

// clientAs puts the user's login before the cluster's own, since franz-go takes the first.
func clientAs(t testing.TB, c *harness.Cluster, user string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{as(user)}, c.Options(options...)...)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// startWithoutTLS starts one agent that asks for logins, so that a bare connection can reach it.
func startWithoutTLS(t testing.TB, settings ...string) *harness.Cluster {
	return harness.StartFirn(t, harness.FirnOptions{
		Env: secrets, Client: []kgo.Opt{as("admin")}, Settings: append(settings, "listener.security.protocol.map=DEFAULT:SASL_PLAINTEXT"),
	}).Cluster
}

func logIn(t testing.TB, c *harness.Cluster, user string) *harness.Conn {
	conn := harness.Dial(t, c.Nodes[0].Address)
	conn.Do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	resp := conn.Do(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + passwordOf(user))})
	require.Zero(t, resp.(*kmsg.SASLAuthenticateResponse).ErrorCode, user)
	return conn
}

func addUsers(t testing.TB, c *harness.Cluster, users ...string) {
	var upserts []kadm.UpsertSCRAM
	for _, user := range users {
		upserts = append(upserts, kadm.UpsertSCRAM{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: userPassword})
	}
	altered, err := c.Admin().AlterUserSCRAMs(patiently(t), nil, upserts)
	require.NoError(t, err)
	require.NoError(t, altered.Error())
}

// aclOf allows a user one right, written TYPE:OPERATION, on the resource of that type and name.
func aclOf(t testing.TB, user, right, name string) kmsg.CreateACLsRequestCreation {
	acl := kmsg.CreateACLsRequestCreation{
		ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	kind, operation, _ := strings.Cut(right, ":")
	require.NoError(t, acl.ResourceType.UnmarshalText([]byte(kind)))
	require.NoError(t, acl.Operation.UnmarshalText([]byte(operation)))
	if kind == "cluster" {
		acl.ResourceName = "kafka-cluster"
	}
	return acl
}

func addACLs(t testing.TB, c *harness.Cluster, acls ...kmsg.CreateACLsRequestCreation) {
	resp, err := (&kmsg.CreateACLsRequest{Creations: acls}).RequestWith(patiently(t), c.Client())
	require.NoError(t, err)
	for _, result := range resp.Results {
		require.Zero(t, result.ErrorCode)
	}
}

// authority is the output of `firn cluster ca`.
func authority(t testing.TB, env ...string) string {
	return harness.Command{Args: []string{harness.FirnBinary(t), "cluster", "ca"}, Env: env}.Output(t)
}

func save(t testing.TB, text string) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func saveAsWindowsDoes(t testing.TB, text string) (path string) {
	return save(t, "\ufeff"+strings.ReplaceAll(text+"\n", "\n", "\r\n"))
}

func produceRequest(topic string, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: 1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

func fetchRequest(topic string) *kmsg.FetchRequest {
	req, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.Version, partition.PartitionMaxBytes = 12, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return req
}

// firstBatch writes one record of the given size to an empty topic, and returns it as a batch that can be sent again.
func firstBatch(t testing.TB, c *harness.Cluster, topic string, bytes int) []byte {
	client := c.Client(kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(t, client.ProduceSync(patiently(t), &kgo.Record{Topic: topic, Value: make([]byte, bytes)}).FirstErr())
	batch := logIn(t, c, "admin").Do(fetchRequest(topic)).(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
	require.Greater(t, len(batch), bytes)
	return batch
}
