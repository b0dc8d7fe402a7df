package security_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// name is that of the one topic, group and transactional id.
const name = "name"

// neededRights holds what each request asks for, as TYPE:OPERATION.
var neededRights = map[kmsg.Key]string{
	kmsg.ApiVersions: "", kmsg.SASLHandshake: "", kmsg.SASLAuthenticate: "", kmsg.DescribeCluster: "",

	kmsg.Produce: "topic:write", kmsg.Fetch: "topic:read", kmsg.ListOffsets: "topic:describe", kmsg.Metadata: "topic:describe",
	kmsg.OffsetForLeaderEpoch: "topic:describe", kmsg.DeleteRecords: "topic:delete", kmsg.DescribeProducers: "topic:read",
	kmsg.CreateTopics: "topic:create", kmsg.DeleteTopics: "topic:delete", kmsg.CreatePartitions: "topic:alter",
	kmsg.DescribeTopicPartitions: "topic:describe", kmsg.DescribeConfigs: "topic:describeconfigs",
	kmsg.AlterConfigs: "topic:alterconfigs", kmsg.IncrementalAlterConfigs: "topic:alterconfigs",

	kmsg.FindCoordinator: "group:describe", kmsg.JoinGroup: "group:read", kmsg.SyncGroup: "group:read", kmsg.Heartbeat: "group:read",
	kmsg.LeaveGroup: "group:read", kmsg.DescribeGroups: "group:describe", kmsg.DeleteGroups: "group:delete", kmsg.ListGroups: "group:describe",
	kmsg.OffsetCommit: "group:read topic:read", kmsg.OffsetFetch: "group:describe topic:describe", kmsg.OffsetDelete: "group:delete topic:read",
	kmsg.ConsumerGroupHeartbeat: "group:read topic:describe", kmsg.ConsumerGroupDescribe: "group:describe",

	kmsg.InitProducerID: "transactionalid:write", kmsg.EndTxn: "transactionalid:write",
	kmsg.DescribeTransactions: "transactionalid:describe", kmsg.ListTransactions: "transactionalid:describe",
	kmsg.AddPartitionsToTxn: "transactionalid:write topic:write", kmsg.AddOffsetsToTxn: "transactionalid:write group:read",
	kmsg.TxnOffsetCommit: "transactionalid:write group:read topic:read", kmsg.WriteTxnMarkers: "cluster:alter",

	kmsg.DescribeLogDirs: "cluster:describe", kmsg.DescribeQuorum: "cluster:describe", kmsg.ListConfigResources: "cluster:describeconfigs",
	kmsg.ElectLeaders: "cluster:alter", kmsg.AlterPartitionAssignments: "cluster:alter", kmsg.ListPartitionReassignments: "cluster:describe",
	kmsg.UpdateFeatures: "cluster:alter", kmsg.DescribeACLs: "cluster:describe", kmsg.CreateACLs: "cluster:alter", kmsg.DeleteACLs: "cluster:alter",
	kmsg.DescribeUserSCRAMCredentials: "cluster:describe", kmsg.AlterUserSCRAMCredentials: "cluster:alter",
	kmsg.DescribeClientQuotas: "cluster:describeconfigs", kmsg.AlterClientQuotas: "cluster:alterconfigs", kmsg.AlterReplicaLogDirs: "cluster:alter",
}

// probe is one request at one version.
type probe struct {
	key     kmsg.Key
	version int16
	rights  string
	// change, if set, turns the request into a form that asks for other rights.
	change func(kmsg.Request)
}

