package replica

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata/controller"
)

const moment = 200 * time.Millisecond

// trio is one partition on three agents with min.insync.replicas=2, and three committed writes. a leads.
func trio(t *testing.T) (w *world, a, b, c *node) {
	w = newWorld(1, 3, 1, 2)
	w.settle(moment)
	nodes := make([]*node, 3)
	for i, id := range w.state(0).Replicas {
		nodes[i] = w.processOf(id).node
	}
	for range 3 {
		mustCommit(t, w, nodes[0])
	}
	return w, nodes[0], nodes[1], nodes[2]
}

func mustCommit(t *testing.T, w *world, leader *node) {
	t.Helper()
	s := w.write(leader.process, 0, true)
	w.settle(moment)
	require.True(t, s.done)
	require.NoError(t, s.err)
}

// isolate stops a node and drops what is on its way to or from it.
func (w *world) isolate(n *node) {
	n.process.paused = true
	for _, l := range w.links {
		if l.from == n.process || l.to == n.process {
			l.frames = nil
			w.cut(l)
		}
	}
}

// runFirst runs the oldest pending action with a label.
func (w *world) runFirst(t *testing.T, label string) {
	i := slices.IndexFunc(w.pending, func(a action) bool { return a.label == label })
	require.GreaterOrEqual(t, i, 0)
	a := w.pending[i]
	w.pending = slices.Delete(w.pending, i, i+1)
	a.run()
}

func TestR1ReplicaThatLostWritesIsNotElectedOverAWholeOne(t *testing.T) {
	w, a, b, c := trio(t)
	w.isolate(c)
	w.fence(c.process)
	w.settle(moment)
	mustCommit(t, w, a)
	w.isolate(b)
	w.fence(b.process)
	w.settle(moment, "job")

	require.ErrorIs(t, w.write(a.process, 0, true).err, kerr.NotEnoughReplicas)
	require.NoError(t, w.write(a.process, 0, false).err)
	w.settle(moment, "job")
	require.EqualValues(t, 4, a.logs[0].committed, "the high watermark stands still")

	w.powerOff(a, false)
	w.boot(a)
	w.revive(c)
	w.revive(c)
	w.settle(time.Second)
	require.EqualValues(t, -1, w.state(0).Leader)

	w.revive(b)
	w.revive(b)
	require.Equal(t, b.id, w.state(0).Leader)
	w.heal()
	require.Len(t, w.truth[0], 5)
}

func TestR2WriteOnADeposedLeaderFailsThoughItsOffsetCommits(t *testing.T) {
	w, a, _, _ := trio(t)
	stranded := w.write(a.process, 0, true)
	w.isolate(a)
	w.fence(a.process)
	w.settle(moment)
	mustCommit(t, w, w.processOf(w.state(0).Leader).node)
	require.False(t, stranded.done)

	w.heal()
	require.ErrorIs(t, stranded.err, kerr.NotLeaderForPartition)
	require.NotEqual(t, stranded.value, w.truth[0][stranded.offset].value)
}

func TestR3LateProposalDoesNotAdmitAnEmptiedFollower(t *testing.T) {
	w, a, _, c := trio(t)
	w.fence(c.process)
	w.settle(moment)
	w.unfence(c.process)
	w.settle(time.Second, "request", "give up")
	require.Equal(t, []int32{c.id}, a.process.partitions[0].lead.joining)

	w.wipe(c)
	w.boot(c)
	w.runFirst(t, "request")
	require.NotContains(t, w.state(0).ISR, c.id)
	w.heal()
}

func TestR4FollowerWithAnEpochTheLeaderNeverSawIsTruncated(t *testing.T) {
	w, _, _, _ := trio(t)
	for range 3 {
		leader := w.processOf(w.state(0).Leader).node
		leader.process.catchUp(len(w.images) - 1)
		require.NoError(t, w.write(leader.process, 0, false).err)
		w.isolate(leader)
		w.fence(leader.process)
	}
	for _, n := range w.nodes {
		require.EqualValues(t, 4, n.logs[0].end(), "each has a record of its own")
	}
	w.heal()
	require.Len(t, w.truth[0], 5)
}

