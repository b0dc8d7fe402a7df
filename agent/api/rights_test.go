package api_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent"
	"firn/agent/agenttest"
	"firn/agent/auth"
	"firn/metadata"
	"firn/metadata/controller"
)

// neededRights holds what Kafka asks for each request, as TYPE:OPERATION. Listings are filtered instead, and need none.
var neededRights = map[kmsg.Key]string{
	kmsg.ApiVersions: "", kmsg.SASLHandshake: "", kmsg.SASLAuthenticate: "", kmsg.DescribeCluster: "", kmsg.ListGroups: "", kmsg.ListTransactions: "",

	kmsg.Produce: "topic:write", kmsg.Fetch: "topic:read", kmsg.ListOffsets: "topic:describe", kmsg.Metadata: "topic:describe",
	kmsg.OffsetForLeaderEpoch: "topic:describe", kmsg.DeleteRecords: "topic:delete", kmsg.DescribeProducers: "topic:read",
	kmsg.CreateTopics: "topic:create topic:describeconfigs", kmsg.DeleteTopics: "topic:delete", kmsg.CreatePartitions: "topic:alter",
	kmsg.DescribeTopicPartitions: "topic:describe", kmsg.DescribeConfigs: "topic:describeconfigs",
	kmsg.AlterConfigs: "topic:alterconfigs", kmsg.IncrementalAlterConfigs: "topic:alterconfigs",

	kmsg.FindCoordinator: "group:describe", kmsg.JoinGroup: "group:read", kmsg.SyncGroup: "group:read", kmsg.Heartbeat: "group:read",
	kmsg.LeaveGroup: "group:read", kmsg.DescribeGroups: "group:describe", kmsg.DeleteGroups: "group:delete",
	kmsg.OffsetCommit: "group:read topic:read", kmsg.OffsetFetch: "group:describe", kmsg.OffsetDelete: "group:delete",
	kmsg.ConsumerGroupHeartbeat: "group:read topic:describe", kmsg.ConsumerGroupDescribe: "group:describe",

	kmsg.InitProducerID: "transactionalid:write", kmsg.EndTxn: "transactionalid:write", kmsg.DescribeTransactions: "transactionalid:describe",
	kmsg.AddPartitionsToTxn: "transactionalid:write topic:write", kmsg.AddOffsetsToTxn: "transactionalid:write group:read",
	kmsg.TxnOffsetCommit: "transactionalid:write group:read topic:read", kmsg.WriteTxnMarkers: "cluster:alter",

	kmsg.DescribeLogDirs: "cluster:describe", kmsg.DescribeQuorum: "cluster:describe", kmsg.ListConfigResources: "cluster:describeconfigs",
	kmsg.ElectLeaders: "cluster:alter", kmsg.AlterPartitionAssignments: "cluster:alter", kmsg.ListPartitionReassignments: "cluster:describe",
	kmsg.UpdateFeatures: "cluster:alter", kmsg.DescribeACLs: "cluster:describe", kmsg.CreateACLs: "cluster:alter", kmsg.DeleteACLs: "cluster:alter",
	kmsg.DescribeUserSCRAMCredentials: "cluster:describe", kmsg.AlterUserSCRAMCredentials: "cluster:alter",
	kmsg.DescribeClientQuotas: "cluster:describeconfigs", kmsg.AlterClientQuotas: "cluster:alterconfigs",
}

// lastByName holds the versions above which a request names topics by id, or is for brokers only.
var lastByName = map[kmsg.Key]int16{
	kmsg.Produce: 12, kmsg.Fetch: 12, kmsg.OffsetCommit: 9, kmsg.OffsetFetch: 9, kmsg.TxnOffsetCommit: 4, kmsg.AddPartitionsToTxn: 3,
}

// fillWithName gives every list one item, and every string the name.
func fillWithName(v reflect.Value, name string) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(name)
	case kind == reflect.Pointer && v.Type().Elem().Kind() == reflect.String:
		v.Set(reflect.ValueOf(&name))
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillWithName(v.Index(0), name)
	case v.Type() == reflect.TypeFor[kmsg.ConfigResourceType]():
		v.SetInt(int64(kmsg.ConfigResourceTypeTopic))
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fillWithName(value, name)
			}
		}
	}
}

