package api_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
)

func TestW3AFutureApiVersionsIsAnsweredInVersionZero(t *testing.T) {
	for _, protocol := range []auth.Protocol{auth.Plaintext, auth.SASLPlaintext} {
		l := startFront(t, protocol).connect()
		frame := l.Exchange([]byte{0, 18, 0, 99, 0, 0, 0, 7, 0xff, 0xff, 0xde, 0xad})
		require.Equal(t, []byte{0, 0, 0, 7, 0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 5}, frame)

		resp := askOn[*kmsg.ApiVersionsResponse](l, &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "test", ClientSoftwareVersion: "1"})
		require.Zero(t, resp.ErrorCode)
		require.Equal(t, kmsg.ApiVersionsResponseApiKey{ApiKey: 0, MinVersion: 0, MaxVersion: 13}, resp.ApiKeys[0])
		require.Contains(t, resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: "transaction.version", MinVersionLevel: 2, MaxVersionLevel: 2})
	}
}

func TestAClientThatExpectsAnotherClusterIsSentBack(t *testing.T) {
	l := startFront(t, auth.Plaintext).connect()
	req := &kmsg.ApiVersionsRequest{Version: 5, ClientSoftwareName: "test", ClientSoftwareVersion: "1", ClusterID: new("cluster"), NodeID: 1}
	require.Zero(t, askOn[*kmsg.ApiVersionsResponse](l, req).ErrorCode)
	req.ClusterID = new("other")
	require.Equal(t, kerr.RebootstrapRequired.Code, askOn[*kmsg.ApiVersionsResponse](l, req).ErrorCode)
}

func TestUnknownAndMalformedRequestsCloseTheConnection(t *testing.T) {
	f := startFront(t, auth.Plaintext)
	require.Nil(t, f.connect().Try(&kmsg.ShareFetchRequest{Version: 1}))
	require.Nil(t, f.connect().Try(&kmsg.CreateTopicsRequest{Version: 1}))
	require.Nil(t, f.connect().Exchange([]byte{0, 3, 0, 1, 0, 0, 0, 1, 0xff, 0xff, 0x7f, 0xff, 0xff, 0xff}))
}

func TestMetadataCreatesTopicsOnlyWhenAsked(t *testing.T) {
	l := startFront(t, auth.Plaintext, "num.partitions=3").connect()
	for version := range int16(14) {
		name := fmt.Sprint("topic-", version)
		if version >= 4 {
			require.Equal(t, kerr.UnknownTopicOrPartition.Code, askOn[*kmsg.MetadataResponse](l, metadataFor(version, false, name)).Topics[0].ErrorCode)
		}
		resp := askOn[*kmsg.MetadataResponse](l, metadataFor(version, true, name, name, "no spaces"))
		require.Len(t, resp.Brokers, 1)
		require.Len(t, resp.Topics, 2)
		require.Len(t, resp.Topics[0].Partitions, 3)
		require.EqualValues(t, 1, resp.Topics[0].Partitions[2].Leader)
		require.Equal(t, kerr.InvalidTopicException.Code, resp.Topics[1].ErrorCode)
		require.Len(t, askOn[*kmsg.MetadataResponse](l, metadataFor(version, false)).Topics, int(version)+1)
	}
	require.Empty(t, askOn[*kmsg.MetadataResponse](l, &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}}).Topics)

	id := askOn[*kmsg.MetadataResponse](l, metadataFor(12, false, "topic-0")).Topics[0].TopicID
	resp := askOn[*kmsg.MetadataResponse](l, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: id}, {TopicID: [16]byte{1}}}})
	require.Equal(t, "topic-0", *resp.Topics[0].Topic)
	require.Equal(t, kerr.UnknownTopicID.Code, resp.Topics[1].ErrorCode)
}

