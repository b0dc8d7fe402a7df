package api_test

import (
	"crypto/sha256"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	kscram "github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/xdg-go/scram"

	"firn/agent/agenttest"
	"firn/agent/auth"
	"firn/metadata"
	"firn/metadata/controller"
)

func newUserEvent(t *testing.T, name string) controller.AlterUsers {
	client, _ := scram.SHA256.NewClient(name, frontPassword, "")
	keys, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: strings.Repeat("s", sha256.Size), Iters: auth.MinIterations})
	require.NoError(t, err)
	return controller.AlterUsers{Changes: []controller.UserChange{{Name: name, Mechanism: metadata.ScramSHA256, Credential: &metadata.Credential{
		Salt: []byte(keys.Salt), Iterations: auth.MinIterations, StoredKey: keys.StoredKey, ServerKey: keys.ServerKey,
	}}}}
}

func logIn(t *testing.T, l *agenttest.Conn, user string) *kmsg.SASLAuthenticateResponse {
	t.Helper()
	require.Zero(t, askOn[*kmsg.SASLHandshakeResponse](l, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).ErrorCode)
	return askOn[*kmsg.SASLAuthenticateResponse](l, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + frontPassword)})
}

func mechanismsOf(user, password string) []sasl.Mechanism {
	s := kscram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism(), s.AsSha256Mechanism(), s.AsSha512Mechanism()}
}

func TestEveryMechanismLogsInOverTLS(t *testing.T) {
	f, ctx := startFront(t, auth.SASLSSL), t.Context()
	admin := f.admin(kgo.SASL(mechanismsOf("admin", frontPassword)[2]))
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: mechanism, Iterations: 4096, Password: "pässword"}})
		require.NoError(t, err)
		require.NoError(t, altered.Error())
	}
	users, err := admin.DescribeUserSCRAMs(ctx)
	require.NoError(t, err)
	require.Len(t, users["app"].CredInfos, 2)

	for _, mechanism := range append(mechanismsOf("admin", frontPassword), mechanismsOf("app", "pässword")...) {
		_, err := f.admin(kgo.SASL(mechanism)).ListBrokers(ctx)
		require.NoError(t, err, mechanism.Name())
	}
	for _, mechanism := range append(mechanismsOf("app", frontPassword), mechanismsOf("nobody", frontPassword)...) {
		_, err := f.admin(kgo.SASL(mechanism)).ListBrokers(ctx)
		require.ErrorIs(t, err, kerr.SaslAuthenticationFailed, mechanism.Name())
	}
}

func TestA1BareTokensFollowAHandshakeOfVersionZero(t *testing.T) {
	f := startFront(t, auth.SASLPlaintext)
	handshake := func(mechanism string) *agenttest.Conn {
		l := f.connect()
		require.Zero(t, askOn[*kmsg.SASLHandshakeResponse](l, &kmsg.SASLHandshakeRequest{Mechanism: mechanism}).ErrorCode)
		return l
	}
	require.Nil(t, handshake("PLAIN").Exchange([]byte("\x00admin\x00wrong")))

	l := handshake("PLAIN")
	require.Equal(t, []byte{}, l.Exchange([]byte("\x00admin\x00"+frontPassword)))
	require.NotNil(t, l.Try(metadataFor(1, false)))

	l = handshake("SCRAM-SHA-512")
	client, _ := scram.SHA512.NewClient("admin", frontPassword, "")
	conversation := client.NewConversation()
	token, err := conversation.Step("")
	for range 2 {
		require.NoError(t, err)
		token, err = conversation.Step(string(l.Exchange([]byte(token))))
	}
	require.True(t, conversation.Valid())
	require.NotNil(t, l.Try(metadataFor(1, false)))
}