func TestR5NewLeaderSaysThatItsWatermarkIsBehind(t *testing.T) {
	w, a, _, _ := trio(t)
	s := w.write(a.process, 0, true)
	for next := w.enabled(nil); len(next) > 0; next = w.enabled(nil) {
		next[0]()
	}
	require.True(t, s.done)
	w.kill(a)
	w.fence(a.process)

	leader := w.processOf(w.state(0).Leader)
	leader.catchUp(len(w.images) - 1)
	view, err := leader.partitions[0].View(-1, false)
	require.NoError(t, err)
	require.EqualValues(t, 3, view.Committed)
	require.True(t, view.Behind)

	w.settle(moment)
	view, _ = leader.partitions[0].View(-1, false)
	require.EqualValues(t, 4, view.Committed)
	require.False(t, view.Behind)
}

func TestR6FormerLeaderTruncatesBeforeItAdoptsAWatermark(t *testing.T) {
	w, a, _, _ := trio(t)
	w.write(a.process, 0, false)
	w.isolate(a)
	w.fence(a.process)
	w.settle(moment)
	leader := w.processOf(w.state(0).Leader).node
	mustCommit(t, w, leader)

	a.process.catchUp(len(w.images) - 1)
	probe := &message{leaderEpoch: w.state(0).LeaderEpoch, kind: kindAppend, at: leader.process.partitions[0].position(), highWatermark: 4}
	a.process.partitions[0].obey(leader.id, probe, w.now)
	require.Equal(t, kindDiffers, probe.kind)
	require.EqualValues(t, 3, a.logs[0].committed)
	_, err := a.process.partitions[0].View(-1, true)
	require.ErrorIs(t, err, kerr.NotLeaderForPartition)
	w.heal()
}

func TestR7WriteWaitsForTheControllerToShrinkTheISR(t *testing.T) {
	w, a, _, c := trio(t)
	c.process.paused = true
	s := w.write(a.process, 0, true)
	w.settle(2*time.Second, "request", "give up")
	require.False(t, s.done)

	w.runFirst(t, "request")
	w.runFirst(t, "answer")
	require.True(t, s.done)
	require.NoError(t, s.err)
}

func TestR8FollowerBehindTheLogStartIsResetAndCanLead(t *testing.T) {
	w, a, b, c := trio(t)
	w.kill(c)
	w.fence(c.process)
	w.settle(moment)
	mustCommit(t, w, a)
	mustCommit(t, w, a)
	w.upload(a.process.partitions[0])
	a.logs[0].localStart, a.logs[0].tiers.Start = 5, 5

	w.boot(c)
	w.settle(2 * time.Second)
	w.fence(b.process)
	w.fence(a.process)
	w.settle(moment)
	view, err := c.process.partitions[0].View(-1, false)
	require.NoError(t, err)
	require.Equal(t, []int64{5, 5, 5, 5}, []int64{view.Start, view.LocalStart, view.Committed, view.End})
}

func TestSoleLeaderAcknowledgesOnlyAfterFsync(t *testing.T) {
	w := newWorld(1, 3, 1, 1)
	w.settle(moment)
	replicas := w.state(0).Replicas
	w.fence(w.processOf(replicas[1]))
	w.fence(w.processOf(replicas[2]))
	w.settle(moment)

	leader := w.processOf(replicas[0])
	s := w.write(leader, 0, true)
	w.settle(moment, "job")
	require.False(t, s.done)
	require.Zero(t, leader.node.logs[0].committed, "consumers do not see it either")
	w.settle(moment)
	require.True(t, s.done)
	require.NoError(t, s.err)
}

func TestHandoverKeepsWritesThatOnlyTheLeaderHad(t *testing.T) {
	w, a, _, _ := trio(t)
	s := w.write(a.process, 0, false)
	w.isolate(a)
	a.process.paused = false
	w.decide(controller.Drain{Agent: a.id, AgentEpoch: a.process.self.Epoch})
	w.tickController()
	w.settle(time.Second)
	require.NotEqual(t, a.id, w.state(0).Leader)
	require.Equal(t, s.value, w.truth[0][s.offset].value)
}

func TestFollowerKeepsWhatItHoldsAsCommitted(t *testing.T) {
	w, a, b, _ := trio(t)
	p := b.process.partitions[0]
	require.ErrorContains(t, p.truncate(position{epoch: p.position().epoch, end: 1}, 3), "holds as committed")
	require.Equal(t, a.logs[0].entries, b.logs[0].entries)
	w.heal()
}

