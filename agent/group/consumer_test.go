package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerClient is a member on the consumer protocol that takes each assignment at once.
type consumerClient struct {
	w          *world
	id         string
	instanceID *string
	topics     []string
	regex      string
	assignor   string
	client     Client
	epoch      int32
	owned      assignment
}

func (w *world) consumerClient(id string, topics ...string) *consumerClient {
	return &consumerClient{w: w, id: id, topics: append([]string{}, topics...)}
}

// send does not act on the answer, as if that were lost.
func (c *consumerClient) send(epoch int32) (*heartbeatResponse, error) {
	request := &heartbeatRequest{
		Version: 1, Group: testGroup, MemberID: c.id, InstanceID: c.instanceID, MemberEpoch: epoch, ServerAssignor: orNil(c.assignor),
		RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()), SubscribedTopicNames: c.topics, SubscribedTopicRegex: &c.regex,
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for _, t := range c.owned.byTopic() {
		request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.id, Partitions: t.partitions})
	}
	return c.w.ConsumerHeartbeat(c.w.ctx, c.client, request)
}

func (c *consumerClient) heartbeat() error {
	response, err := c.send(c.epoch)
	if err != nil {
		return err
	}
	c.epoch, c.owned = response.MemberEpoch, assignment{}
	for _, t := range response.Assignment.Topics {
		for _, index := range t.Partitions {
			c.owned[partitionID{t.TopicID, index}] = 0
		}
	}
	return nil
}

func (c *consumerClient) leave(epoch int32) {
	c.epoch, c.owned = 0, nil
	_, err := c.send(epoch)
	require.NoError(c.w.t, err)
}

func (w *world) settle(clients ...*consumerClient) {
	for range 4 {
		for _, c := range clients {
			require.NoError(w.t, c.heartbeat())
		}
	}
}

func TestPartitionMovesOnlyAfterItsOwnerLetsGo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		first, second := w.consumerClient("1", "a"), w.consumerClient("2", "a")
		w.settle(first)
		w.settle(second)
		require.Len(t, first.owned, 4)
		require.Empty(t, second.owned)
		require.NoError(t, first.heartbeat())
		require.Len(t, first.owned, 2)
		w.failOver()
		w.settle(second)
		require.Empty(t, second.owned)
		w.requireGroup(typeConsumer, stateReconciling, 2)
		w.settle(first, second)
		require.Len(t, second.owned, 2)
		w.requireGroup(typeConsumer, stateStable, 2)
	})
}

func TestMemberThatNeverRevokesIsRemovedDespiteHeartbeats(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		stuck, second := w.consumerClient("1", "a"), w.consumerClient("2", "a")
		w.settle(stuck, second)
		second.leave(leavingEpoch)
		w.settle(stuck)
		for range rebalanceTimeout / time.Second {
			require.NoError(t, second.heartbeat())
			_, err := stuck.send(stuck.epoch)
			require.NoError(t, err)
			w.pass(time.Second)
		}
		require.ErrorIs(t, stuck.heartbeat(), kerr.UnknownMemberID)
		w.settle(second)
		require.Len(t, second.owned, 4)
	})
}

func TestG4LostAnswersAndRejoinsDoNotFence(t *testing.T) {
	for _, instanceID := range []string{"", "static"} {
		inWorld(t, func(t *testing.T, w *world) {
			member := w.consumerClient("1", "a")
			member.instanceID = orNil(instanceID)
			w.settle(member)
			w.setTopic("a", 6)
			lost, err := member.send(member.epoch)
			require.NoError(t, err)
			require.Greater(t, lost.MemberEpoch, member.epoch)
			require.NoError(t, member.heartbeat())
			require.Len(t, member.owned, 6)

			_, err = member.send(member.epoch + 1)
			require.ErrorIs(t, err, kerr.FencedMemberEpoch)
			member.epoch, member.owned = 0, nil
			require.NoError(t, member.heartbeat())
			require.Len(t, member.owned, 6)
		})
	}
}

func TestG5OldEpochCommitsOnlyPartitionsHeldSinceThen(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		first, second := w.consumerClient("1", "a"), w.consumerClient("2", "a")
		w.settle(first)
		old := first.epoch
		w.settle(second, first)
		w.failOver()
		kept, lost := w.offset("a", first.owned.sorted()[0].index, 1), w.offset("a", second.owned.sorted()[0].index, 1)
		require.NoError(t, w.commit(first.id, old, kept))
		require.ErrorIs(t, w.commit(first.id, old, lost), kerr.StaleMemberEpoch)
		second.leave(leavingEpoch)
		w.settle(first)
		require.ErrorIs(t, w.commit(first.id, old, lost), kerr.StaleMemberEpoch)
		require.ErrorIs(t, w.commit(first.id, first.epoch+1, kept), kerr.StaleMemberEpoch)
	})
}

