package group

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/metadata/controller"
)

func TestGroupsOwnTimingStaysWithinTheClustersBounds(t *testing.T) {
	image, err := metadata.Empty().Apply(metadata.Founded("cluster", 1), 1)
	require.NoError(t, err)
	set := func(key, value string) error {
		resource := controller.ConfigResource{Group: new(testGroup), Changes: []controller.ConfigChange{{Key: key, Value: &value}}}
		records, result := controller.Decide(image, controller.AlterConfigs{Resources: []controller.ConfigResource{resource}}, time.Now())
		image, err = image.Apply(records, image.Revision+1)
		require.NoError(t, err)
		return result.FirstErr()
	}
	require.ErrorIs(t, set("consumer.session.timeout.ms", "60001"), kerr.InvalidConfig)
	require.ErrorIs(t, set("consumer.session.timeout.ms", "soon"), kerr.InvalidConfig)
	require.ErrorIs(t, set("retention.ms", "1"), kerr.InvalidConfig)
	require.NoError(t, set("consumer.session.timeout.ms", " 50000 "))

	restored, err := metadata.Empty().Apply(slices.Collect(image.Records()), 1)
	require.NoError(t, err)
	view, _ := viewOf(restored, nil)
	require.Equal(t, Timing{50 * time.Second, 5 * time.Second, time.Second}, view.Timing(testGroup))
	require.Equal(t, 45*time.Second, view.Timing("other").SessionTimeout)
}

func TestEachGroupSettingReachesTheCoordinator(t *testing.T) {
	cluster := &metadata.Cluster{ID: "cluster", Dynamic: map[string]string{
		"group.min.session.timeout.ms": "1", "group.max.session.timeout.ms": "2", "group.initial.rebalance.delay.ms": "3",
		"group.max.size": "4", "group.consumer.max.size": "5", "group.consumer.assignors": "range", "group.consumer.migration.policy": "downgrade",
		"offsets.retention.minutes": "6", "offsets.retention.check.interval.ms": "7", "offsets.commit.timeout.ms": "8", "offset.metadata.max.bytes": "9",
		"firn.max.groups": "10",
	}}
	image, err := metadata.Empty().Apply([]metadata.Record{cluster.Record()}, 1)
	require.NoError(t, err)
	const ms = time.Millisecond
	require.Equal(t, Config{
		MinSessionTimeout: ms, MaxSessionTimeout: 2 * ms, InitialRebalanceDelay: 3 * ms, MaxClassicMembers: 4, MaxConsumerMembers: 5,
		Assignors: []string{"range"}, AllowDowngrade: true,
		OffsetRetention: 6 * time.Minute, OffsetRetentionCheckInterval: 7 * ms, CommitTimeout: 8 * ms, MaxOffsetMetadataBytes: 9, MaxGroups: 10,
	}, configOf(image))
}