func TestDamagedLeaderStepsDownAndIsCopiedAnew(t *testing.T) {
	w, a, _, _ := trio(t)
	a.logs[0].damage, w.alarms = errors.New("a flipped bit"), new([]error)
	a.process.partitions[0].keepTicking()
	w.settle(3 * time.Second)
	require.NotEqual(t, a.id, w.state(0).Leader)
	require.NoError(t, a.logs[0].damage)
	require.Contains(t, w.state(0).ISR, a.id)
	w.heal()
}

func TestLogThatCameBackShorterDoesNotLead(t *testing.T) {
	w, a, b, c := trio(t)
	for _, n := range w.nodes {
		w.kill(n)
	}
	w.decide(controller.Liveness{Fence: []controller.Member{a.process.self, b.process.self, c.process.self}})
	require.NoError(t, a.logs[0].Truncate(1))
	a.logs[0].lost, a.damagedAt = true, 1<<62
	w.boot(a)
	require.Equal(t, a.id, w.state(0).Leader, "to the controller this was a crash within one boot")
	require.Error(t, w.write(a.process, 0, false).err)
	w.settle(time.Second)
	require.EqualValues(t, -1, w.state(0).Leader)
	w.heal()
	require.Len(t, w.truth[0], 4)
}

// park stops the fleet gracefully and resumes it with no agent running.
func (w *world) park(t *testing.T) {
	for _, n := range w.nodes {
		w.decide(controller.Drain{Agent: n.id, AgentEpoch: n.process.self.Epoch})
	}
	w.settle(time.Second)
	w.tickController()
	require.Equal(t, 1, w.parks)
}

func (w *world) deleteBelow(offset int64) {
	w.decide(controller.DeleteRecords{Partitions: []controller.LogStart{{TopicID: simTopicID, LeaderEpoch: w.state(0).LeaderEpoch, Offset: offset}}})
	w.settle(moment)
}

func TestOffsetsGoOnAfterEveryRecordWasDeletedAndTheFleetParked(t *testing.T) {
	w, _, _, _ := trio(t)
	w.deleteBelow(3)
	w.park(t)
	w.heal()
	require.Len(t, w.truth[0], 4)
}

func TestLeaderElectedDuringAParkUploadsItsOwnLog(t *testing.T) {
	w, a, _, _ := trio(t)
	for _, n := range w.nodes {
		w.decide(controller.Drain{Agent: n.id, AgentEpoch: n.process.self.Epoch})
	}
	w.settle(time.Second)
	require.True(t, w.state(0).Parked)
	w.fence(w.processOf(a.id))
	require.False(t, w.state(0).Parked)
	w.park(t)
}

func TestLeaderDoesNotServeFromABucketThatLostRecords(t *testing.T) {
	w, a, _, _ := trio(t)
	w.park(t)
	whole := w.bucket[0]
	w.bucket[0], w.alarms = whole[:1], new([]error)
	w.boot(a)
	w.tickController()
	w.settle(time.Second)
	require.ErrorIs(t, w.write(a.process, 0, false).err, kerr.NotLeaderForPartition)
	require.ErrorContains(t, errors.Join(*w.alarms...), "bring back its manifest")
	w.bucket[0] = whole
	w.heal()
}

func TestUncleanElectionDoesNotApplyAnOldDeletionToNewRecords(t *testing.T) {
	w, a, b, c := trio(t)
	w.isolate(c)
	w.fence(c.process)
	w.settle(moment)
	mustCommit(t, w, a)
	w.deleteBelow(4)
	for _, n := range []*node{a, b} {
		w.kill(n)
		w.fence(n.process)
	}
	w.revive(c)
	w.revive(c)
	w.settle(moment)
	w.decide(controller.ElectLeaders{All: true, Unclean: true})
	require.Equal(t, c.id, w.state(0).Leader)
	require.EqualValues(t, 3, w.state(0).LogStart)
}

func FuzzMessage(f *testing.F) {
	f.Add((&message{kind: kindTruncate, at: position{1, 2}, to: position{3, 4}, complete: true}).appendHeader(nil)[4:])
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, frame []byte) {
		var first, second message
		if first.parse(frame) != nil {
			return
		}
		require.NoError(t, second.parse(append(first.appendHeader(nil)[4:], first.payload.Bytes...)))
		require.Equal(t, first, second)
	})
}
