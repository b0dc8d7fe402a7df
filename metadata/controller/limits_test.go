package controller_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
)

func TestP8AForgottenSettingNeverShortensRetentionOrLowersCopies(t *testing.T) {
	w := newWorld(t, 0)
	startWith := func(static map[string]string) map[string]string {
		registration := w.newAgent("")
		registration.Static = static
		w.must(registration)
		return w.img.Cluster.Static
	}
	startWith(map[string]string{"log.retention.ms": "-1", "default.replication.factor": "4", "super.users": "User:ops", "offsets.retention.minutes": "5"})
	require.Equal(t, map[string]string{"log.retention.ms": "-1", "default.replication.factor": "4"}, startWith(nil))

	lower := map[string]string{"log.retention.hours": "1", "default.replication.factor": "1"}
	require.Equal(t, lower, startWith(lower))
	require.Empty(t, startWith(nil))
}

func TestMetadataNeverOutgrowsASnapshot(t *testing.T) {
	w := newWorld(t, 1)
	w.must(controller.CreateTopics{Topics: []controller.NewTopic{w.newTopic("old", 2, 1)}})
	long := strings.Repeat("x", 4000)
	acls := func(count int) (event controller.CreateACLs) {
		for range count {
			event.ACLs = append(event.ACLs, metadata.ACL{
				ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: w.unique(long), PatternType: kmsg.ACLResourcePatternTypeLiteral,
				Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
			})
		}
		return event
	}
	// A long key fills the Image at a fraction of the cost of real records.
	filler := (&metadata.GroupConfig{Configs: map[string]string{"k": "v"}}).Record()
	filler.Key += strings.Repeat("0", metadata.MaxSizeBytes-100_000)
	w.apply([]metadata.Record{filler})
	w.must(acls(20))
	before := w.img
	require.ErrorIs(t, w.refusal(acls(20)), kerr.PolicyViolation)
	require.ErrorIs(t, w.refusal(controller.CreateTopics{Topics: []controller.NewTopic{w.newTopic("wide", 1000, 1)}}), kerr.PolicyViolation)
	require.Same(t, before, w.img)

	w.join("")
	w.must(controller.DeleteTopics{Topics: []controller.TopicRef{{Name: "old"}}})
	w.must(controller.DeleteACLs{Filters: []controller.ACLFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, PatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
	}}})
	w.must(acls(20))
}

func TestADenialOfAnAddressRangeIsRefusedRatherThanIgnored(t *testing.T) {
	require.ErrorIs(t, newWorld(t, 1).refusal(controller.CreateACLs{ACLs: []metadata.ACL{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "orders", PatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:*", Host: "10.0.0.0/8", Operation: kmsg.ACLOperationAll, Permission: kmsg.ACLPermissionTypeDeny,
	}}}), kerr.InvalidRequest)
}
