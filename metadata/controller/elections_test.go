package controller_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/metadata/controller"
)

// replicated has one partition on agents 1, 2 and 3, led by 1.
func replicated(t *testing.T) *world {
	w := newWorld(t, 3)
	topic := w.newTopic("t", -1, -1)
	topic.Assignments = []controller.Assignment{{Replicas: []int32{1, 2, 3}}}
	w.must(controller.CreateTopics{Topics: []controller.NewTopic{topic}})
	return w
}

func unclean() controller.ElectLeaders {
	return controller.ElectLeaders{Unclean: true, Partitions: []controller.TopicPartition{{Topic: "t"}}}
}

func TestFencedLeaderIsReplacedFromTheISR(t *testing.T) {
	w := replicated(t)
	w.fence(1)
	require.EqualValues(t, 2, w.p().Leader)
	require.EqualValues(t, 1, w.p().LeaderEpoch)
	require.Equal(t, []int32{2, 3}, w.p().ISR)
	require.Empty(t, w.p().Electable, "the high watermark moves on without it")
}

func TestR1ReplicaThatLeftUnderMinISRBeatsALeaderThatLostPower(t *testing.T) {
	w := replicated(t)
	w.fence(3)
	w.fence(2)
	require.Equal(t, []int32{2}, w.p().Electable)
	w.restart(1, powerLost)
	w.unfence(3)
	w.settle()
	require.Equal(t, metadata.NoLeader, w.p().Leader)
	require.Equal(t, []int32{2}, controller.Waits(w.img)[0].Agents)
	w.unfence(2)
	require.EqualValues(t, 2, w.p().Leader)
	require.False(t, w.p().CheckBucket, "a clean election needs no bucket")
}

func TestR3StaleRegistrationCannotJoinTheISR(t *testing.T) {
	w := replicated(t)
	w.must(w.proposal(w.img.Topic("t"), 0, []int32{1, 2}, false))
	late := w.proposal(w.img.Topic("t"), 0, []int32{1, 2, 3}, false)
	w.restart(3, diskWiped)
	require.ErrorIs(t, w.refusal(late), kerr.IneligibleReplica)
}

func TestAcceptedProposalVoidsEarlierOnesEvenIfItChangesNothing(t *testing.T) {
	w := replicated(t)
	late := w.proposal(w.img.Topic("t"), 0, []int32{1, 2}, false)
	w.must(w.proposal(w.img.Topic("t"), 0, []int32{1, 2, 3}, false))
	require.ErrorIs(t, w.refusal(late), kerr.InvalidUpdateVersion)
}

func TestWholenessOfARestartedLastMember(t *testing.T) {
	for name, c := range map[string]struct {
		how                 ending
		synced, leadsAtOnce bool
	}{
		"killed":                  {killed, false, true},
		"stopped cleanly":         {stoppedCleanly, false, true},
		"power lost":              {powerLost, false, false},
		"power lost after fsync":  {powerLost, true, true},
		"wiped after fsync":       {diskWiped, true, false},
		"rolled back after fsync": {diskRolledBack, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := replicated(t)
			w.fence(2, 3)
			w.must(w.proposal(w.img.Topic("t"), 0, []int32{1}, c.synced))
			w.restart(1, c.how)
			require.Equal(t, c.leadsAtOnce, w.p().Leader == 1)
			require.Positive(t, w.p().LeaderEpoch)
		})
	}
}

func TestLogThatWasNotWholeStaysSoAfterACleanRestart(t *testing.T) {
	w := replicated(t)
	w.fence(1, 2, 3)
	w.restart(1, powerLost)
	w.restart(1, stoppedCleanly)
	require.Equal(t, metadata.NoLeader, w.p().Leader)
}

func TestAfterPowerLossEverywhereTheLongestLogLeads(t *testing.T) {
	w := replicated(t)
	w.fence(1, 2, 3)
	for id := range int32(3) {
		w.restart(id+1, powerLost)
	}
	asked := w.img.Topic("t")
	w.report(asked, 0, 1, 0, 900)
	w.report(asked, 0, 2, 1, 20)
	require.Equal(t, metadata.NoLeader, w.p().Leader)
	w.report(asked, 0, 3, 1, 10)
	require.EqualValues(t, 2, w.p().Leader)
	require.True(t, w.p().CheckBucket)
	require.Zero(t, w.p().LossEpoch)
}

