package group

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/wire/kafkaerr"
)

// upgrade turns a classic group into a consumer group. Its members keep their partitions and go on speaking the classic
// protocol. The caller saves.
func (s *shard) upgrade(op *coordinator.Op, g *group) (*consumerGroup, error) {
	old, c, cluster := g.classic, newConsumerGroup(s, g), s.cluster()
	if err := c.adopt(old, cluster); err != nil {
		return nil, kafkaerr.New(kerr.GroupIDNotFound, "Cannot upgrade classic group %s to consumer group because %v.", g.id, err)
	}
	old.cancelTimers(op)
	for _, m := range old.members {
		old.answerJoin(op, m, nil, kerr.RebalanceInProgress)
		m.answerSync(op, nil, kerr.RebalanceInProgress)
	}
	g.classic, g.consumer = newClassicGroup(s, g.id), c
	c.resume(op)
	// In the middle of a rebalance the hash stays stale, so that the next heartbeat raises the epoch and assigns.
	if old.state == stateStable {
		c.topicsHash = c.hashTopics(cluster)
	}
	if old.protocolType != "" {
		c.note(coordinator.Record{Key: groupKey(classicGroupRecord, g.id)})
	}
	c.note(c.snapshot()...)
	return c, nil
}

// adopt copies a classic group's members, or says why it cannot.
func (c *consumerGroup) adopt(old *classicGroup, cluster Cluster) error {
	switch config := cluster.Config(); {
	case old.state == stateEmpty:
		return nil
	case !config.AllowUpgrade:
		return errors.New("group.consumer.migration.policy forbids it")
	case old.protocolType != consumerProtocol:
		return errors.New("its members are not consumers")
	case len(old.members) >= config.MaxConsumerMembers:
		return errors.New("it would have more members than group.consumer.max.size")
	}
	c.epoch = max(old.generation, firstEpoch)
	c.targetEpoch = c.epoch
	taken := assignment{}
	for _, m := range inOrder(old.members) {
		said, _, err := classicSubscription(cluster, m.protocols, m.sessionTimeoutMs, m.rebalanceTimeoutMs)
		if err != nil {
			return errors.New("a member's subscription is malformed")
		}
		var share kmsg.ConsumerMemberAssignment
		if len(m.assignment) > 0 && (share.ReadFrom(m.assignment) != nil || len(share.UserData) > 0) {
			return errors.New("a member's assignment is malformed, or has data of a custom assignor that would be lost")
		}
		assigned := assignment{}
		for _, topic := range share.Topics {
			assigned.addNamed(cluster, topic.Topic, topic.Partitions, old.generation)
		}
		if assigned.overlaps(taken) {
			return errors.New("its assignor gives one partition to several members")
		}
		maps.Copy(taken, assigned)
		c.members[m.id] = &consumerMember{m.identity, said, progress{epoch: old.generation, previousEpoch: old.generation, assigned: assigned}}
		c.targets[m.id] = maps.Clone(assigned)
	}
	return nil
}

// classicSubscription reads what a classic member wants and what it holds.
func classicSubscription(cluster Cluster, offered protocols, sessionTimeoutMs, rebalanceTimeoutMs int32) (subscription, assignment, error) {
	embedded, err := readSubscription(offered[0].Metadata)
	owned := assignment{}
	// Only cooperative members hold anything while they join, and they say so under each protocol.
	for _, topic := range embedded.OwnedPartitions {
		owned.addNamed(cluster, topic.Topic, topic.Partitions, 0)
	}
	return subscription{
		topics: sortedSet(embedded.Topics), rack: orEmpty(embedded.Rack),
		rebalanceTimeoutMs: rebalanceTimeoutMs, sessionTimeoutMs: sessionTimeoutMs, protocols: offered,
	}, owned, err
}

// classicAssignment encodes partitions in the version that the member's subscription has.
func (m *consumerMember) classicAssignment(cluster Cluster, partitions assignment) []byte {
	embedded, _ := readSubscription(m.protocols[0].Metadata)
	share := kmsg.ConsumerMemberAssignment{Version: min(embedded.Version, newestEmbeddedVersion)}
	for _, t := range partitions.byTopic() {
		if topic, ok := cluster.TopicByID(t.id); ok {
			share.Topics = append(share.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic.Name, Partitions: t.partitions})
		}
	}
	return share.AppendTo(nil)
}

func (c *consumerGroup) canDowngrade() bool {
	config := c.shard.cluster().Config()
	return config.AllowDowngrade && c.classicMembers > 0 && c.classicMembers == len(c.members) && len(c.members) <= config.MaxClassicMembers
}

// downgrade turns a group with only classic members back into a classic group, and saves.
func (c *consumerGroup) downgrade(op *coordinator.Op, rebalance bool) {
	classic, cluster := newClassicGroup(c.shard, c.id), c.shard.cluster()
	classic.protocolType, classic.generation = consumerProtocol, c.targetEpoch
	classic.become(op, stateStable)
	for _, m := range inOrder(c.members) {
		m.cancelTimers(op)
		classic.add(&classicMember{
			identity: m.identity, sessionTimeoutMs: m.sessionTimeoutMs, rebalanceTimeoutMs: m.rebalanceTimeoutMs,
			protocols: m.protocols, assignment: m.classicAssignment(cluster, m.held()),
		})
	}
	classic.protocol = classic.electProtocol()
	if rebalance {
		// A stored generation loads as stable. Stored as one that no member is in, it makes them all rejoin after an election too.
		classic.generation++
	}
	c.note(append(c.tombstones(), classic.record())...)
	classic.generation = c.targetEpoch
	c.save(op)
	c.group.classic, c.group.consumer = classic, nil
	classic.resume(op)
	if rebalance {
		classic.rebalance(op, "the last member on the consumer protocol left")
	}
}

