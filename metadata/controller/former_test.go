package controller_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/metadata"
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

func (w *world) joinAt(port int32) int32 {
	registration := w.newAgent("")
	registration.Listeners = []metadata.Listener{{Name: "PLAINTEXT", Host: "localhost", Port: port}}
	return w.must(registration).Member.ID
}

func TestAnIDNeverPassesToAnotherAddress(t *testing.T) {
	w := newWorld(t, 0)
	require.Equal(t, []int32{1, 2, 3}, []int32{w.joinAt(9001), w.joinAt(9002), w.joinAt(9003)})
	w.apply(w.img.Resumed())
	require.Equal(t, []int32{4, 3, 1}, []int32{w.joinAt(9004), w.joinAt(9003), w.joinAt(9001)})
	w.apply(w.img.Recovered(2))
	require.Equal(t, []int32{2, 5}, []int32{w.joinAt(9002), w.joinAt(9005)})

	w.voters = []string{w.img.Agent(2).StoreID}
	w.drain(5)
	w.settle()
	w.now = w.now.Add(replaceAfter)
	w.settle()
	require.Nil(t, w.img.Agent(5))
	require.Equal(t, []int32{6, 5}, []int32{w.joinAt(9006), w.joinAt(9005)})
}

func TestTheIDsOfLongDepartedAgentsAreUsedAgain(t *testing.T) {
	w := newWorld(t, 0)
	for port := range int32(257) {
		require.Equal(t, port+1, w.joinAt(port))
		w.apply(w.img.Resumed())
	}
	require.EqualValues(t, 1, w.joinAt(9000))
}