// otherForms are probed at every version in which they can be sent.
var otherForms = []probe{
	{kmsg.InitProducerID, 0, "topic:write", func(r kmsg.Request) { r.(*kmsg.InitProducerIDRequest).TransactionalID = nil }},
	{kmsg.InitProducerID, 0, "cluster:idempotentwrite", func(r kmsg.Request) { r.(*kmsg.InitProducerIDRequest).TransactionalID = nil }},
	{kmsg.FindCoordinator, 1, "transactionalid:describe", func(r kmsg.Request) { r.(*kmsg.FindCoordinatorRequest).CoordinatorType = 1 }},
	{kmsg.CreateTopics, 0, "cluster:create", nil},
	{kmsg.ListGroups, 0, "cluster:describe", nil},
	{kmsg.WriteTxnMarkers, 0, "cluster:clusteraction", nil},
	{kmsg.DescribeConfigs, 0, "group:describeconfigs", func(r kmsg.Request) {
		r.(*kmsg.DescribeConfigsRequest).Resources[0].ResourceType = kmsg.ConfigResourceTypeGroupConfig
	}},
	{kmsg.DescribeConfigs, 0, "cluster:describeconfigs", func(r kmsg.Request) {
		r.(*kmsg.DescribeConfigsRequest).Resources[0] = kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker}
	}},
	{kmsg.IncrementalAlterConfigs, 0, "cluster:alterconfigs", func(r kmsg.Request) {
		r.(*kmsg.IncrementalAlterConfigsRequest).Resources[0] = kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker}
	}},
}

// probesOf lists every advertised version of every API: listings first, and deletions last.
func probesOf(t *testing.T, c *harness.Cluster) (probes []probe) {
	for _, api := range harness.Dial(t, c.Nodes[0].Address).Do(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		rights, listed := neededRights[key]
		require.True(t, listed, "add %s to neededRights", key.Name())
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			switch {
			case key == kmsg.Produce && version < 3: // advertised for librdkafka's sake, and served by neither broker
			case key == kmsg.AddPartitionsToTxn && version >= 4:
				probes = append(probes, probe{key: key, version: version, rights: "cluster:clusteraction"})
			default:
				probes = append(probes, probe{key: key, version: version, rights: rights})
			}
			for _, form := range otherForms {
				if form.key == key && version >= form.version {
					form.version = version
					probes = append(probes, form)
				}
			}
		}
	}
	turn := map[kmsg.Key]int{kmsg.ListGroups: -1, kmsg.ListTransactions: -1, kmsg.DeleteGroups: 1, kmsg.DeleteTopics: 1}
	slices.SortStableFunc(probes, func(a, b probe) int { return turn[a.key] - turn[b.key] })
	return probes
}

// holders are named for their rights: all that the probe needs, then all but one, then none.
func (p probe) holders() (users []string) {
	rights := strings.Fields(strings.ReplaceAll(p.rights, ":", "-"))
	userWith := func(rights []string) string { return strings.Join(append([]string{"user"}, rights...), "_") }
	users = append(users, userWith(rights))
	for i := range rights {
		users = append(users, userWith(slices.Delete(slices.Clone(rights), i, i+1)))
	}
	return slices.Compact(append(users, userWith(nil)))
}

// outcome is what an answer says about rights.
type outcome struct {
	Codes      []int16 // every error code, in order
	Operations []int64 // every authorized-operations field
	Hidden     bool    // a listing is empty
}

func (o *outcome) gather(v reflect.Value) {
	for field, value := range v.Fields() {
		switch {
		case field.Name == "ErrorCode":
			o.Codes = append(o.Codes, int16(value.Int()))
		case strings.HasSuffix(field.Name, "AuthorizedOperations"):
			o.Operations = append(o.Operations, value.Int())
		case value.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			for _, item := range value.Seq2() {
				o.gather(item)
			}
		}
	}
}

func (o *outcome) denied() bool {
	denials := []error{kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed}
	return o.Hidden || slices.ContainsFunc(o.Codes, func(code int16) bool { return slices.Contains(denials, kerr.ErrorForCode(code)) })
}

func outcomeOf(resp kmsg.Response) (o outcome) {
	o.gather(reflect.ValueOf(resp).Elem())
	switch r := resp.(type) {
	case *kmsg.ListGroupsResponse:
		o.Hidden = len(r.Groups) == 0
	case *kmsg.DescribeLogDirsResponse:
		o.Hidden = len(r.Dirs) == 0
	case *kmsg.ListTransactionsResponse:
		o.Hidden = len(r.TransactionStates) == 0
	}
	if !o.denied() {
		o.Codes = nil // what becomes of an allowed request is no matter of rights
	}
	return o
}