func TestStaticMembersPartitionsWaitForItsRestart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		static, other, restarted := w.consumerClient("1", "a"), w.consumerClient("2", "a"), w.consumerClient("3", "a")
		static.instanceID, restarted.instanceID = new("pod"), new("pod")
		w.settle(static, other)
		held, epoch := static.owned, other.epoch
		require.ErrorIs(t, restarted.heartbeat(), kerr.UnreleasedInstanceID)
		static.leave(awayEpoch)
		w.failOver()
		w.settle(other, restarted)
		require.Equal(t, held, restarted.owned)
		require.Equal(t, epoch, other.epoch)
		_, err := static.send(epoch)
		require.ErrorIs(t, err, kerr.FencedInstanceID)
	})
}

func TestRegexFollowsTopicsThatTheClientMaySee(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		member := w.consumerClient("1")
		member.regex = "a)(b"
		require.ErrorIs(t, member.heartbeat(), kerr.InvalidRegularExpression)
		member.regex, member.client.CanDescribe = "a|b.", func(topic string) bool { return topic != "bx" }
		w.settle(member)
		require.Len(t, member.owned, 4)
		for _, name := range []string{"b1", "bx", "ab1"} {
			w.setTopic(name, 1)
		}
		w.settle(member)
		require.Len(t, member.owned, 5)
		require.True(t, member.owned.has(partitionID{w.topicID("b1"), 0}))
	})
}

func TestNamedTopicsAreAssignedBeforeThoseOfANewRegex(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setTopic("b1", 1)
		member := w.consumerClient("1", "a")
		member.regex = "b1"
		require.NoError(t, member.heartbeat())
		require.Len(t, member.owned, 4)
		w.settle(member)
		require.Len(t, member.owned, 5)
	})
}

func TestAssignmentIntervalPacesTheAssignor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.change(func(c *fakeCluster) { c.timing.AssignmentInterval = time.Second })
		first, second := w.consumerClient("1", "a"), w.consumerClient("2", "a")
		w.settle(first, second)
		require.Len(t, first.owned, 4)
		w.requireGroup(typeConsumer, stateAssigning, 2)
		w.pass(time.Second)
		w.settle(first, second)
		require.Len(t, second.owned, 2)
	})
}

func TestOnlyARevocationByTheMembersOwnNewSubscriptionIsHeldBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		wait := func(c *consumerClient) time.Duration {
			start := time.Now()
			require.NoError(t, c.heartbeat())
			return time.Since(start)
		}
		first, second := w.consumerClient("1", "a"), w.consumerClient("2", "a")
		require.Zero(t, wait(first), "a join")
		w.settle(second)
		require.Zero(t, wait(first), "a revocation for another member")
		require.Len(t, first.owned, 2)
		second.leave(leavingEpoch)
		w.settle(first)
		first.topics = []string{"a", "b"}
		require.Zero(t, wait(first), "a wider subscription")

		first.topics = []string{"b"}
		waited := make(chan time.Duration)
		go func() { waited <- wait(first) }()
		w.pass(time.Millisecond)
		require.Zero(t, wait(second), "the rest of the group")
		require.Equal(t, resubscribePause, <-waited)
		require.Zero(t, wait(first), "the confirmation")
	})
}

func TestChangeThatCannotBeStoredIsUndone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.settle(w.consumerClient("1", "a"))
		w.log.Refuse(kerr.NotEnoughReplicas)
		require.ErrorIs(t, w.consumerClient("2", "a").heartbeat(), kerr.CoordinatorNotAvailable)
		w.requireGroup(typeConsumer, stateStable, 1)
	})
}

// follow makes a cooperative classic member rejoin if it is told to.
func (c *classicClient) follow() {
	if c.heartbeat() != nil {
		c.w.requireCode(nil, (<-c.join()).ErrorCode)
		c.owned = c.w.shareIn(<-c.sync(nil))
	}
}

