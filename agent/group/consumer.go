package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/wire/kafkaerr"
)

// consumerGroup is a group on KIP-848's protocol. A change of members, subscriptions or topics raises epoch; the assignor then
// makes targets for that epoch; and each member moves to its target by itself, giving partitions up before it gets new ones.
//
// Operations change the group in place, note the matching records in unsaved, and end with save.
type consumerGroup struct {
	shard *shard
	group *group
	id    string

	epoch       int32
	topicsHash  int64
	targetEpoch int32
	// targetMs is when the targets were made, or when the last member left.
	targetMs int64
	members  map[string]*consumerMember
	targets  map[string]assignment
	regexes  map[string]*regexMatch

	// The rest is derived from the above.
	instances map[string]*consumerMember
	owners    map[partitionID]*consumerMember
	// topicReaders and regexReaders count the members that subscribe to each.
	topicReaders, regexReaders map[string]int
	classicMembers             int
	support                    support
	// hashedVersion is the Cluster.TopicsVersion at which topicsHash was last checked.
	hashedVersion uint64
	unsaved       []coordinator.Record
}

type consumerMember struct {
	identity
	subscription
	progress
}

// subscription is what a member has said of itself.
type subscription struct {
	// topics is sorted.
	topics                []string
	regex, assignor, rack string
	rebalanceTimeoutMs    int32
	// These two are set for a member that speaks the classic protocol.
	sessionTimeoutMs int32
	protocols        protocols
}

func (s subscription) sameTopics(other subscription) bool {
	return slices.Equal(s.topics, other.topics) && s.regex == other.regex
}

// progress is how far a member is on the way to its target.
type progress struct {
	epoch, previousEpoch int32
	state                memberState
	assigned, revoking   assignment
}

// held is all that the member may be reading: what it keeps, and what it has yet to give up.
func (p progress) held() assignment {
	held := assignment{}
	maps.Copy(held, p.assigned)
	maps.Copy(held, p.revoking)
	return held
}

type memberState int8

const (
	memberStable memberState = iota
	// memberRevoking has yet to confirm that it gave up partitions.
	memberRevoking
	// memberWaiting is owed partitions that others still hold.
	memberWaiting
)

// Member epochs with a meaning of their own.
const (
	joiningEpoch int32 = 0
	leavingEpoch int32 = -1
	// awayEpoch marks a static member that has stopped and keeps its partitions for one session.
	awayEpoch int32 = -2
	// firstEpoch keeps members of a new group from being given joiningEpoch.
	firstEpoch int32 = 1
)

func (m *consumerMember) isClassic() bool { return len(m.protocols) > 0 }

func newConsumerGroup(s *shard, g *group) *consumerGroup {
	return &consumerGroup{
		shard: s, group: g, id: g.id, epoch: firstEpoch, targetEpoch: firstEpoch,
		members: map[string]*consumerMember{}, targets: map[string]assignment{}, regexes: map[string]*regexMatch{},
		instances: map[string]*consumerMember{}, owners: map[partitionID]*consumerMember{},
		topicReaders: map[string]int{}, regexReaders: map[string]int{},
	}
}

// resume derives the indexes and starts the timers of a group that was loaded or converted.
func (c *consumerGroup) resume(op *coordinator.Op) {
	for _, m := range inOrder(c.members) {
		c.index(m, 1)
		c.setProgress(op, m, m.progress)
		c.keepAlive(op, m)
	}
}

// index counts a member's subscription in, with delta 1, or out, with -1.
func (c *consumerGroup) index(m *consumerMember, delta int) {
	count := func(readers map[string]int, name string) {
		if readers[name] += delta; readers[name] == 0 {
			delete(readers, name)
		}
	}
	for _, topic := range m.topics {
		count(c.topicReaders, topic)
	}
	if m.regex != "" {
		count(c.regexReaders, m.regex)
	}
	if m.isClassic() {
		c.classicMembers += delta
		c.support.add(m.protocols, delta)
	}
	if m.instanceID != nil && delta > 0 {
		c.instances[*m.instanceID] = m
	} else if m.instanceID != nil {
		delete(c.instances, *m.instanceID)
	}
}

func (c *consumerGroup) note(records ...coordinator.Record) {
	c.unsaved = append(c.unsaved, records...)
}

// save writes the operation's records as one batch. If that is refused, the changes are undone by loading the shard again.
func (c *consumerGroup) save(op *coordinator.Op) {
	if err := op.Store(c.unsaved...); err != nil {
		op.Reload(err)
	}
	c.unsaved = nil
}

func (c *consumerGroup) state() string {
	switch {
	case len(c.members) == 0:
		return stateEmpty
	case c.epoch > c.targetEpoch:
		return stateAssigning
	}
	for _, m := range c.members {
		if m.state != memberStable || m.epoch != c.targetEpoch {
			return stateReconciling
		}
	}
	return stateStable
}

func (c *consumerGroup) keepAlive(op *coordinator.Op, m *consumerMember) {
	timeout := millis(m.sessionTimeoutMs)
	if !m.isClassic() {
		timeout = c.shard.cluster().Timing(c.id).SessionTimeout
	}
	op.After(timerKey{sessionTimer, m}, timeout, func(op *coordinator.Op) { c.fence(op, "its session timed out", m) })
}

// setDeadline gives a member its rebalance timeout for a step, unless the time for that step is already running.
func (c *consumerGroup) setDeadline(op *coordinator.Op, purpose timerPurpose, m *consumerMember, reason string) {
	if key := (timerKey{purpose, m}); !op.Scheduled(key) {
		op.After(key, millis(m.rebalanceTimeoutMs), func(op *coordinator.Op) { c.fence(op, reason, m) })
	}
}

