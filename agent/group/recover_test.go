package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/wire/batch"
)

// recoverTo does to the offsets topic what a recovery does, with every log cut at end, and returns how many groups it emptied.
func (w *world) recoverTo(end int64) int {
	batches, err := Dismissals(func(fn func(batch.Batch) error) error { return w.log.Replay(w.ctx, "", 0, 0, fn) }, time.Now())
	require.NoError(w.t, err)
	for _, b := range batches {
		require.NoError(w.t, w.log.Write(coordinator.Write{Batch: b, Done: func(error) {}}))
	}
	w.change(func(c *fakeCluster) { c.era, c.recoveredEnd = c.era+1, end })
	w.failOver()
	return len(batches)
}

func TestClassicMemberOfALostFleetCannotCommitPastTheRecoveredEnd(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, static := w.stablePair("", "two")
		require.NoError(t, w.commit(leader.id, leader.generation, w.offset("a", 0, 40)))
		require.Equal(t, 1, w.recoverTo(50))
		w.requireGroup(typeClassic, stateEmpty, 0)
		require.ErrorIs(t, w.commit(leader.id, leader.generation, w.offset("a", 0, 100)), kerr.UnknownMemberID)
		require.ErrorIs(t, static.heartbeat(), kerr.UnknownMemberID)
		require.EqualValues(t, 40, w.committed("a", 0))
		require.Zero(t, w.recoverTo(50))
		w.stablePair("", "two")
	})
}

func TestConsumerMemberOfALostFleetCannotCommitPastTheRecoveredEnd(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		member := w.consumerClient("1")
		member.regex = "a.*"
		w.settle(member)
		stale := member.epoch
		require.NoError(t, w.commit(member.id, stale, w.offset("a", 0, 40)))
		require.Equal(t, 1, w.recoverTo(50))
		w.requireGroup(typeConsumer, stateEmpty, 0)
		require.ErrorIs(t, w.commit(member.id, stale, w.offset("a", 0, 100)), kerr.UnknownMemberID)
		require.ErrorIs(t, member.heartbeat(), kerr.UnknownMemberID)

		member.epoch, member.owned = joiningEpoch, nil
		w.settle(member)
		require.Len(t, member.owned, 4)
		require.ErrorIs(t, w.commit(member.id, stale, w.offset("a", 0, 100)), kerr.StaleMemberEpoch)
		require.EqualValues(t, 40, w.committed("a", 0))
	})
}
