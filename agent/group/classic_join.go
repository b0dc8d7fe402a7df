package group

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/wire/kafkaerr"
)

const (
	// firstJoinTimeout bounds a newcomer's wait. Old clients retry a join under a new id, and would pile up in a long rebalance.
	firstJoinTimeout = 5 * time.Minute
	maxProtocols     = 100
	maxInvited       = 100_000
	// maxIDPrefixBytes is how much of a client or instance id goes into a member id.
	maxIDPrefixBytes = 1024
)

// JoinGroup waits until the member is in a generation.
func (c *Coordinator) JoinGroup(ctx context.Context, client Client, request *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	response, err := c.join(ctx, client, *request)
	if err != nil {
		response = refusedJoin(request.MemberID, err)
	}
	if response.Protocol == nil && request.Version < 7 {
		response.Protocol = new("")
	}
	response.Version = request.Version
	return response
}

func refusedJoin(memberID string, err error) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: kafkaerr.Code(err), Generation: -1, MemberID: memberID}
}

func (c *Coordinator) join(ctx context.Context, client Client, request kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	if err := checkJoin(&request, c.cluster().Config()); err != nil {
		return nil, err
	}
	request.Protocols = keepProtocols(request.Protocols)
	if request.Version == 0 {
		request.RebalanceTimeoutMillis = request.SessionTimeoutMillis
	}
	return await(ctx, c, request.Group, func(s *shard, op *coordinator.Op, reply joinReply) {
		if err := s.join(op, client, &request, reply); err != nil {
			reply.Send(op, nil, err)
		}
	})
}

func checkJoin(request *kmsg.JoinGroupRequest, config *Config) error {
	if request.Group == "" {
		return errEmptyGroupID
	}
	if timeout := millis(request.SessionTimeoutMillis); timeout < config.MinSessionTimeout || timeout > config.MaxSessionTimeout {
		return kerr.InvalidSessionTimeout
	}
	if len(request.Protocols) > maxProtocols {
		return kerr.InconsistentGroupProtocol
	}
	names := []string{request.MemberID, orEmpty(request.InstanceID), request.ProtocolType}
	for _, p := range request.Protocols {
		names = append(names, p.Name)
	}
	return checkNames(names...)
}

func (s *shard) join(op *coordinator.Op, client Client, request *kmsg.JoinGroupRequest, reply joinReply) error {
	g := s.groups[request.Group]
	if g != nil && g.consumer != nil && !g.empty() {
		response, err := g.consumer.joinClassic(op, client, request)
		if err != nil {
			response = refusedJoin("", err)
		}
		reply.Send(op, response, nil)
		return nil
	}
	if request.MemberID != "" && (g == nil || g.consumer != nil) {
		return kerr.UnknownMemberID
	}
	g, err := s.open(request.Group)
	if err != nil {
		return err
	}
	if g.consumer != nil {
		// Until a generation is stored, this record keeps the time from which the offsets' retention runs.
		g.classic.protocolType, g.classic.changedMs = consumerProtocol, g.emptySinceMs()
		if err := op.Append(append(g.consumer.tombstones(), g.classic.record())...); err != nil {
			g.classic = newClassicGroup(s, g.id)
			return err
		}
	}
	return g.classic.join(op, client, request, reply)
}

func newMemberID(client Client, instanceID *string) string {
	prefix := cmp.Or(orEmpty(instanceID), client.ID)
	return strings.ToValidUTF8(prefix[:min(len(prefix), maxIDPrefixBytes)], "") + "-" + uuid.NewString()
}

// needsInvitation reports whether a joining member must first come back with an id, so that its retries add no members.
func needsInvitation(request *kmsg.JoinGroupRequest) bool {
	return request.MemberID == "" && request.InstanceID == nil && request.Version >= 4
}

func (c *classicGroup) join(op *coordinator.Op, client Client, request *kmsg.JoinGroupRequest, reply joinReply) error {
	known := c.members[request.MemberID]
	if request.MemberID == "" && request.InstanceID != nil {
		known = c.instances[*request.InstanceID]
	}
	if !c.hasRoom(known, request.Protocols) {
		c.uninvite(op, request.MemberID)
		if known != nil {
			c.drop(op, known, kerr.GroupMaxSizeReached)
		}
		c.completeJoinIfReady(op)
		reply.Send(op, refusedJoin("", kerr.GroupMaxSizeReached), nil)
		return nil
	}
	if !c.supports(request) {
		return kerr.InconsistentGroupProtocol
	}
	_, invited := c.invited[request.MemberID]
	switch {
	case needsInvitation(request) && len(c.invited) >= maxInvited:
		return kerr.CoordinatorNotAvailable
	case needsInvitation(request):
		id := newMemberID(client, nil)
		put(&c.invited, id, struct{}{})
		op.After(invitation{c, id}, millis(request.SessionTimeoutMillis), func(op *coordinator.Op) {
			c.uninvite(op, id)
			c.completeJoinIfReady(op)
		})
		reply.Send(op, refusedJoin(id, kerr.MemberIDRequired), nil)
	case request.MemberID == "" && known != nil:
		c.replaceStatic(op, known, client, request, reply)
	case request.MemberID == "":
		c.admit(op, newMemberID(client, request.InstanceID), client, request, reply)
	case invited && request.InstanceID == nil:
		c.uninvite(op, request.MemberID)
		c.admit(op, request.MemberID, client, request, reply)
	default:
		return c.rejoin(op, request, reply)
	}
	return nil
}

