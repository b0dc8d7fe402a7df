package group

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// classicClient is a member of the test group that subscribes to topic a.
type classicClient struct {
	w          *world
	id         string
	instanceID *string
	generation int32
	assignors  []string
	owned      []int32
}

func (w *world) classicClient(instanceID string) *classicClient {
	return &classicClient{w: w, instanceID: orNil(instanceID), assignors: []string{"range"}}
}

func (c *classicClient) joinRequest() *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{"a"}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "a", Partitions: c.owned}},
	}
	request := &kmsg.JoinGroupRequest{
		Version: 9, Group: testGroup, MemberID: c.id, InstanceID: c.instanceID, ProtocolType: consumerProtocol,
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}
	for _, name := range c.assignors {
		request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	return request
}

func (c *classicClient) joinOnce() *kmsg.JoinGroupResponse {
	response := c.w.JoinGroup(c.w.ctx, Client{ID: "client", Host: "/127.0.0.1"}, c.joinRequest())
	c.id, c.generation = response.MemberID, response.Generation
	return response
}

func (c *classicClient) join() chan *kmsg.JoinGroupResponse {
	return later(c.w, func() *kmsg.JoinGroupResponse {
		if response := c.joinOnce(); response.ErrorCode != kerr.MemberIDRequired.Code {
			return response
		}
		return c.joinOnce()
	})
}

func (c *classicClient) sync(shares map[*classicClient][]int32) chan *kmsg.SyncGroupResponse {
	request := &kmsg.SyncGroupRequest{Version: 3, Group: testGroup, MemberID: c.id, InstanceID: c.instanceID, Generation: c.generation}
	for member, partitions := range shares {
		share := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "a", Partitions: partitions}}}
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.id, MemberAssignment: share.AppendTo(nil)})
	}
	return later(c.w, func() *kmsg.SyncGroupResponse { return c.w.SyncGroup(c.w.ctx, request) })
}

func (w *world) shareIn(response *kmsg.SyncGroupResponse) []int32 {
	w.requireCode(nil, response.ErrorCode)
	var share kmsg.ConsumerMemberAssignment
	require.NoError(w.t, share.ReadFrom(response.MemberAssignment))
	if len(share.Topics) == 0 {
		return nil
	}
	return share.Topics[0].Partitions
}

func (c *classicClient) heartbeat() error {
	return c.w.Heartbeat(c.w.ctx, &kmsg.HeartbeatRequest{Group: testGroup, MemberID: c.id, InstanceID: c.instanceID, Generation: c.generation})
}

func (c *classicClient) leave() error {
	errs, err := c.w.LeaveGroup(c.w.ctx, testGroup, []kmsg.LeaveGroupRequestMember{{MemberID: c.id, InstanceID: c.instanceID}})
	require.NoError(c.w.t, err)
	return errs[0]
}

// joinedPair is two members of the first generation, before any sync. The first leads.
func (w *world) joinedPair(firstInstance, secondInstance string) (leader, follower *classicClient) {
	leader, follower = w.classicClient(firstInstance), w.classicClient(secondInstance)
	first, second := leader.join(), follower.join()
	require.Len(w.t, (<-first).Members, 2)
	require.Empty(w.t, (<-second).Members)
	return leader, follower
}

func (w *world) stablePair(firstInstance, secondInstance string) (leader, follower *classicClient) {
	leader, follower = w.joinedPair(firstInstance, secondInstance)
	waiting := follower.sync(nil)
	require.Empty(w.t, waiting)
	require.Equal(w.t, []int32{0, 1}, w.shareIn(<-leader.sync(map[*classicClient][]int32{leader: {0, 1}, follower: {2, 3}})))
	require.Equal(w.t, []int32{2, 3}, w.shareIn(<-waiting))
	return leader, follower
}

func TestStableGroupSurvivesAnElection(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.stablePair("", "two")
		before := w.DescribeClassic(w.ctx, testGroup)
		w.failOver()
		require.Equal(t, before, w.DescribeClassic(w.ctx, testGroup))
		require.NoError(t, leader.heartbeat())
		require.Equal(t, []int32{2, 3}, w.shareIn(<-follower.sync(nil)))
	})
}

func TestSilentMemberIsRemovedAndTheRestRebalance(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.stablePair("", "")
		w.pass(sessionTimeout - time.Second)
		require.NoError(t, follower.heartbeat())
		w.pass(2 * time.Second)
		require.ErrorIs(t, leader.heartbeat(), kerr.UnknownMemberID)
		require.ErrorIs(t, follower.heartbeat(), kerr.RebalanceInProgress)
		joined := <-follower.join()
		require.Equal(t, []any{int32(2), follower.id}, []any{joined.Generation, joined.LeaderID})
		w.pass(sessionTimeout)
		w.failOver()
		w.requireGroup(typeClassic, stateEmpty, 0)
	})
}

func TestG1LeaderThatNeverSyncsIsRemovedDespiteHeartbeats(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.joinedPair("", "")
		waiting := follower.sync(nil)
		for range rebalanceTimeout/time.Second - 1 {
			w.pass(time.Second)
			require.NoError(t, leader.heartbeat())
		}
		require.Empty(t, waiting)
		w.pass(time.Second)
		w.requireCode(kerr.RebalanceInProgress, (<-waiting).ErrorCode)
		require.ErrorIs(t, leader.heartbeat(), kerr.UnknownMemberID)
		require.EqualValues(t, 2, (<-follower.join()).Generation)
	})
}

