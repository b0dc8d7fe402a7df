package group

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/wire/batch"
)

func (w *world) commitInTransaction(producerID int64, o Offset) {
	commit := Commit{Group: testGroup, Generation: -1, Offsets: []Offset{o}, Transaction: &coordinator.Transaction{ProducerID: producerID}}
	require.NoError(w.t, w.CommitOffsets(w.ctx, commit)[0])
}

func (w *world) endTransaction(producerID int64, commit bool) {
	require.NoError(w.t, w.WriteMarker(w.ctx, 0, batch.Marker{ProducerID: producerID, Commit: commit}))
}

func TestOnlyTheCurrentGenerationCommits(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		o := w.offset("a", 0, 5)
		require.ErrorIs(t, w.commit("nobody", 1, o), kerr.GroupIDNotFound)
		require.ErrorIs(t, w.CommitOffsets(w.ctx, Commit{Group: testGroup, Generation: 1, Version: 8, Offsets: []Offset{o}})[0], kerr.IllegalGeneration)
		leader, _ := w.joinedPair("", "")
		require.ErrorIs(t, w.commit(leader.id, 1, o), kerr.RebalanceInProgress)
		<-leader.sync(nil)
		require.ErrorIs(t, w.commit(leader.id, 0, o), kerr.IllegalGeneration)
		require.ErrorIs(t, w.commit("", -1, o), kerr.UnknownMemberID)
		require.ErrorIs(t, w.commit(leader.id, 1, Offset{Metadata: strings.Repeat("x", 17)}), kerr.OffsetMetadataTooLarge)
		require.EqualValues(t, -1, w.committed("a", 0))
		o.Metadata, o.LeaderEpoch = "note", 3
		require.NoError(t, w.commit(leader.id, 1, o))
		w.failOver()
		require.Equal(t, Fetched{Offset: o}, w.fetch("a", 0, true))
	})
}

func TestG6OffsetsBelongToTheTopicID(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.NoError(t, w.commit("", -1, w.offset("a", 0, 10)))
		require.NoError(t, w.commit("", -1, w.offset("a", 1, 10)))
		w.setTopic("a", 0)
		w.setTopic("a", 4)
		require.EqualValues(t, -1, w.committed("a", 0))
		require.NoError(t, w.commit("", -1, w.offset("a", 1, 2)))
		w.dropDeletedTopics()
		require.Equal(t, []Offset{w.offset("a", 1, 2)}, w.summary().Offsets)
		require.Len(t, w.replayed(false).groups[testGroup].offsets, 1)
	})
}

func TestX6PendingOffsetsAreUnstableUntilTheirMarker(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.NoError(t, w.commit("", -1, w.offset("a", 0, 1)))
		w.commitInTransaction(7, w.offset("a", 0, 2))
		w.failOver()
		require.ErrorIs(t, w.fetch("a", 0, true).Err, kerr.UnstableOffsetCommit)
		require.NoError(t, w.fetch("a", 1, true).Err)
		require.EqualValues(t, 1, w.committed("a", 0))
		w.endTransaction(7, false)
		require.Equal(t, Fetched{Offset: w.offset("a", 0, 1)}, w.fetch("a", 0, true))

		w.commitInTransaction(7, w.offset("a", 0, 3))
		w.commitInTransaction(7, w.offset("a", 1, 3))
		require.NoError(t, w.commit("", -1, w.offset("a", 1, 4)))
		w.endTransaction(7, true)
		for range 2 {
			require.Equal(t, []Offset{w.offset("a", 0, 3), w.offset("a", 1, 4)}, w.summary().Offsets)
			w.failOver()
		}
	})
}