func TestAFailedLoginEndsTheConnection(t *testing.T) {
	f := startFront(t, auth.SASLPlaintext)
	l := f.connect()
	require.Equal(t, kerr.SaslAuthenticationFailed.Code, logIn(t, l, "nobody").ErrorCode)
	require.Nil(t, l.Try(&kmsg.ApiVersionsRequest{}))

	l = f.connect()
	require.Equal(t, kerr.UnsupportedSaslMechanism.Code, askOn[*kmsg.SASLHandshakeResponse](l, &kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"}).ErrorCode)
	require.Nil(t, l.Try(&kmsg.ApiVersionsRequest{}))

	require.Nil(t, f.connect().Try(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: strings.Repeat("a", 20_000), ClientSoftwareVersion: "1"}))
}

func TestASessionEndsUnlessTheSameUserLogsInAgain(t *testing.T) {
	f := startFront(t, auth.SASLPlaintext, "connections.max.reauth.ms=1")
	f.decide(newUserEvent(t, "app"))
	l := f.connect()
	require.EqualValues(t, 1, logIn(t, l, "app").SessionLifetimeMillis)
	time.Sleep(2 * time.Millisecond)
	require.Zero(t, logIn(t, l, "app").ErrorCode)
	time.Sleep(2 * time.Millisecond)
	require.Nil(t, l.Try(metadataFor(1, false)))

	l = f.connect()
	require.Zero(t, logIn(t, l, "app").ErrorCode)
	require.Equal(t, kerr.SaslAuthenticationFailed.Code, logIn(t, l, "admin").ErrorCode)
}

func TestA3RightsAreCheckedBeforeExistenceAndFollowOpenConnections(t *testing.T) {
	f, ctx := startFront(t, auth.SASLPlaintext), t.Context()
	f.decide(newUserEvent(t, "app"))
	f.addTopic("orders", 1)
	l := f.connect()
	require.Zero(t, logIn(t, l, "app").ErrorCode)
	requireHidden := func() {
		for _, topic := range askOn[*kmsg.MetadataResponse](l, metadataFor(12, true, "orders", "missing")).Topics {
			require.Equal(t, kerr.TopicAuthorizationFailed.Code, topic.ErrorCode)
			require.Zero(t, topic.TopicID)
		}
		require.Empty(t, askOn[*kmsg.MetadataResponse](l, metadataFor(12, false)).Topics)
	}
	requireHidden()

	admin := f.admin(kgo.SASL(mechanismsOf("admin", frontPassword)[0]))
	acl := kadm.NewACLs().Allow("User:app").AllowHosts("127.0.0.1").Topics("ord").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpWrite)
	_, err := admin.CreateACLs(ctx, acl)
	require.NoError(t, err)
	described, err := admin.DescribeACLs(ctx, acl)
	require.NoError(t, err)
	require.Len(t, described[0].Described, 1)
	all := askOn[*kmsg.MetadataResponse](l, &kmsg.MetadataRequest{Version: 12, IncludeTopicAuthorizedOperations: true})
	require.EqualValues(t, auth.OperationsOf(kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe), all.Topics[0].AuthorizedOperations)
	require.Equal(t, kerr.TopicAuthorizationFailed.Code, askOn[*kmsg.MetadataResponse](l, metadataFor(12, true, "ordeal")).Topics[0].ErrorCode)

	deleted, err := admin.DeleteACLs(ctx, acl)
	require.NoError(t, err)
	require.Len(t, deleted[0].Deleted, 1)
	requireHidden()
}

func TestQuotasAreStoredAndFound(t *testing.T) {
	admin, ctx := startFront(t, auth.Plaintext).admin(), t.Context()
	rate := []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1024}}
	altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{
		{Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("app")}}, Ops: rate},
		{Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("app")}, {Type: "client-id"}}, Ops: rate},
		{Entity: kadm.ClientQuotaEntity{{Type: "planet"}}, Ops: rate},
	})
	require.NoError(t, err)
	require.ErrorIs(t, altered[2].Err, kerr.InvalidRequest)
	for strict, want := range map[bool]int{false: 2, true: 1} {
		found, err := admin.DescribeClientQuotas(ctx, strict, []kadm.DescribeClientQuotaComponent{{Type: "user", MatchName: new("app")}})
		require.NoError(t, err)
		require.Len(t, found, want)
	}
}
