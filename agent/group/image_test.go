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