func (m *consumerMember) cancelTimers(op *coordinator.Op) {
	for _, purpose := range []timerPurpose{sessionTimer, joinTimer, syncTimer, revokeTimer} {
		op.Cancel(timerKey{purpose, m})
	}
}

// drop takes a member out and frees its partitions.
func (c *consumerGroup) drop(op *coordinator.Op, m *consumerMember) {
	c.setProgress(op, m, progress{})
	m.cancelTimers(op)
	c.index(m, -1)
	delete(c.members, m.id)
	delete(c.targets, m.id)
	c.note(c.memberTombstones(m.id)...)
}

// fence removes members and saves the group.
func (c *consumerGroup) fence(op *coordinator.Op, reason string, members ...*consumerMember) {
	for _, m := range members {
		c.shard.logger.Info("removing a member from its group", "group", c.id, "member", m.id, "reason", reason)
		c.drop(op, m)
		c.forgetRegex(m.regex)
	}
	if c.canDowngrade() {
		c.downgrade(op, true)
		return
	}
	c.advanceEpoch(c.shard.cluster(), true)
	if len(c.members) == 0 {
		c.targetEpoch, c.targetMs = c.epoch, op.Now.UnixMilli()
		c.note(c.targetEpochRecord())
	}
	c.save(op)
}

// enrol returns the member that joins under an id: the one that has it, a new one, or the heir of a static member.
func (c *consumerGroup) enrol(op *coordinator.Op, id string, instanceID *string) (*consumerMember, error) {
	m := c.members[id]
	var old *consumerMember
	if instanceID != nil {
		old = c.instances[*instanceID]
	}
	switch limit := c.shard.cluster().Config().MaxConsumerMembers; {
	case m != nil && instanceID != nil && m != old:
		return nil, kafkaerr.New(kerr.FencedInstanceID, "member %s is in the group under another instance id; join with a new member id", id)
	case m != nil:
		return m, nil
	case old == nil && len(c.members) >= limit:
		return nil, kafkaerr.New(kerr.GroupMaxSizeReached, "The consumer group has reached its maximum capacity of %d members.", limit)
	}
	m = &consumerMember{identity: identity{id: id, instanceID: instanceID}}
	var inherited progress
	if old != nil {
		m.subscription, c.targets[id] = old.subscription, c.targets[old.id]
		inherited = progress{state: old.state, assigned: old.assigned, revoking: old.revoking}
		c.drop(op, old)
		c.note(c.targetRecord(id))
	}
	c.members[id] = m
	c.index(m, 1)
	c.setProgress(op, m, inherited)
	c.note(c.memberRecord(m), c.assignmentRecord(m))
	return m, nil
}

// update takes in what a member now says, and moves the group and the member on. owned is nil if the member did not say.
func (c *consumerGroup) update(op *coordinator.Op, m *consumerMember, client Client, next subscription, owned assignment) {
	cluster, old := c.shard.cluster(), m.subscription
	resubscribed := !old.sameTopics(next)
	var formerAssignor string
	if old.assignor != next.assignor {
		formerAssignor = c.assignorName(cluster.Config())
	}
	if resubscribed || formerAssignor != "" || old.rack != next.rack || old.rebalanceTimeoutMs != next.rebalanceTimeoutMs || m.clientID != client.ID ||
		m.host != client.Host || old.sessionTimeoutMs != next.sessionTimeoutMs || !old.protocols.equal(next.protocols) {
		c.index(m, -1)
		m.subscription, m.clientID, m.host = next, client.ID, client.Host
		c.index(m, 1)
		c.note(c.memberRecord(m))
		c.forgetRegex(old.regex)
	}
	revoted := formerAssignor != "" && formerAssignor != c.assignorName(cluster.Config())
	// As in Kafka, a newcomer is given the topics that it names first, and its expression waits for the next heartbeat.
	namesFirst := len(old.topics) == 0 && old.regex == "" && len(m.topics) > 0
	rematched := !namesFirst && c.matchRegex(op, cluster, m.regex, client)
	c.refreshTargets(op, cluster, rematched || resubscribed || revoted)
	c.reconcile(op, cluster, m, owned, resubscribed)
	c.keepAlive(op, m)
}

// admitCommit accepts an earlier epoch for partitions that the member has held since then (KIP-1251).
func (c *consumerGroup) admitCommit(commit *Commit) error {
	m := c.members[commit.MemberID]
	switch {
	case m == nil:
		return kerr.UnknownMemberID
	case commit.Transaction == nil && !m.isClassic() && !commit.knowsMemberEpochs():
		return kerr.UnsupportedVersion
	case commit.Generation == m.epoch:
		return nil
	case commit.Generation > m.epoch:
		return m.errWrongEpoch()
	}
	for _, o := range commit.Offsets {
		p := partitionID{o.TopicID, o.Partition}
		if !o.tooLarge(c.shard.cluster().Config()) && (c.owners[p] != m || commit.Generation < max(m.assigned[p], m.revoking[p])) {
			return m.errWrongEpoch()
		}
	}
	return nil
}

func (c *consumerGroup) admitFetch(memberID string, epoch int32) error {
	m := c.members[memberID]
	if m == nil {
		return kerr.UnknownMemberID
	}
	if epoch != m.epoch {
		return m.errWrongEpoch()
	}
	return nil
}

func (m *consumerMember) errWrongEpoch() error {
	if m.isClassic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
