package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
)

// classicGroup is a group whose leader, a client, makes the assignment. It is stored when a generation becomes stable or empty.
//
//	Empty -> PreparingRebalance -> CompletingRebalance -> Stable, and from the last two back to PreparingRebalance
type classicGroup struct {
	shard *shard
	id    string

	state                          string
	changedMs                      int64
	generation                     int32
	protocolType, protocol, leader string

	members, instances map[string]*classicMember
	support            support
	// invited holds the ids handed out with MEMBER_ID_REQUIRED that have not come back yet.
	invited map[string]struct{}
	// joined counts the members whose JoinGroup is waiting.
	joined int
	// gathering is set during the delay of a first rebalance; newcomer, when a member arrived in its latest period.
	gathering, newcomer bool
}

type classicMember struct {
	identity
	sessionTimeoutMs, rebalanceTimeoutMs int32
	protocols                            protocols
	assignment                           []byte

	join joinReply
	sync syncReply
	// fresh is set until the member has been in a generation; owesSync, from each join until its SyncGroup.
	fresh, owesSync bool
}

type (
	joinReply = coordinator.Reply[*kmsg.JoinGroupResponse]
	syncReply = coordinator.Reply[*kmsg.SyncGroupResponse]
)

// invitation names the timer of an invited id.
type invitation struct {
	group *classicGroup
	id    string
}

func newClassicGroup(s *shard, id string) *classicGroup {
	return &classicGroup{shard: s, id: id, state: stateEmpty}
}

func (c *classicGroup) become(op *coordinator.Op, state string) {
	c.state, c.changedMs = state, op.Now.UnixMilli()
}

func (c *classicGroup) add(m *classicMember) {
	put(&c.members, m.id, m)
	if m.instanceID != nil {
		put(&c.instances, *m.instanceID, m)
	}
	if c.leader == "" {
		c.leader = m.id
	}
	c.support.add(m.protocols, 1)
}

// drop takes a member out and fails its waiting requests. The caller moves the group on.
func (c *classicGroup) drop(op *coordinator.Op, m *classicMember, cause error) {
	c.answerJoin(op, m, nil, cause)
	m.answerSync(op, nil, cause)
	op.Cancel(timerKey{sessionTimer, m})
	delete(c.members, m.id)
	if m.instanceID != nil {
		delete(c.instances, *m.instanceID)
	}
	if c.leader == m.id {
		c.leader = ""
	}
	c.support.add(m.protocols, -1)
}

func (c *classicGroup) answerJoin(op *coordinator.Op, m *classicMember, response *kmsg.JoinGroupResponse, err error) {
	if m.join != nil {
		m.join.Send(op, response, err)
		m.join = nil
		c.joined--
	}
}

func (m *classicMember) answerSync(op *coordinator.Op, response *kmsg.SyncGroupResponse, err error) {
	if m.sync != nil {
		m.sync.Send(op, response, err)
		m.sync = nil
	}
}

// resume starts the sessions of a group that was loaded or converted.
func (c *classicGroup) resume(op *coordinator.Op) {
	for _, m := range inOrder(c.members) {
		c.keepAlive(op, m)
	}
	if len(c.members) > c.shard.cluster().Config().MaxClassicMembers {
		c.rebalance(op, "it has more members than group.max.size")
	}
}

func (c *classicGroup) cancelTimers(op *coordinator.Op) {
	op.Cancel(timerKey{joinTimer, c})
	op.Cancel(timerKey{syncTimer, c})
	for _, m := range c.members {
		op.Cancel(timerKey{sessionTimer, m})
	}
	for id := range c.invited {
		op.Cancel(invitation{c, id})
	}
}

func (c *classicGroup) keepAlive(op *coordinator.Op, m *classicMember) {
	c.expireAfter(op, m, millis(m.sessionTimeoutMs))
}

func (c *classicGroup) expireAfter(op *coordinator.Op, m *classicMember, delay time.Duration) {
	op.After(timerKey{sessionTimer, m}, delay, func(op *coordinator.Op) {
		// A member that waits for an answer cannot send heartbeats. Its session starts again with the answer.
		if m.fresh || (m.join == nil && m.sync == nil) {
			c.drop(op, m, kerr.UnknownMemberID)
			c.rebalance(op, "the session of "+m.id+" timed out")
		}
	})
}

func (c *classicGroup) rebalanceTimeout() time.Duration {
	var longestMs int32
	for _, m := range c.members {
		longestMs = max(longestMs, m.rebalanceTimeoutMs)
	}
	return millis(longestMs)
}

// rebalance begins a rebalance unless one is gathering joins already, and ends that phase if nobody is missing.
func (c *classicGroup) rebalance(op *coordinator.Op, reason string) {
	if c.state != statePreparing {
		c.shard.logger.Info("rebalancing a group", "group", c.id, "generation", c.generation, "reason", reason)
		c.abandonSync(op, kerr.RebalanceInProgress)
		if c.state == stateEmpty {
			delay := c.shard.cluster().Config().InitialRebalanceDelay
			c.gather(op, delay, c.rebalanceTimeout()-delay)
		} else {
			op.After(timerKey{joinTimer, c}, c.rebalanceTimeout(), c.completeJoin)
		}
		c.become(op, statePreparing)
	}
	c.completeJoinIfReady(op)
}