func TestLiveGroupMovesToTheConsumerProtocolAndBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.stablePair("", "")
		leader.owned, follower.owned = []int32{0, 1}, []int32{2, 3}
		require.NoError(t, w.commit(leader.id, 1, w.offset("a", 0, 7)))
		modern := w.consumerClient("new", "a")
		for range 4 {
			require.NoError(t, modern.heartbeat())
			leader.follow()
			follower.follow()
			require.LessOrEqual(t, len(modern.owned)+len(leader.owned)+len(follower.owned), 4)
			w.failOver()
		}
		w.requireGroup(typeConsumer, stateStable, 3)
		require.ElementsMatch(t, []int32{0, 1, 2, 3}, append(append(modern.owned.byTopic()[0].partitions, leader.owned...), follower.owned...))

		modern.leave(leavingEpoch)
		w.requireGroup(typeClassic, statePreparing, 2)
		require.ErrorIs(t, leader.heartbeat(), kerr.RebalanceInProgress)
		w.failOver()
		require.Error(t, leader.heartbeat(), "the rebalance must outlive the election")
		if follower.id < leader.id {
			// The converted group is led by its lowest id, whose join is what starts the rebalance.
			leader, follower = follower, leader
		}
		first, second := leader.join(), follower.join()
		w.requireCode(nil, (<-first).ErrorCode)
		w.requireCode(nil, (<-second).ErrorCode)
		w.requireGroup(typeClassic, stateCompleting, 2)
		require.EqualValues(t, 7, w.committed("a", 0))
	})
}

func TestStaticMemberRestartedOnTheClassicProtocolKeepsItsPartitions(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		modern := w.consumerClient("new", "a")
		modern.instanceID = new("pod")
		w.settle(modern)
		modern.leave(awayEpoch)
		classic := w.classicClient("pod")
		w.requireCode(nil, (<-classic.join()).ErrorCode)
		require.Equal(t, []int32{0, 1, 2, 3}, w.shareIn(<-classic.sync(nil)))
		w.requireGroup(typeClassic, stateStable, 1)
	})
}

func TestMigrationPolicyBindsOnlyGroupsWithMembers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.change(func(c *fakeCluster) { c.config.AllowUpgrade, c.config.AllowDowngrade = false, false })
		leader, follower := w.stablePair("", "")
		modern := w.consumerClient("new", "a")
		require.ErrorIs(t, modern.heartbeat(), kerr.GroupIDNotFound)
		require.NoError(t, leader.leave())
		require.NoError(t, follower.leave())
		w.settle(modern)
		w.requireCode(kerr.InconsistentGroupProtocol, (<-w.classicClient("").join()).ErrorCode)
		modern.leave(leavingEpoch)
		w.stablePair("", "")
		w.failOver()
		w.requireGroup(typeClassic, stateStable, 2)
	})
}

func (w *world) described() kmsg.ConsumerGroupDescribeResponseGroup {
	described, err := w.DescribeConsumer(w.ctx, testGroup)
	require.NoError(w.t, err)
	return described
}

func TestDescriptionShowsPartitionsUntilTheyAreGivenUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		first, second := w.consumerClient("1", "a"), w.consumerClient("2", "a")
		w.settle(first)
		w.settle(second)
		require.NoError(t, first.heartbeat())
		require.Len(t, w.described().Members[0].Assignment.TopicPartitions[0].Partitions, 4)
		require.NoError(t, first.heartbeat())
		require.Len(t, w.described().Members[0].Assignment.TopicPartitions[0].Partitions, 2)
	})
}

func TestEpochRisesOnlyWhenTheGroupsAssignorChanges(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		member := w.consumerClient("1", "a")
		w.settle(member)
		before := w.described()
		member.assignor = before.AssignorName
		w.settle(member)
		require.Equal(t, before.Epoch, member.epoch)
		member.assignor = "range"
		w.settle(member)
		require.Equal(t, before.Epoch+1, member.epoch)
	})
}

func TestRangeServesStaticMembersFirst(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		dynamic, static := w.consumerClient("1", "a"), w.consumerClient("2", "a")
		static.instanceID, static.assignor = new("pod"), "range"
		w.settle(dynamic, static)
		require.Equal(t, []int32{0, 1}, static.owned.byTopic()[0].partitions)
	})
}

func TestGroupConvertedInMidRebalanceIsAssignedInOneEpoch(t *testing.T) {
	for _, topics := range [][]string{{"a"}, {}} {
		inWorld(t, func(t *testing.T, w *world) {
			leader, _ := w.joinedPair("", "")
			require.NoError(t, w.consumerClient("new", topics...).heartbeat())
			require.Equal(t, leader.generation+1, w.described().AssignmentEpoch)
			leader.follow()
			require.NotEmpty(t, leader.owned)
		})
	}
}