func TestATopicIsMadeGrownAndDeleted(t *testing.T) {
	f, ctx := startFront(t, auth.Plaintext), t.Context()
	admin := f.admin()
	_, err := admin.ValidateCreateTopics(ctx, 2, -1, nil, "orders")
	require.NoError(t, err)
	require.Nil(t, f.Image().Topic("orders"))
	made, err := admin.CreateTopic(ctx, 2, -1, map[string]*string{"retention.ms": new("1000")}, "orders")
	require.NoError(t, err)
	require.Equal(t, "1000", *made.Configs["retention.ms"].Value)
	require.Equal(t, "1", *made.Configs["min.insync.replicas"].Value)
	_, err = admin.CreateTopic(ctx, 2, -1, nil, "orders")
	require.ErrorIs(t, err, kerr.TopicAlreadyExists)
	_, err = admin.CreateTopic(ctx, 2, -1, map[string]*string{"retention.ms": new("soon")}, "other")
	require.ErrorIs(t, err, kerr.InvalidConfig)

	grown, err := admin.UpdatePartitions(ctx, 5, "orders")
	require.NoError(t, err)
	require.NoError(t, grown.Error())
	require.Len(t, f.Image().Topic("orders").Partitions, 5)

	deleted := askOn[*kmsg.DeleteTopicsResponse](f.connect(), &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{
		{Topic: new("missing")}, {TopicID: made.ID}, {},
	}}).Topics
	require.Equal(t, []int16{kerr.UnknownTopicOrPartition.Code, 0, kerr.InvalidRequest.Code}, []int16{deleted[0].ErrorCode, deleted[1].ErrorCode, deleted[2].ErrorCode})
	require.Equal(t, "orders", *deleted[1].Topic)
	require.Nil(t, f.Image().Topic("orders"))
}

func TestConfigsAreAlteredAtEveryLevel(t *testing.T) {
	f, ctx := startFront(t, auth.Plaintext, "log.retention.hours=1"), t.Context()
	f.addTopic("orders", 1)
	admin := f.admin()
	set := func(key, value string) []kadm.AlterConfig { return []kadm.AlterConfig{{Name: key, Value: &value}} }
	outcome := func(resp kadm.AlterConfigsResponses, err error) error {
		require.NoError(t, err)
		return resp[0].Err
	}
	described := func(key string) func(kadm.ResourceConfigs, error) string {
		return func(resp kadm.ResourceConfigs, err error) string {
			require.NoError(t, err)
			for _, c := range resp[0].Configs {
				if c.Key == key {
					return c.MaybeValue() + " " + c.Source.String()
				}
			}
			return "absent"
		}
	}
	retention := func() string { return described("retention.ms")(admin.DescribeTopicConfigs(ctx, "orders")) }

	require.Equal(t, "3600000 STATIC_BROKER_CONFIG", retention())
	require.NoError(t, outcome(admin.AlterBrokerConfigs(ctx, set("log.retention.ms", "7"))))
	require.Equal(t, "7 DYNAMIC_DEFAULT_BROKER_CONFIG", retention())
	require.NoError(t, outcome(admin.AlterTopicConfigs(ctx, set("retention.ms", "7"), "orders")))
	require.Equal(t, "7 DYNAMIC_TOPIC_CONFIG", retention())
	require.NoError(t, outcome(admin.AlterTopicConfigsState(ctx, set("segment.ms", "9"), "orders")))
	require.Equal(t, "7 DYNAMIC_DEFAULT_BROKER_CONFIG", retention())

	require.ErrorIs(t, outcome(admin.AlterBrokerConfigs(ctx, set("log.retention.ms", "soon"))), kerr.InvalidRequest)
	require.ErrorIs(t, outcome(admin.AlterTopicConfigs(ctx, set("retention.ms", "soon"), "missing")), kerr.InvalidConfig)
	require.ErrorIs(t, outcome(admin.AlterTopicConfigs(ctx, set("retention.ms", "7"), "missing")), kerr.UnknownTopicOrPartition)

	const throttle = "leader.replication.throttled.rate"
	require.ErrorIs(t, outcome(admin.AlterBrokerConfigs(ctx, set("log.retention.ms", "8"), 1)), kerr.InvalidRequest)
	require.NoError(t, outcome(admin.AlterBrokerConfigs(ctx, set(throttle, "100"), 1)))
	require.Equal(t, "100 DYNAMIC_BROKER_CONFIG", described(throttle)(admin.DescribeBrokerConfigs(ctx, 1)))
	require.Equal(t, "absent", described(throttle)(admin.DescribeBrokerConfigs(ctx)))
	require.NoError(t, outcome(admin.AlterBrokerConfigsState(ctx, set("log.retention.ms", "7"))))
	require.Equal(t, "100 DYNAMIC_BROKER_CONFIG", described(throttle)(admin.DescribeBrokerConfigs(ctx, 1)), "replacing the defaults leaves an agent's own")
	require.NoError(t, outcome(admin.AlterBrokerConfigsState(ctx, nil, 1)))
	require.Equal(t, map[string]string{"log.retention.ms": "7"}, f.Image().Cluster.Dynamic)
}

