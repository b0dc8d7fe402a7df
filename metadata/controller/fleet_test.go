package controller_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/metadata/controller"
)

func requireEven(t *testing.T, counts map[int32]int, agents, slack int) {
	t.Helper()
	values := slices.Collect(maps.Values(counts))
	require.Len(t, values, agents)
	require.LessOrEqual(t, slices.Max(values)-slices.Min(values), slack, "%v", counts)
}

func TestCopiesAndVotersGrowWithTheFleetAndNeverFall(t *testing.T) {
	w := newWorld(t, 1)
	w.create("t", 12, -1)
	for _, want := range []struct{ copies, minISR, voters int }{{2, 1, 1}, {3, 2, 3}, {3, 2, 3}} {
		w.join("")
		w.settle()
		require.Len(t, w.p().ISR, want.copies)
		require.Equal(t, want.minISR, w.img.Topic("t").MinISR)
		require.Len(t, w.voters, want.voters)
	}
	leaders, copies := w.spread("t")
	requireEven(t, leaders, 4, 2)
	requireEven(t, copies, 4, 0)
	for id := range int32(3) {
		w.drain(id + 1)
		w.settle()
		require.True(t, w.img.Agent(id+1).Released)
	}
	require.Equal(t, []string{w.img.Agent(4).StoreID}, w.voters)
	require.Equal(t, 2, w.img.Topic("t").MinISR)
	require.Equal(t, "firn cluster set default.replication.factor=1", controller.Waits(w.img)[0].Command)

	w.must(setConfig("", "default.replication.factor", "1"))
	w.settle()
	require.Empty(t, controller.Waits(w.img))
	require.Equal(t, []int32{4}, w.p().Replicas)
}

func TestPlacementSpreadsRacksLeadersAndFailover(t *testing.T) {
	w := newWorld(t, 0)
	for _, rack := range []string{"a", "a", "b", "b", "c", "c"} {
		w.join(rack)
	}
	w.create("t", 60, 3)
	for _, p := range w.img.Topic("t").Partitions {
		racks := map[string]bool{}
		for _, id := range p.Replicas {
			racks[w.img.Agent(id).Rack] = true
		}
		require.Len(t, racks, 3)
	}
	leaders, copies := w.spread("t")
	requireEven(t, leaders, 6, 0)
	requireEven(t, copies, 6, 0)
	w.fence(1)
	leaders, _ = w.spread("t")
	requireEven(t, leaders, 5, 6)
}

func TestCopyMovesToANewRack(t *testing.T) {
	w := newWorld(t, 0)
	for _, rack := range []string{"a", "a", "b"} {
		w.join(rack)
	}
	w.create("t", 6, 3)
	id := w.join("c")
	w.settle()
	_, copies := w.spread("t")
	require.Equal(t, 6, copies[id])
}

func TestScaleOutIsPacedAndLeavesHandPlacedPartitions(t *testing.T) {
	w := replicated(t)
	w.create("many", 100, 3)
	w.join("")
	w.now = w.now.Add(replaceAfter)
	w.tick()
	w.tick()
	moving := slices.DeleteFunc(slices.Clone(w.img.Topic("many").Partitions), func(p *metadata.Partition) bool { return !p.Moving() })
	require.Len(t, moving, 16)
	w.settle()
	require.Equal(t, []int32{1, 2, 3}, w.p().Replicas)
}

func TestAbsentAgentIsReplacedOnlyAfterTheWait(t *testing.T) {
	w := replicated(t)
	w.settle()
	w.join("")
	w.fence(2)
	due := w.now.Add(replaceAfter)
	w.settle()
	require.Equal(t, []int32{1, 2, 3}, w.p().Replicas)
	require.Contains(t, w.voters, w.img.Agent(2).StoreID)
	require.Equal(t, due, controller.NextTick(w.img, replaceAfter, w.now))
	w.now = due
	w.settle()
	require.Equal(t, []int32{1, 4, 3}, w.p().Replicas)
	require.NotContains(t, w.voters, w.img.Agent(2).StoreID)
}

func TestAWaitThatBeganUnderAClockThatWasAheadIsNoLonger(t *testing.T) {
	w := replicated(t)
	w.join("")
	w.now = w.now.Add(time.Hour)
	w.fence(2)
	w.now = w.now.Add(-time.Hour)
	w.settle()
	require.Contains(t, w.p().Replicas, int32(2))
	w.now = w.now.Add(replaceAfter)
	w.settle()
	require.NotContains(t, w.p().Replicas, int32(2))
}

func TestWipedVoterGetsItsVoteByANewStore(t *testing.T) {
	w := replicated(t)
	w.settle()
	w.restart(2, diskWiped)
	require.NotContains(t, w.p().ISR, int32(2))
	w.tick()
	require.Contains(t, w.voters, w.img.Agent(2).StoreID)
}

func TestReleasedVoterIsReplacedAsSoonAsThereIsASpare(t *testing.T) {
	w := replicated(t)
	w.settle()
	w.drain(2)
	w.settle()
	id := w.join("")
	w.tick()
	require.Contains(t, w.voters, w.img.Agent(id).StoreID)
}

func TestRollingRestartWaitsForTheLastAgentToCatchUp(t *testing.T) {
	w := replicated(t)
	w.settle()
	voters := w.voters
	w.drain(1)
	w.settle()
	w.restart(1, stoppedCleanly)
	w.drain(3)
	w.tick()
	require.False(t, w.img.Agent(3).Released)
	require.Len(t, w.p().ISR, 2)
	w.settle()
	require.True(t, w.img.Agent(3).Released)
	require.ElementsMatch(t, []int32{1, 2}, w.p().ISR)
	require.Equal(t, voters, w.voters)
}