func (c *classicGroup) abandonSync(op *coordinator.Op, cause error) {
	op.Cancel(timerKey{syncTimer, c})
	for _, m := range c.members {
		m.owesSync = false
		if c.state == stateCompleting {
			m.assignment = nil
		}
		if m.sync != nil {
			m.answerSync(op, nil, cause)
			c.keepAlive(op, m)
		}
	}
}

// gather holds the first rebalance back for as long as members keep arriving, so that a fleet starting together needs only one.
func (c *classicGroup) gather(op *coordinator.Op, delay, remaining time.Duration) {
	c.gathering, c.newcomer = true, false
	op.After(timerKey{joinTimer, c}, delay, func(op *coordinator.Op) {
		if c.newcomer && remaining > 0 {
			c.gather(op, min(delay, remaining), remaining-delay)
		} else {
			c.completeJoin(op)
		}
	})
}

func (c *classicGroup) completeJoinIfReady(op *coordinator.Op) {
	if c.state == statePreparing && !c.gathering && c.joined == len(c.members) && len(c.invited) == 0 {
		c.completeJoin(op)
	}
}

// completeJoin forms the next generation from the members that have joined and the static ones.
func (c *classicGroup) completeJoin(op *coordinator.Op) {
	op.Cancel(timerKey{joinTimer, c})
	c.gathering = false
	for _, m := range inOrder(c.members) {
		if m.join == nil && m.instanceID == nil {
			c.drop(op, m, kerr.UnknownMemberID)
		}
	}
	if len(c.members) > 0 && c.joined == 0 {
		// Only absent static members are left. Their sessions will run out if they stay away.
		op.After(timerKey{joinTimer, c}, max(c.rebalanceTimeout(), time.Second), c.completeJoin)
		return
	}
	c.generation++
	if len(c.members) == 0 {
		c.protocol = ""
		c.become(op, stateEmpty)
		if err := op.Store(c.record()); err != nil {
			// The log keeps the last generation, whose members time out again after an election.
			c.shard.logger.Warn("cannot record that a group is empty", "group", c.id, "error", err)
		}
		return
	}
	members := inOrder(c.members)
	for _, m := range members {
		if leader := c.members[c.leader]; leader == nil || leader.join == nil {
			c.leader = m.id
		}
	}
	c.protocol = c.electProtocol()
	c.become(op, stateCompleting)
	for _, m := range members {
		c.answerJoin(op, m, c.joinResponse(m), nil)
		m.fresh, m.owesSync = false, true
		c.keepAlive(op, m)
	}
	op.After(timerKey{syncTimer, c}, c.rebalanceTimeout(), c.expireSync)
}

// expireSync removes the members that joined but never synced, however many heartbeats they sent.
func (c *classicGroup) expireSync(op *coordinator.Op) {
	before := len(c.members)
	for _, m := range inOrder(c.members) {
		if m.owesSync {
			c.drop(op, m, kerr.UnknownMemberID)
		}
	}
	if len(c.members) < before {
		c.rebalance(op, "members did not sync within the rebalance timeout")
	}
}

// electProtocol lets each member vote for its favourite among the protocols that all support.
func (c *classicGroup) electProtocol() string {
	votes := map[string]int{}
	for _, m := range c.members {
		votes[m.protocols[max(c.support.firstCommon(m.protocols, len(c.members)), 0)].Name]++
	}
	return winner(votes)
}

func (c *classicGroup) joinResponse(m *classicMember) *kmsg.JoinGroupResponse {
	response := &kmsg.JoinGroupResponse{
		Generation: c.generation, ProtocolType: new(c.protocolType), Protocol: new(c.protocol), LeaderID: c.leader, MemberID: m.id,
	}
	if m.id == c.leader {
		for _, other := range inOrder(c.members) {
			response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: other.protocols.metadata(c.protocol),
			})
		}
	}
	return response
}

// subscribedTopics is not known when the members are no consumers, or have no protocol yet.
func (c *classicGroup) subscribedTopics() (names map[string]bool, known bool) {
	for _, m := range c.members {
		subscription, err := readSubscription(m.protocols.metadata(c.protocol))
		if err != nil || c.protocolType != consumerProtocol {
			return nil, false
		}
		for _, topic := range subscription.Topics {
			put(&names, topic, true)
		}
	}
	return names, true
}

// current finds a member and checks that it is in this generation.
func (c *classicGroup) current(id string, instanceID *string, generation int32) (*classicMember, error) {
	m, err := identify(c.members, c.instances, id, instanceID)
	if err == nil && generation != c.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (c *classicGroup) admitCommit(op *coordinator.Op, commit *Commit) error {
	m, err := c.current(commit.MemberID, commit.InstanceID, commit.Generation)
	if err != nil || commit.Transaction != nil {
		return err
	}
	if c.state == stateCompleting {
		return kerr.RebalanceInProgress
	}
	c.keepAlive(op, m)
	return nil
}
