package controller_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
)

func TestInvalidTopicsGetKafkasErrorsAndChangeNothing(t *testing.T) {
	w := newWorld(t, 2)
	w.create("a.b", 1, 1)
	byHand := func(assignments ...controller.Assignment) controller.NewTopic {
		return controller.NewTopic{Name: "t", Partitions: -1, ReplicationFactor: -1, Assignments: assignments}
	}
	badConfig := w.newTopic("t", 1, 1)
	badConfig.Configs = map[string]string{"retention.ms": "soon"}
	for name, c := range map[string]struct {
		topic controller.NewTopic
		want  *kerr.Error
	}{
		"exists":          {w.newTopic("a.b", 1, 1), kerr.TopicAlreadyExists},
		"collides":        {w.newTopic("a_b", 1, 1), kerr.InvalidTopicException},
		"path":            {w.newTopic("../x", 1, 1), kerr.InvalidTopicException},
		"newline":         {w.newTopic("x\n", 1, 1), kerr.InvalidTopicException},
		"long name":       {w.newTopic(strings.Repeat("x", 250), 1, 1), kerr.InvalidTopicException},
		"no partitions":   {w.newTopic("t", 0, 1), kerr.InvalidPartitions},
		"huge":            {w.newTopic("t", math.MaxInt32, 1), kerr.PolicyViolation},
		"no copies":       {w.newTopic("t", 1, 0), kerr.InvalidReplicationFactor},
		"too many copies": {w.newTopic("t", 1, 3), kerr.InvalidReplicationFactor},
		"bad config":      {badConfig, kerr.InvalidConfig},
		"gap":             {byHand(controller.Assignment{Index: 1, Replicas: []int32{1}}), kerr.InvalidReplicaAssignment},
		"unknown broker":  {byHand(controller.Assignment{Replicas: []int32{7}}), kerr.InvalidReplicaAssignment},
		"no replicas":     {byHand(controller.Assignment{}), kerr.InvalidReplicaAssignment},
	} {
		before := w.img
		require.ErrorIs(t, w.refusal(controller.CreateTopics{Topics: []controller.NewTopic{c.topic}}), c.want, name)
		require.Same(t, before, w.img, name)
	}
}

func TestValidateOnlyChangesNothing(t *testing.T) {
	w := replicated(t)
	before := w.img
	result := w.must(controller.CreateTopics{Topics: []controller.NewTopic{w.newTopic("u", -1, -1)}, ValidateOnly: true})
	require.EqualValues(t, 3, result.Topics[0].ReplicationFactor)
	w.must(controller.CreatePartitions{Topics: []controller.NewPartitions{{Name: "t", Count: 2}}, ValidateOnly: true})
	configs := setConfig("t", "retention.ms", "1")
	configs.ValidateOnly = true
	w.must(configs)
	require.Same(t, before, w.img)
}

func TestTopicLifecycle(t *testing.T) {
	w := newWorld(t, 3)
	create := controller.CreateTopics{Topics: []controller.NewTopic{w.newTopic("t", 2, -1)}}
	w.must(create)
	w.must(create)
	grow := controller.CreatePartitions{Topics: []controller.NewPartitions{{Name: "t", Count: 3}}}
	w.must(grow)
	require.ErrorIs(t, w.refusal(grow), kerr.InvalidPartitions)
	leaders, _ := w.spread("t")
	requireEven(t, leaders, 3, 0)

	remove := controller.DeleteTopics{Topics: []controller.TopicRef{{Name: "t"}}}
	id := w.must(remove).Topics[0].ID
	require.ErrorIs(t, w.refusal(remove), kerr.UnknownTopicOrPartition)
	require.Zero(t, w.img.PartitionCount())
	require.Equal(t, id, slices.Collect(w.img.DeletedTopics())[0].ID)
	w.must(controller.TopicSwept{TopicID: id})
	require.Empty(t, slices.Collect(w.img.DeletedTopics()))
}

func TestInternalTopicsCannotLoseTheirState(t *testing.T) {
	w := newWorld(t, 1)
	name := metadata.OffsetsTopic
	w.must(controller.EnsureInternalTopic{Name: name, ID: controller.NewTopicID()})
	w.must(controller.EnsureInternalTopic{Name: name, ID: controller.NewTopicID()})
	require.Len(t, w.img.Topic(name).Partitions, 50)
	require.True(t, w.img.Topic(name).Settings.Compact)
	require.Error(t, w.refusal(setConfig(name, "cleanup.policy", "compact,delete")))
	require.Error(t, w.refusal(controller.DeleteTopics{Topics: []controller.TopicRef{{Name: name}}}))
	require.Error(t, w.refusal(controller.CreatePartitions{Topics: []controller.NewPartitions{{Name: name, Count: 51}}}))
}

func TestClusterDefaultReachesTopicsThatDoNotOverrideIt(t *testing.T) {
	w := replicated(t)
	w.create("own", 1, 1)
	w.must(setConfig("own", "retention.ms", "5"))
	w.must(setConfig("", "log.retention.ms", "9"))
	require.EqualValues(t, 9, w.img.Topic("t").Settings.RetentionMs)
	require.EqualValues(t, 5, w.img.Topic("own").Settings.RetentionMs)
	w.must(controller.AlterConfigs{Resources: []controller.ConfigResource{{Topic: "own"}}, Replace: true})
	require.EqualValues(t, 9, w.img.Topic("own").Settings.RetentionMs)
}