func TestDepartureThatLeavesOneMemberWaitsForItsFsync(t *testing.T) {
	w := replicated(t)
	w.drain(3)
	w.settle()
	w.drain(2)
	w.tick()
	require.Equal(t, []int32{2}, w.p().Electable)
	require.False(t, w.img.Agent(2).Released)
	w.settle()
	require.True(t, w.img.Agent(2).Released)
	require.True(t, w.p().SoleSynced)
	require.Empty(t, w.p().Electable)
}

func TestDrainMovesASoleCopy(t *testing.T) {
	w := newWorld(t, 2)
	w.create("t", 1, 1)
	w.drain(1)
	w.settle()
	require.True(t, w.img.Agent(1).Released)
	require.Equal(t, []int32{2}, w.p().Replicas)
	require.Equal(t, []string{w.img.Agent(2).StoreID}, w.voters)
}

func TestParkAndResumeEndsWithThreeCopies(t *testing.T) {
	w := newWorld(t, 3)
	w.create("t", 6, -1)
	for id := range int32(3) {
		w.drain(id + 1)
		w.tick()
		require.False(t, w.parked)
	}
	w.settle()
	epoch := w.p().LeaderEpoch
	w.resume()
	w.join("")
	require.EqualValues(t, 1, w.p().Leader)
	require.Greater(t, w.p().LeaderEpoch, epoch)
	require.EqualValues(t, 42, w.p().Floor)
	require.Equal(t, controller.WaitForCopies, controller.Waits(w.img)[0].Kind)
	w.join("")
	w.join("")
	w.settle()
	require.Len(t, w.p().ISR, 3)
	leaders, _ := w.spread("t")
	requireEven(t, leaders, 3, 0)
}

func TestParkWaitsForALeaderlessPartition(t *testing.T) {
	w := newWorld(t, 2)
	w.create("t", 2, 1)
	w.fence(2)
	w.drain(1)
	w.settle()
	require.True(t, w.img.Cluster.Parking)
	require.False(t, w.parked)
}

func TestNewAgentCallsOffAParkAndVoidsLateUploads(t *testing.T) {
	w := replicated(t)
	for id := range int32(3) {
		w.drain(id + 1)
	}
	final := []controller.FinalOffset{{TopicID: w.img.Topic("t").ID, LeaderEpoch: w.p().LeaderEpoch, End: 7}}
	w.must(controller.Seal{Agent: 1, AgentEpoch: 1, Partitions: final})
	require.Equal(t, []int32{1}, w.p().ISR)
	require.Empty(t, w.p().Electable)
	id := w.join("")
	require.False(t, w.img.Cluster.Parking)
	w.drain(id)
	require.ErrorIs(t, w.refusal(controller.Uploaded{Agent: 1, AgentEpoch: 1, Partitions: final}), kerr.FencedLeaderEpoch)
}

func TestRecoveryJumpsEpochsAndProducerIDs(t *testing.T) {
	w := replicated(t)
	snapshot := w.img
	w.fence(1)
	lostEpoch, lostBlock := w.p().LeaderEpoch, w.must(controller.AllocateProducerIDs{}).FirstProducerID
	w.img = snapshot
	w.apply(w.img.Recovered(2))
	w.apply(w.img.Resumed())
	w.join("")
	require.Greater(t, w.p().LossEpoch, lostEpoch)
	require.True(t, w.p().CheckBucket)
	require.Greater(t, w.must(controller.AllocateProducerIDs{}).FirstProducerID, lostBlock+controller.ProducerIDBlock)
}

func TestDevKeepsAsManyCopiesAsItHasAgents(t *testing.T) {
	w := newWorld(t, 0)
	w.devAgents = 1
	w.join("")
	w.create("t", 1, 3)
	require.True(t, w.img.Topic("t").MayCommit(w.p()))
	tooMany := controller.CreateTopics{Topics: []controller.NewTopic{w.newTopic("u", 1, 4)}}
	require.ErrorIs(t, w.refusal(tooMany), kerr.InvalidReplicationFactor)
	w.devAgents = 3
	w.join("")
	w.join("")
	require.Len(t, w.p().Replicas, 3)
}

func reassign(replicas ...int32) controller.Reassign {
	return controller.Reassign{Partitions: []controller.Reassignment{{Topic: "t", Replicas: replicas}}}
}

func TestReassignment(t *testing.T) {
	w := replicated(t)
	w.join("")
	require.ErrorIs(t, w.refusal(reassign()), kerr.NoReassignmentInProgress)
	require.ErrorIs(t, w.refusal(reassign(1, 9)), kerr.InvalidReplicaAssignment)
	require.ErrorIs(t, w.refusal(reassign(1, 1)), kerr.InvalidReplicaAssignment)

	w.must(reassign(4, 2, 3))
	require.Equal(t, []int32{4}, w.p().Adding)
	require.Equal(t, []int32{1}, w.p().Removing)
	w.must(reassign())
	require.ElementsMatch(t, []int32{1, 2, 3}, w.p().Replicas)
	require.False(t, w.p().Moving())

	w.must(reassign(4))
	require.Equal(t, 2, w.img.Topic("t").MinISROf(w.p()))
	w.settle()
	require.Equal(t, []int32{4}, w.p().Replicas)
	require.True(t, w.img.Topic("t").MayCommit(w.p()))

	w.must(reassign(4, 1, 2))
	require.True(t, w.img.Topic("t").MayCommit(w.p()), "writes go on while copies are added")
	w.settle()
	require.Equal(t, 2, w.img.Topic("t").MinISROf(w.p()))
}

func BenchmarkFailoverOfTenThousandPartitions(b *testing.B) {
	w := newWorld(b, 3)
	w.create("t", 10_000, 3)
	whole := w.img
	for b.Loop() {
		w.img = whole
		w.fence(1)
	}
}