// subject is a broker that has the topic, the group and the transactional id.
type subject struct {
	*harness.Cluster
	topicID [16]byte
	batch   []byte
}

func prepare(t *testing.T, c *harness.Cluster, users []string) *subject {
	var acls []kmsg.CreateACLsRequestCreation
	for _, user := range users {
		for _, right := range strings.Split(user, "_")[1:] {
			acls = append(acls, aclOf(t, user, strings.Replace(right, "-", ":", 1), name))
		}
	}
	addACLs(t, c, acls...)
	// Kafka applies metadata in order, so once it serves this topic it knows those ACLs.
	c.CreateTopic(name, 1)
	s := &subject{Cluster: c, topicID: c.WaitInSync(name).Topics[name].ID, batch: firstBatch(t, c, name, 1)}
	admin := logIn(t, c, "admin")
	for _, p := range []probe{{key: kmsg.FindCoordinator}, otherForms[2], {key: kmsg.OffsetCommit, version: 9}, {key: kmsg.InitProducerID}} {
		harness.Eventually(t, p.key.Name()+" succeeds", func(context.Context) error {
			var o outcome
			o.gather(reflect.ValueOf(admin.Do(s.request(p))).Elem())
			return kerr.ErrorForCode(slices.Max(o.Codes))
		})
	}
	return s
}

func startKafka(t *testing.T, users, settings []string) *harness.Cluster {
	login := fmt.Sprintf("org.apache.kafka.common.security.plain.PlainLoginModule required username=\"admin\" password=%q", harness.AdminPassword)
	for _, user := range append([]string{"admin"}, users...) {
		login += fmt.Sprintf(" user_%s=%q", user, passwordOf(user))
	}
	c := harness.NewKafka(t, harness.KafkaOptions{Settings: append(settings,
		"listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "listener.name.client.plain.sasl.jaas.config="+login+";",
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN", "connection.failed.authentication.delay.ms=0",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:admin;User:ANONYMOUS",
	)})
	c.ClientOptions = []kgo.Opt{as("admin")}
	c.Start()
	return c
}

func (s *subject) ask(t *testing.T, user string, p probe) outcome {
	return outcomeOf(logIn(t, s.Cluster, user).Do(s.request(p)))
}

func (s *subject) answersAStranger(t *testing.T, p probe) bool {
	conn := harness.Dial(t, s.Nodes[0].Address)
	defer conn.Close()
	conn.Send(s.request(p))
	_, err := conn.ReadFrame()
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	return err == nil
}

func TestEveryAPINeedsTheSameRightsAsOnKafka(t *testing.T) {
	t.Parallel()
	settings := []string{"auto.create.topics.enable=false", "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"}
	c := startWithoutTLS(t, settings...)
	probes, holders := probesOf(t, c), map[string]bool{}
	for _, p := range probes {
		for _, user := range p.holders() {
			holders[user] = true
		}
	}
	users := slices.Sorted(maps.Keys(holders))
	addUsers(t, c, users...)
	firn, kafka := prepare(t, c, users), prepare(t, startKafka(t, users, settings), users)

	for n, p := range probes {
		t.Run(fmt.Sprintf("%s v%d %s", p.key.Name(), p.version, p.rights), func(t *testing.T) {
			beforeLogin := p.key == kmsg.ApiVersions || p.key == kmsg.SASLHandshake
			if n == 0 || probes[n-1].key != p.key {
				assert.Equal(t, beforeLogin, kafka.answersAStranger(t, p), "Kafka answers a stranger")
			}
			assert.Equal(t, beforeLogin, firn.answersAStranger(t, p), "Firn answers a stranger")
			if p.key == kmsg.SASLHandshake {
				return // it would begin a new login
			}
			for i, user := range slices.Backward(p.holders()) {
				want, got := kafka.ask(t, user, p), firn.ask(t, user, p)
				assert.Equal(t, i > 0, want.denied(), "Kafka denies %s: %+v", user, want)
				assert.Equal(t, want, got, user)
			}
		})
	}
	t.Logf("%d requests, sent by %d users and a stranger", len(probes), len(users))
	require.Contains(t, c.Nodes[0].Log(), "msg=denied")
}
