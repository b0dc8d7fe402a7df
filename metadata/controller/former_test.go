package controller_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/metadata/controller"
)

func TestTopicMadeAgainNeverGoesBackInLeaderEpoch(t *testing.T) {
	w := newWorld(t, 3)
	for range 2 {
		w.create("t", 3, 3)
		first, leader := w.p().LeaderEpoch, w.img.Topic("t").Partitions[2].Leader
		w.fence(leader)
		w.unfence(leader)
		w.must(controller.DeleteTopics{Topics: []controller.TopicRef{{Name: "t"}}})

		w.create("t", 3, 3)
		for _, p := range w.img.Topic("t").Partitions {
			require.Equal(t, first+1, p.LeaderEpoch)
		}
		w.must(controller.DeleteTopics{Topics: []controller.TopicRef{{Name: "t"}}})
	}
	w.create("other", 1, 3)
	require.Zero(t, w.img.Topic("other").Partitions[0].LeaderEpoch)
}

func TestOnlyTheLatestDeletedTopicsAreRemembered(t *testing.T) {
	w := newWorld(t, 1)
	var remove controller.DeleteTopics
	for i := range 101 {
		w.create(fmt.Sprint("t", i), 1, 1)
		remove.Topics = append(remove.Topics, controller.TopicRef{Name: fmt.Sprint("t", i)})
	}
	w.fence(1)
	w.unfence(1)
	w.must(remove)
	require.Len(t, w.img.Cluster.Former, 100)
	require.Equal(t, "t1", w.img.Cluster.Former[0].Name)
}