func TestG2JoinCompletesAsSoonAsNobodyIsMissing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.stablePair("", "")
		w.requireCode(kerr.MemberIDRequired, w.classicClient("").joinOnce().ErrorCode)
		first, second := leader.join(), follower.join()
		w.pass(sessionTimeout - time.Second)
		require.Empty(t, first)
		w.pass(time.Second)
		require.Len(t, first, 1)
		require.EqualValues(t, 2, (<-second).Generation)

		leader.owned = []int32{0}
		again := leader.join()
		require.Empty(t, again)
		require.NoError(t, follower.leave())
		w.pass(0)
		require.Len(t, again, 1)
	})
}

func TestG3StaticRestartBeforeTheLeadersSyncStartsANewRebalance(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.joinedPair("one", "two")
		restarted := w.classicClient("two")
		joining := restarted.join()
		w.requireCode(kerr.RebalanceInProgress, (<-leader.sync(map[*classicClient][]int32{follower: {0}})).ErrorCode)
		members := (<-leader.join()).Members
		w.requireCode(nil, (<-joining).ErrorCode)
		require.Equal(t, restarted.id, members[1].MemberID)
	})
}

func TestStaticRestartKeepsPartitionsAndFencesTheOldProcess(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.stablePair("one", "two")
		restarted := w.classicClient("one")
		joined := <-restarted.join()
		require.True(t, joined.SkipAssignment)
		w.failOver()
		require.Equal(t, []int32{0, 1}, w.shareIn(<-restarted.sync(nil)))
		require.NoError(t, follower.heartbeat())
		require.ErrorIs(t, leader.heartbeat(), kerr.FencedInstanceID)

		require.NoError(t, w.classicClient("one").leave())
		w.requireGroup(typeClassic, statePreparing, 1)
	})
}

func TestGroupPicksAProtocolThatAllSupport(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		old, upgraded, stranger := w.classicClient(""), w.classicClient(""), w.classicClient("")
		upgraded.assignors, stranger.assignors = []string{"cooperative-sticky", "range", "range"}, []string{"cooperative-sticky"}
		joining := upgraded.join()
		<-old.join()
		require.Equal(t, "range", *(<-joining).Protocol)
		w.requireCode(kerr.InconsistentGroupProtocol, (<-stranger.join()).ErrorCode)
	})
}

func TestBadJoinsAreRefusedAndStoreNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		long := strings.Repeat("x", maxNameBytes+1)
		for _, c := range []struct {
			want *kerr.Error
			edit func(*kmsg.JoinGroupRequest)
		}{
			{kerr.InvalidGroupID, func(r *kmsg.JoinGroupRequest) { r.Group = "" }},
			{kerr.InvalidGroupID, func(r *kmsg.JoinGroupRequest) { r.Group = long }},
			{kerr.InvalidRequest, func(r *kmsg.JoinGroupRequest) { r.InstanceID = &long }},
			{kerr.InvalidSessionTimeout, func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 }},
			{kerr.InconsistentGroupProtocol, func(r *kmsg.JoinGroupRequest) { r.Protocols = nil }},
			{kerr.UnknownMemberID, func(r *kmsg.JoinGroupRequest) { r.MemberID = "nobody" }},
		} {
			request := w.classicClient("").joinRequest()
			c.edit(request)
			w.requireCode(c.want, w.JoinGroup(w.ctx, Client{}, request).ErrorCode)
		}
		require.Empty(t, w.log.Batches(0))
		w.change(func(c *fakeCluster) { c.config.MaxClassicMembers = 2 })
		w.stablePair("", "")
		w.requireCode(kerr.GroupMaxSizeReached, (<-w.classicClient("").join()).ErrorCode)
	})
}

func TestRebalanceDoesNotWaitForAMemberThatFoundTheGroupFull(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader, follower := w.stablePair("", "")
		w.change(func(c *fakeCluster) { c.config.MaxClassicMembers = 1 })
		w.failOver()
		joining := leader.join()
		w.requireCode(kerr.GroupMaxSizeReached, (<-follower.join()).ErrorCode)
		require.Len(t, joining, 1)
	})
}

func TestAssignmentThatCannotBeStoredIsGivenToNobody(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		leader, follower := w.joinedPair("", "")
		waiting := follower.sync(nil)
		w.log.Refuse(kerr.NotEnoughReplicas)
		w.requireCode(kerr.CoordinatorNotAvailable, (<-leader.sync(map[*classicClient][]int32{follower: {0}})).ErrorCode)
		w.requireCode(kerr.CoordinatorNotAvailable, (<-waiting).ErrorCode)
		w.requireGroup(typeClassic, statePreparing, 2)
	})
}

func TestWaitingJoinEndsWhenLeadershipMoves(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		joining := w.classicClient("").join()
		w.log.Elect(0, false)
		w.requireCode(kerr.NotCoordinator, (<-joining).ErrorCode)
	})
}