// supports reports whether a joining member has a protocol in common with all the others.
func (c *classicGroup) supports(request *kmsg.JoinGroupRequest) bool {
	if c.state == stateEmpty {
		return request.ProtocolType != "" && len(request.Protocols) > 0
	}
	return request.ProtocolType == c.protocolType && c.support.firstCommon(request.Protocols, len(c.members)) >= 0
}

// hasRoom applies group.max.size and maxOfferedBytes. During a rebalance the places go to those who join first.
func (c *classicGroup) hasRoom(known *classicMember, offered protocols) bool {
	var replaced protocols
	if known != nil {
		replaced = known.protocols
	}
	if !c.support.fits(offered, replaced) {
		return false
	}
	limit := c.shard.cluster().Config().MaxClassicMembers
	if c.state == statePreparing {
		return (known != nil && known.join != nil) || c.joined < limit
	}
	return known != nil || len(c.members) < limit
}

func (c *classicGroup) uninvite(op *coordinator.Op, id string) {
	delete(c.invited, id)
	op.Cancel(invitation{c, id})
}

func (c *classicGroup) admit(op *coordinator.Op, id string, client Client, request *kmsg.JoinGroupRequest, reply joinReply) {
	m := &classicMember{identity: identity{id, request.InstanceID, client.ID, client.Host}, fresh: true}
	c.protocolType, c.newcomer = request.ProtocolType, true
	c.add(m)
	c.enter(op, m, request, reply)
	c.expireAfter(op, m, firstJoinTimeout)
	c.rebalance(op, id+" joined")
}

// enter records that a member waits to join, with what it now offers.
func (c *classicGroup) enter(op *coordinator.Op, m *classicMember, request *kmsg.JoinGroupRequest, reply joinReply) {
	c.support.add(m.protocols, -1)
	m.protocols, m.sessionTimeoutMs, m.rebalanceTimeoutMs = request.Protocols, request.SessionTimeoutMillis, request.RebalanceTimeoutMillis
	c.support.add(m.protocols, 1)
	c.answerJoin(op, m, nil, kerr.RebalanceInProgress)
	m.join = reply
	c.joined++
}

func (c *classicGroup) rejoin(op *coordinator.Op, request *kmsg.JoinGroupRequest, reply joinReply) error {
	m, err := identify(c.members, c.instances, request.MemberID, request.InstanceID)
	if err != nil {
		return err
	}
	// An unchanged member only missed its answer. A stable group's leader, though, rejoins when its topics have changed.
	if m.protocols.equal(request.Protocols) && (c.state == stateCompleting || (c.state == stateStable && m.id != c.leader)) {
		reply.Send(op, c.joinResponse(m), nil)
		return nil
	}
	c.enter(op, m, request, reply)
	c.rebalance(op, m.id+" joined again")
	return nil
}

// replaceStatic gives a restarted static member the place and the partitions of its earlier self, which is fenced.
func (c *classicGroup) replaceStatic(op *coordinator.Op, old *classicMember, client Client, request *kmsg.JoinGroupRequest, reply joinReply) {
	m := &classicMember{
		identity:   identity{newMemberID(client, request.InstanceID), request.InstanceID, client.ID, client.Host},
		assignment: old.assignment,
	}
	formerLeader := c.leader
	c.drop(op, old, kerr.FencedInstanceID)
	c.add(m)
	c.enter(op, m, request, reply)
	c.keepAlive(op, m)
	// While the leader is assigning, its result would name the old id and leave the new one without partitions.
	if c.state != stateStable || c.electProtocol() != c.protocol {
		c.rebalance(op, m.id+" restarted")
		return
	}
	if err := op.Store(c.record()); err != nil {
		op.Reload(err)
		return
	}
	response := c.joinResponse(m)
	if request.Version >= 9 {
		response.SkipAssignment = m.id == c.leader
	} else {
		// An older client that took itself for the leader would make an assignment that a stable group ignores.
		response.LeaderID, response.Members = formerLeader, nil
	}
	c.answerJoin(op, m, response, nil)
}