// joinClassic lets a classic member join a consumer group. It is answered at once, as a follower, with its epoch as the generation.
func (c *consumerGroup) joinClassic(op *coordinator.Op, client Client, request *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	cluster := c.shard.cluster()
	if config := cluster.Config(); (!config.AllowUpgrade && !config.AllowDowngrade) ||
		request.ProtocolType != consumerProtocol || c.support.firstCommon(request.Protocols, c.classicMembers) < 0 {
		return nil, kerr.InconsistentGroupProtocol
	}
	said, owned, err := classicSubscription(cluster, request.Protocols, request.SessionTimeoutMillis, request.RebalanceTimeoutMillis)
	if err != nil {
		return nil, kerr.InconsistentGroupProtocol
	}
	if needsInvitation(request) {
		return refusedJoin(randomMemberID(), kerr.MemberIDRequired), nil
	}
	if request.InstanceID != nil && request.MemberID != "" {
		if _, err := identify(c.members, c.instances, request.MemberID, request.InstanceID); err != nil {
			return nil, err
		}
	}
	known := c.members[request.MemberID]
	if request.InstanceID != nil {
		known = c.instances[*request.InstanceID]
	}
	var replaced protocols
	if known != nil {
		replaced = known.protocols
	}
	if !c.support.fits(request.Protocols, replaced) {
		return nil, kerr.GroupMaxSizeReached
	}
	m, err := c.enrol(op, cmp.Or(request.MemberID, randomMemberID()), request.InstanceID)
	if err != nil {
		return nil, err
	}
	c.update(op, m, client, said, owned)
	response := &kmsg.JoinGroupResponse{MemberID: m.id, Generation: m.epoch, ProtocolType: new(consumerProtocol), Protocol: new(m.protocols[0].Name)}
	if c.canDowngrade() {
		c.downgrade(op, c.state() != stateStable)
		response.Protocol = new(c.group.classic.protocol)
		return response, nil
	}
	op.Cancel(timerKey{joinTimer, m})
	op.Cancel(timerKey{syncTimer, m})
	c.setDeadline(op, syncTimer, m, "it did not sync within its rebalance timeout")
	c.save(op)
	return response, nil
}

// classicSender finds a member that speaks the classic protocol, and checks its generation.
func (c *consumerGroup) classicSender(id string, instanceID *string, generation int32) (*consumerMember, error) {
	m, err := identify(c.members, c.instances, id, instanceID)
	switch {
	case err != nil:
		return nil, err
	case !m.isClassic():
		return nil, kerr.UnknownMemberID
	case generation != m.epoch:
		return nil, kerr.IllegalGeneration
	}
	return m, nil
}

func (c *consumerGroup) demandRejoin(op *coordinator.Op, m *consumerMember) error {
	c.setDeadline(op, joinTimer, m, "it did not rejoin within its rebalance timeout")
	return kerr.RebalanceInProgress
}

func (c *consumerGroup) syncClassic(op *coordinator.Op, request *kmsg.SyncGroupRequest) (*kmsg.SyncGroupResponse, error) {
	m, err := c.classicSender(request.MemberID, request.InstanceID, request.Generation)
	if err != nil {
		return nil, err
	}
	offers := func(p kmsg.JoinGroupRequestProtocol) bool { return !contradicts(request.Protocol, p.Name) }
	if contradicts(request.ProtocolType, consumerProtocol) || !slices.ContainsFunc(m.protocols, offers) {
		return nil, kerr.InconsistentGroupProtocol
	}
	// A revoking member is behind by design: this answer is what tells it to give partitions up.
	if m.epoch < c.targetEpoch && m.state != memberRevoking {
		return nil, c.demandRejoin(op, m)
	}
	op.Cancel(timerKey{syncTimer, m})
	c.keepAlive(op, m)
	return &kmsg.SyncGroupResponse{
		ProtocolType: request.ProtocolType, Protocol: request.Protocol, MemberAssignment: m.classicAssignment(c.shard.cluster(), m.assigned),
	}, nil
}

func (c *consumerGroup) heartbeatClassic(op *coordinator.Op, request *kmsg.HeartbeatRequest) error {
	m, err := c.classicSender(request.MemberID, request.InstanceID, request.Generation)
	if err != nil {
		return err
	}
	c.keepAlive(op, m)
	// There may be no member on the consumer protocol whose heartbeat would do this.
	c.refreshTargets(op, c.shard.cluster(), false)
	c.save(op)
	if m.epoch < c.targetEpoch || m.state == memberRevoking || c.canTakeMore(m) {
		return c.demandRejoin(op, m)
	}
	return nil
}

func (c *consumerGroup) leaveClassic(op *coordinator.Op, leavers []kmsg.LeaveGroupRequestMember) []error {
	errs, leaving := make([]error, len(leavers)), map[string]*consumerMember{}
	for i, leaver := range leavers {
		var m *consumerMember
		if m, errs[i] = identifyLeaver(c.members, c.instances, leaver); m != nil {
			leaving[m.id] = m
		}
	}
	if len(leaving) > 0 {
		c.fence(op, "it left", inOrder(leaving)...)
	}
	return errs
}