func requestAbout(versions kmsg.ApiVersionsResponseApiKey, name string) kmsg.Request {
	req := kmsg.RequestForKey(versions.ApiKey)
	fillWithName(reflect.ValueOf(req).Elem(), name)
	req.SetVersion(versions.MaxVersion)
	if version, ok := lastByName[kmsg.Key(versions.ApiKey)]; ok {
		req.SetVersion(version)
	}
	switch r := req.(type) {
	case *kmsg.ProduceRequest:
		r.Acks, r.TransactionID = 1, nil
	case *kmsg.CreateTopicsRequest:
		r.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 1}}
		r.ValidateOnly = true
	}
	return req
}

func holdsDenial(v reflect.Value) bool {
	denials := []int16{kerr.TopicAuthorizationFailed.Code, kerr.GroupAuthorizationFailed.Code, kerr.ClusterAuthorizationFailed.Code, kerr.TransactionalIDAuthorizationFailed.Code}
	if v.Kind() == reflect.Slice {
		for _, item := range v.Seq2() {
			if holdsDenial(item) {
				return true
			}
		}
	} else if v.Kind() == reflect.Struct {
		for field, value := range v.Fields() {
			if strings.HasSuffix(field.Name, "ErrorCode") && slices.Contains(denials, int16(value.Int())) || holdsDenial(value) {
				return true
			}
		}
	}
	return false
}

func TestEveryAPINeedsExactlyItsRights(t *testing.T) {
	fleet := agenttest.Start(t, agenttest.Options{
		Settings: []string{"auto.create.topics.enable=false", "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"},
		Configure: func(_ int, c *agent.Config) {
			c.Secrets, c.AdminPassword = []string{"7c1f0e5ab94d2386fd07b6e41a9c58d3e2b8740f6a1d95c3"}, frontPassword
			c.Listen, c.Advertise = []string{"SASL_PLAINTEXT=127.0.0.1:0"}, nil
		},
	})
	decide := func(event controller.Event) {
		result, err := fleet.Agents[0].Member().Submit(t.Context(), event)
		require.NoError(t, err)
		require.NoError(t, result.FirstErr())
	}
	f := &front{t: t, address: fleet.Addresses()[0]}
	decide(newUserEvent(t, "app"))
	user := f.connect()
	require.Zero(t, user.login("app").ErrorCode)

	for _, versions := range askOn[*kmsg.ApiVersionsResponse](user, &kmsg.ApiVersionsRequest{}).ApiKeys {
		key := kmsg.Key(versions.ApiKey)
		rights, listed := neededRights[key]
		require.True(t, listed, "add %s to neededRights", key.Name())
		req := requestAbout(versions, "name")
		if key == kmsg.ApiVersions || key == kmsg.SASLHandshake {
			continue
		}
		require.Nil(t, f.connect().try(req), "%s answered a stranger", key.Name())

		needed := strings.Fields(rights)
		for withheld := range len(needed) + 1 {
			var acls []metadata.ACL
			for i, right := range needed {
				kind, op, _ := strings.Cut(right, ":")
				acl := metadata.ACL{ResourceName: "name", PatternType: kmsg.ACLResourcePatternTypeLiteral, Principal: "User:app", Host: "*", Permission: kmsg.ACLPermissionTypeAllow}
				require.NoError(t, acl.ResourceType.UnmarshalText([]byte(kind)))
				require.NoError(t, acl.Operation.UnmarshalText([]byte(op)))
				if kind == "cluster" {
					acl.ResourceName = auth.ClusterName
				}
				if i != withheld {
					acls = append(acls, acl)
				}
			}
			decide(controller.DeleteACLs{Filters: []controller.ACLFilter{{
				ResourceType: kmsg.ACLResourceTypeAny, PatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
			}}})
			decide(controller.CreateACLs{ACLs: acls})
			resp := askOn[kmsg.Response](user, req)
			if denied := holdsDenial(reflect.ValueOf(resp).Elem()); denied != (withheld < len(needed)) {
				t.Errorf("%s under %+v: %+v", key.Name(), acls, resp)
			}
		}
	}
}