func TestO2OnlyTheKeysThatWereSetBelongToTheTopic(t *testing.T) {
	admin, ctx := startFront(t, auth.Plaintext).admin(), t.Context()
	_, err := admin.CreateTopic(ctx, 1, -1, nil, "plain")
	require.NoError(t, err)
	_, err = admin.CreateTopic(ctx, 1, -1, map[string]*string{"retention.ms": new("604800000")}, "explicit")
	require.NoError(t, err)
	for _, defaults := range [][]kadm.AlterConfig{nil, {{Name: "log.retention.ms", Value: new("5")}}} {
		_, err = admin.AlterBrokerConfigs(ctx, defaults)
		require.NoError(t, err)
		described, err := admin.DescribeTopicConfigs(ctx, "plain", "explicit")
		require.NoError(t, err)
		var own []string
		for _, topic := range described {
			for _, c := range topic.Configs {
				if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
					own = append(own, topic.Name+" "+c.Key+"="+c.MaybeValue())
				}
			}
		}
		require.Equal(t, []string{"explicit retention.ms=604800000"}, own)
	}
}

func TestSettingsLimitConnectionsAndDeletions(t *testing.T) {
	_, err := startFront(t, auth.Plaintext, "connections.max.idle.ms=1").connect().ReadFrame()
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)

	f := startFront(t, auth.Plaintext, "max.connections.per.ip=1", "delete.topic.enable=false")
	f.addTopic("orders", 1)
	deleted := askOn[*kmsg.DeleteTopicsResponse](f.connect(), &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"orders"}})
	require.Equal(t, kerr.TopicDeletionDisabled.Code, deleted.Topics[0].ErrorCode)
	require.Nil(t, f.connect().Try(&kmsg.ApiVersionsRequest{}))
}

func TestPagesOfPartitionsCoverEachOnce(t *testing.T) {
	f := startFront(t, auth.Plaintext)
	f.addTopic("a", 3)
	f.addTopic("b", 4)
	l := f.connect()
	for limit := int32(1); limit <= 8; limit++ {
		var seen string
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
		for range 7 {
			resp := askOn[*kmsg.DescribeTopicPartitionsResponse](l, req)
			for _, topic := range resp.Topics {
				for _, p := range topic.Partitions {
					seen += fmt.Sprint(*topic.Topic, p.Partition)
				}
			}
			if req.Cursor = (*kmsg.DescribeTopicPartitionsRequestCursor)(resp.NextCursor); req.Cursor == nil {
				break
			}
		}
		require.Equal(t, "a0a1a2b0b1b2b3", seen, "limit %d", limit)
	}
}

func TestTheClusterAndItsQuorumAreDescribed(t *testing.T) {
	l := startFront(t, auth.Plaintext).connect()
	cluster := askOn[*kmsg.DescribeClusterResponse](l, &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true})
	require.Equal(t, "cluster", cluster.ClusterID)
	require.EqualValues(t, 1, cluster.ControllerID)
	require.EqualValues(t, 8096, cluster.ClusterAuthorizedOperations)

	quorum := askOn[*kmsg.DescribeQuorumResponse](l, &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}).Topics[0].Partitions[0]
	require.EqualValues(t, 1, quorum.LeaderID)
	require.Len(t, quorum.CurrentVoters, 1)
}