func TestDeletingNeedsTheMembersOutOfTheWay(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.ErrorIs(t, w.Delete(w.ctx, testGroup), kerr.GroupIDNotFound)
		w.setTopic("b", 1)
		leader, follower := w.stablePair("", "")
		both := []Offset{w.offset("a", 0, 1), w.offset("b", 0, 1)}
		for _, o := range both {
			require.NoError(t, w.commit(leader.id, 1, o))
		}
		errs, err := w.DeleteOffsets(w.ctx, testGroup, both)
		require.NoError(t, err)
		require.Equal(t, []error{kerr.GroupSubscribedToTopic, nil}, errs)
		require.Equal(t, both[:1], w.summary().Offsets)
		require.ErrorIs(t, w.Delete(w.ctx, testGroup), kerr.NonEmptyGroup)

		require.NoError(t, leader.leave())
		require.NoError(t, follower.leave())
		w.commitInTransaction(7, w.offset("a", 1, 1))
		require.NoError(t, w.Delete(w.ctx, testGroup))
		w.endTransaction(7, true)
		require.Zero(t, w.summary())
		w.failOver()
		require.Zero(t, w.summary())
	})
}

func TestRetentionRunsFromWhenTheLastMemberLeft(t *testing.T) {
	for _, protocol := range []string{typeClassic, typeConsumer} {
		inWorld(t, func(t *testing.T, w *world) {
			w.setTopic("b", 1)
			require.NoError(t, w.commit("", -1, w.offset("a", 0, 1)))
			require.NoError(t, w.commit("", -1, w.offset("b", 0, 1)))
			w.change(func(c *fakeCluster) {
				c.config.OffsetRetention, c.config.OffsetRetentionCheckInterval = time.Minute, time.Second
			})
			w.failOver()
			var heartbeat func() error
			if protocol == typeClassic {
				member := w.classicClient("")
				<-member.join()
				<-member.sync(nil)
				heartbeat = member.heartbeat
			} else {
				heartbeat = w.consumerClient("m", "a").heartbeat
			}
			for range 20 {
				require.NoError(t, heartbeat())
				w.pass(5 * time.Second)
			}
			w.pass(sessionTimeout)
			w.failOver()
			w.pass(50 * time.Second)
			require.Equal(t, []Offset{w.offset("a", 0, 1)}, w.summary().Offsets)
			w.pass(10 * time.Second)
			require.Zero(t, w.summary())
			w.failOver()
			require.Zero(t, w.summary())
		})
	}
}

func TestOldClientsOwnRetentionIsHonoured(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.NoError(t, w.commit("", -1, w.offset("a", 0, 1)))
		require.NoError(t, w.CommitOffsets(w.ctx, Commit{Group: testGroup, Generation: -1, RetentionMs: 1000, Offsets: []Offset{w.offset("a", 1, 1)}})[0])
		w.failOver()
		w.pass(2 * time.Hour)
		require.Equal(t, []Offset{w.offset("a", 0, 1)}, w.summary().Offsets)
	})
}

func TestRecoveryPullsOffsetsBackOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.NoError(t, w.commit("", -1, w.offset("a", 0, 100)))
		require.NoError(t, w.commit("", -1, w.offset("a", 1, 30)))
		w.commitInTransaction(7, w.offset("a", 2, 100))
		w.change(func(c *fakeCluster) { c.era, c.recoveredEnd = 2, 50 })
		w.failOver()
		w.endTransaction(7, true)
		require.Equal(t, []int64{50, 30, 50}, []int64{w.committed("a", 0), w.committed("a", 1), w.committed("a", 2)})
		require.EqualValues(t, -1, w.fetch("a", 0, true).LeaderEpoch)

		require.NoError(t, w.commit("", -1, w.offset("a", 0, 80)))
		w.failOver()
		require.EqualValues(t, 80, w.committed("a", 0))
	})
}

func TestRecoveryDoesNotLetTheOlderOffsetOvertakeAnOpenTransaction(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		require.NoError(t, w.commit("", -1, w.offset("a", 0, 100)))
		w.commitInTransaction(7, w.offset("a", 0, 20))
		w.change(func(c *fakeCluster) { c.era, c.recoveredEnd = 2, 50 })
		w.failOver()
		require.EqualValues(t, 50, w.committed("a", 0))
		w.endTransaction(7, true)
		require.EqualValues(t, 20, w.committed("a", 0))
	})
}
