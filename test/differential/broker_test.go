package differential_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// The users: a super user, one without rights, and one who may use groups and transactions but only describe topics.
const admin, guest, client = "admin", "guest", "client"

// broker is one of the two, with a connection for each user.
type broker struct {
	t        *testing.T
	node     *harness.Node
	conns    map[string]*harness.Conn
	barriers int
	// enrolling is shared by all episodes. Kafka asks its coordinator about several writes at once, and then gives
	// each the error codes that suit the first one's version.
	enrolling *sync.Mutex
}

func connect(t *testing.T, cluster *harness.Cluster) *broker {
	return &broker{t: t, node: cluster.Nodes[0], conns: map[string]*harness.Conn{}, enrolling: new(sync.Mutex)}
}

// another is the same broker, on other connections.
func (b *broker) another(t *testing.T) *broker {
	return &broker{t: t, node: b.node, conns: map[string]*harness.Conn{}, enrolling: b.enrolling}
}

const minISR = "min.insync.replicas"

// prepare makes what every episode needs.
func prepare(t *testing.T, cluster *harness.Cluster) {
	b := connect(t, cluster)
	admin := cluster.Admin()
	for _, user := range []string{guest, client} {
		_, err := admin.AlterUserSCRAMs(t.Context(), nil,
			[]kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: harness.AdminPassword}})
		require.NoError(t, err)
	}
	for _, rights := range []*kadm.ACLBuilder{
		kadm.NewACLs().Groups("*").TransactionalIDs("*").Operations(kadm.OpAll), kadm.NewACLs().Topics("*").Operations(kadm.OpDescribe),
	} {
		_, err := admin.CreateACLs(t.Context(), rights.Allow("User:"+client).AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral))
		require.NoError(t, err)
	}
	// Kafka's controller has done this by itself.
	_, err := admin.AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: minISR, Value: new("1")}})
	require.NoError(t, err)
	harness.Eventually(t, "both coordinators serve", func(ctx context.Context) error {
		_, groupErr := admin.FetchOffsets(ctx, "warm")
		transactions, err := admin.DescribeTransactions(ctx, "warm")
		if err == nil && !errors.Is(transactions["warm"].Err, kerr.TransactionalIDNotFound) {
			err = fmt.Errorf("the transaction coordinator answers %+v", transactions)
		}
		id := b.admin(&kmsg.InitProducerIDRequest{}).(*kmsg.InitProducerIDResponse)
		return errors.Join(groupErr, err, kerr.ErrorForCode(id.ErrorCode))
	})
}

// peekable lets a closed connection be told from an answer.
type peekable struct {
	net.Conn
	reader *bufio.Reader
}

func (p peekable) Read(into []byte) (int, error) { return p.reader.Read(into) }

func (b *broker) dial() *harness.Conn {
	conn := harness.Dial(b.t, b.node.Address)
	conn.Conn = peekable{conn.Conn, bufio.NewReader(conn.Conn)}
	return conn
}

// ask returns nil if the broker hangs up.
func (b *broker) ask(conn *harness.Conn, request kmsg.Request) kmsg.Response {
	if key := kmsg.Key(request.Key()); key == kmsg.Produce || key == kmsg.TxnOffsetCommit {
		b.enrolling.Lock()
		defer b.enrolling.Unlock()
	}
	conn.Send(request)
	conn.SetReadDeadline(time.Now().Add(harness.Patience))
	if _, err := conn.Conn.(peekable).reader.Peek(1); err != nil {
		require.NotErrorIs(b.t, err, os.ErrDeadlineExceeded, "%s left %#v unanswered", b.node.Name, request)
		return nil
	}
	return conn.Receive()
}

func plainLogin(user, password string) []byte { return []byte("\x00" + user + "\x00" + password) }

func (b *broker) do(user string, request kmsg.Request) kmsg.Response {
	handshake := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}
	if key := kmsg.Key(request.Key()); key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate {
		conn := b.dial()
		defer conn.Close()
		if key == kmsg.SASLAuthenticate {
			conn.Do(handshake)
		}
		return b.ask(conn, request)
	}
	if b.conns[user] == nil {
		b.conns[user] = b.dial()
		b.conns[user].Do(handshake)
		login := b.conns[user].Do(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: plainLogin(user, harness.AdminPassword)})
		require.Zero(b.t, login.(*kmsg.SASLAuthenticateResponse).ErrorCode)
	}
	response := b.ask(b.conns[user], request)
	if response == nil {
		delete(b.conns, user)
	}
	return response
}

func (b *broker) admin(request kmsg.Request) kmsg.Response { return b.do(admin, request) }

func (b *broker) versions() versions {
	listed := versions{}
	for _, api := range b.admin(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		listed[kmsg.Key(api.ApiKey)] = api
	}
	return listed
}

func (b *broker) settingNames() (names []string) {
	described := b.admin(&kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
	}}).(*kmsg.DescribeConfigsResponse)
	for _, config := range described.Resources[0].Configs {
		names = append(names, config.Name)
	}
	require.NotEmpty(b.t, names)
	return names
}

// awaitMetadata returns once the broker acts on all that its controller has decided. Kafka shows a change before
// it has acted on it, but acts on it before it shows the next.
func (b *broker) awaitMetadata(scratchGroup string) {
	const name = "consumer.session.timeout.ms"
	for range 2 {
		b.barriers++
		value := fmt.Sprint(50_000 + b.barriers)
		b.admin(&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: scratchGroup, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}}})
		harness.Eventually(b.t, "the broker has caught up", func(context.Context) error {
			described := b.admin(&kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: scratchGroup, ConfigNames: []string{name},
			}}}).(*kmsg.DescribeConfigsResponse)
			if *described.Resources[0].Configs[0].Value != value {
				return errors.New("it has not")
			}
			return nil
		})
	}
}

// awaitMarkers returns once none of the transactions is being ended.
func (b *broker) awaitMarkers(ids ...string) {
	harness.Eventually(b.t, "markers are written", func(context.Context) error {
		for _, s := range b.admin(&kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}).(*kmsg.DescribeTransactionsResponse).TransactionStates {
			if strings.HasPrefix(s.State, "Prepare") {
				return errors.New(s.State)
			}
		}
		return nil
	})
}

// awaitCommit returns once readers can see an offset.
func (b *broker) awaitCommit(topic string, partition int32, offset int64) {
	harness.Eventually(b.t, "the write is committed", func(context.Context) error {
		listed := b.admin(&kmsg.ListOffsetsRequest{Version: 1, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, Timestamp: -1}}},
		}}).(*kmsg.ListOffsetsResponse)
		if listed.Topics[0].Partitions[0].Offset <= offset {
			return errors.New("it is not")
		}
		return nil
	})
}