func TestLostDiskWaitsForItsReturnOrTheOperator(t *testing.T) {
	lose := func() (*world, controller.Register) {
		w := newWorld(t, 1)
		w.create("t", 1, 1)
		original := w.nextStart(1, killed)
		w.restart(1, diskWiped)
		w.now = w.now.Add(time.Hour)
		w.settle()
		require.Equal(t, metadata.NoLeader, w.p().Leader)
		require.Equal(t, "firn topic elect --unclean t", controller.Waits(w.img)[0].Command)
		return w, original
	}
	w, original := lose()
	w.fence(1)
	w.must(original)
	w.settle()
	require.EqualValues(t, 1, w.p().Leader)
	require.Zero(t, w.p().LossEpoch)

	w, _ = lose()
	w.must(unclean())
	require.EqualValues(t, 1, w.p().Leader)
	require.Equal(t, w.p().LeaderEpoch, w.p().LossEpoch)
	require.Empty(t, controller.Waits(w.img))
	require.ErrorIs(t, w.refusal(unclean()), kerr.ElectionNotNeeded)
}

func TestUncleanElectionWithoutALiveReplicaStartsFromTheBucket(t *testing.T) {
	w := newWorld(t, 2)
	w.create("t", 1, 1)
	w.fence(1)
	w.must(unclean())
	require.True(t, w.p().CheckBucket)
	w.settle()
	require.Equal(t, []int32{2}, w.p().Replicas)
}

func TestUncleanSettingElectsALaggingReplica(t *testing.T) {
	w := replicated(t)
	w.fence(3)
	w.fence(1, 2)
	w.unfence(3)
	w.settle()
	require.Equal(t, metadata.NoLeader, w.p().Leader)
	w.must(setConfig("t", "unclean.leader.election.enable", "true"))
	require.EqualValues(t, 3, w.p().Leader)
	require.Empty(t, w.p().Electable)
}

func TestLoweringMinISREndsElectabilityInTheSameDecision(t *testing.T) {
	w := replicated(t)
	w.fence(2, 3)
	w.settle()
	require.NotEmpty(t, w.p().Electable)
	w.must(setConfig("t", "min.insync.replicas", "1"))
	require.Empty(t, w.p().Electable)
}

func TestPreferredElectionHandsOver(t *testing.T) {
	w := replicated(t)
	w.must(setConfig("", "auto.leader.rebalance.enable", "false"))
	w.restart(1, killed)
	elect := controller.ElectLeaders{All: true}
	require.ErrorIs(t, w.refusal(elect), kerr.PreferredLeaderNotAvailable)
	w.settle()
	require.EqualValues(t, 2, w.p().Leader)
	w.must(elect)
	w.settle()
	require.EqualValues(t, 1, w.p().Leader)
	require.Empty(t, w.must(elect).Partitions)
}

func TestRegistration(t *testing.T) {
	w := newWorld(t, 2)
	moved := w.nextStart(2, killed)
	moved.PeerAddress = "elsewhere"
	require.ErrorIs(t, w.refusal(moved), kerr.DuplicateBrokerRegistration, "a copy of a live agent's disk")
	require.ErrorIs(t, w.refusal(w.nextStart(2, diskWiped)), kerr.DuplicateBrokerRegistration, "a live agent's address")
	w.fence(2)
	member := w.must(moved).Member
	require.EqualValues(t, 2, member.ID)
	require.Equal(t, member, w.must(moved).Member, "a repeated registration")
	require.EqualValues(t, 3, w.join(""))

	w.fence(3)
	withoutLogs := w.newAgent("")
	withoutLogs.StoreID = w.img.Agent(3).StoreID
	require.EqualValues(t, 3, w.must(withoutLogs).Member.ID, "one store must never stand for two agents")
}

func TestDetectorDoesNotCountItsOwnPause(t *testing.T) {
	var d controller.Detector
	now := time.Unix(1, 0)
	d.Advance(now)
	now = now.Add(time.Hour)
	d.Advance(now)
	require.True(t, d.Healthy())
	d.Heard()
	for range 10 {
		require.False(t, d.Dead())
		now = now.Add(200 * time.Millisecond)
		d.Advance(now)
	}
	require.True(t, d.Dead())
	d.Heard()
	d.Refused()
	require.True(t, d.Dead())
}

func TestReportOfARemovedReplicaCannotWinAnElection(t *testing.T) {
	w := replicated(t)
	w.fence(1, 2, 3)
	w.must(reassign(w.join("")))
	w.settle()
	w.must(reassign(w.join("")))
	w.must(unclean())
	require.EqualValues(t, 5, w.p().Leader)
}

func TestOldDeletionDoesNotCoverOffsetsThatAreGivenOutAgain(t *testing.T) {
	w := replicated(t)
	w.fence(3)
	w.must(controller.DeleteRecords{Partitions: []controller.LogStart{{TopicID: w.img.Topic("t").ID, Offset: 100}}})
	w.fence(1, 2)
	w.unfence(3)
	w.report(w.img.Topic("t"), 0, 3, 0, 60)
	w.must(unclean())
	require.EqualValues(t, 60, w.p().LogStart)

	w.apply(w.img.RecoveredTo(func([16]byte, int32) int64 { return 40 }))
	require.EqualValues(t, 40, w.p().LogStart)
}