func TestLogStartOnlyRises(t *testing.T) {
	w := replicated(t)
	raise := func(offset int64) controller.DeleteRecords {
		return controller.DeleteRecords{Partitions: []controller.LogStart{{TopicID: w.img.Topic("t").ID, Offset: offset}}}
	}
	w.must(raise(9))
	w.must(raise(4))
	w.fence(1)
	require.ErrorIs(t, w.refusal(raise(20)), kerr.NotLeaderForPartition)
	require.EqualValues(t, 9, w.p().LogStart)
}

func TestACLFilterMatchesAsKafkaDoes(t *testing.T) {
	w := newWorld(t, 1)
	rule := func(pattern kmsg.ACLResourcePatternType, name string) metadata.ACL {
		return metadata.ACL{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, PatternType: pattern,
			Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
		}
	}
	literal, prefixed := kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	matching := []metadata.ACL{rule(literal, "orders"), rule(literal, "*"), rule(prefixed, "ord")}
	w.must(controller.CreateACLs{ACLs: append([]metadata.ACL{rule(literal, "ord")}, matching...)})
	require.ErrorIs(t, w.refusal(controller.CreateACLs{ACLs: []metadata.ACL{rule(literal, "")}}), kerr.InvalidRequest)
	require.ErrorIs(t, w.refusal(controller.DeleteACLs{Filters: []controller.ACLFilter{{}}}), kerr.InvalidRequest)
	result := w.must(controller.DeleteACLs{Filters: []controller.ACLFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourceName: new("orders"), PatternType: kmsg.ACLResourcePatternTypeMatch,
		Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
	}}})
	require.ElementsMatch(t, matching, result.ACLs[0])
	require.Len(t, slices.Collect(w.img.ACLs()), 1)
}

func TestUsersAndQuotas(t *testing.T) {
	w := newWorld(t, 1)
	alter := func(credential *metadata.Credential) controller.AlterUsers {
		return controller.AlterUsers{Changes: []controller.UserChange{{Name: "a b.c", Mechanism: metadata.ScramSHA256, Credential: credential}}}
	}
	require.ErrorIs(t, w.refusal(alter(&metadata.Credential{Iterations: 1})), kerr.UnacceptableCredential)
	w.must(alter(&metadata.Credential{Iterations: 4096}))
	require.NotNil(t, w.img.User("a b.c"))
	w.must(alter(nil))
	require.Nil(t, w.img.User("a b.c"))
	require.ErrorIs(t, w.refusal(alter(nil)), kerr.ResourceNotFound)

	entity := metadata.QuotaEntity{User: metadata.QuotaName{Set: true, Default: true}}
	limit := func(key string, value float64) controller.AlterQuotas {
		return controller.AlterQuotas{Changes: []controller.QuotaChange{{Entity: entity, Set: map[string]float64{key: value}}}}
	}
	require.ErrorIs(t, w.refusal(limit("producer_byte_rate", math.NaN())), kerr.InvalidRequest)
	require.ErrorIs(t, w.refusal(limit("colour", 1)), kerr.InvalidRequest)
	w.must(limit("producer_byte_rate", 1024))
	require.Len(t, w.img.Quota(entity).Values, 1)
	w.must(controller.AlterQuotas{Changes: []controller.QuotaChange{{Entity: entity, Remove: []string{"producer_byte_rate"}}}})
	require.Nil(t, w.img.Quota(entity))
}

func FuzzEnvelope(f *testing.F) {
	w := newWorld(f, 3)
	w.create("t", 2, 3)
	for _, event := range []controller.Event{
		reassign(1), reassign(), unclean(), setConfig("t", "retention.ms", "1"), w.newAgent(""), controller.Confirm{},
		controller.DeleteACLs{Filters: []controller.ACLFilter{{Operation: 99}}}, controller.CreateACLs{ACLs: []metadata.ACL{{Operation: 99}}},
		controller.AlterConfigs{Resources: []controller.ConfigResource{{Changes: []controller.ConfigChange{{Op: 99}}}}},
		w.proposal(w.img.Topic("t"), 0, []int32{1}, true), controller.CreateTopics{Topics: []controller.NewTopic{w.newTopic("u", 1, 1)}},
	} {
		envelope, err := controller.Wrap(event)
		require.NoError(f, err)
		opened, err := envelope.Open()
		require.NoError(f, err)
		require.Equal(f, event, opened)
		f.Add(envelope.Kind, []byte(envelope.Body))
	}
	f.Fuzz(func(t *testing.T, kind string, body []byte) {
		if event, err := (controller.Envelope{Kind: kind, Body: body}).Open(); err == nil {
			records, _ := controller.Decide(w.img, event, w.now)
			_, err = w.img.Apply(records, 0)
			require.NoError(t, err)
		}
	})
}
