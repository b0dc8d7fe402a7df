package group

import (
	"bytes"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/wire/kafkaerr"
)

// SyncGroup waits for the leader's assignment and returns the member's share.
func (c *Coordinator) SyncGroup(ctx context.Context, request *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	response, err := await(ctx, c, request.Group, func(s *shard, op *coordinator.Op, reply syncReply) {
		g, err := s.groupOfMember(request.Group)
		switch {
		case err != nil:
			reply.Send(op, nil, err)
		case g.consumer != nil:
			response, err := g.consumer.syncClassic(op, request)
			reply.Send(op, response, err)
		default:
			g.classic.sync(op, request, reply)
		}
	})
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		// Clients do not expect that code here, and an unfinished generation does not survive the load.
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		response = &kmsg.SyncGroupResponse{ErrorCode: kafkaerr.Code(err)}
	}
	response.Version = request.Version
	return response
}

// groupOfMember finds the group that a request claims membership of.
func (s *shard) groupOfMember(id string) (*group, error) {
	if id == "" {
		return nil, errEmptyGroupID
	}
	if s.groups[id] == nil {
		return nil, kerr.UnknownMemberID
	}
	return s.groups[id], nil
}

// contradicts reports whether a request states a value other than the actual one.
func contradicts(stated *string, actual string) bool { return stated != nil && *stated != actual }

func (c *classicGroup) sync(op *coordinator.Op, request *kmsg.SyncGroupRequest, reply syncReply) {
	m, err := c.current(request.MemberID, request.InstanceID, request.Generation)
	switch {
	case err != nil:
		reply.Send(op, nil, err)
	case contradicts(request.ProtocolType, c.protocolType) || contradicts(request.Protocol, c.protocol):
		reply.Send(op, nil, kerr.InconsistentGroupProtocol)
	case c.state == statePreparing:
		reply.Send(op, nil, kerr.RebalanceInProgress)
	default:
		m.answerSync(op, nil, kerr.RebalanceInProgress)
		m.sync, m.owesSync = reply, false
		if c.state == stateStable {
			c.giveAssignment(op, m)
		} else if m.id == c.leader {
			c.assign(op, request.GroupAssignment)
		}
	}
}

func (c *classicGroup) assign(op *coordinator.Op, shares []kmsg.SyncGroupRequestGroupAssignment) {
	for _, m := range c.members {
		m.assignment = nil
	}
	for _, share := range shares {
		if m := c.members[share.MemberID]; m != nil {
			m.assignment = bytes.Clone(share.MemberAssignment)
		}
	}
	c.changedMs = op.Now.UnixMilli()
	if err := op.Store(c.record()); err != nil {
		c.abandonSync(op, err)
		c.rebalance(op, "the assignment could not be stored: "+err.Error())
		return
	}
	c.become(op, stateStable)
	c.shard.metrics.classicRebalances.Inc()
	for _, m := range c.members {
		c.giveAssignment(op, m)
	}
}

func (c *classicGroup) giveAssignment(op *coordinator.Op, m *classicMember) {
	if m.sync != nil {
		m.answerSync(op, &kmsg.SyncGroupResponse{ProtocolType: new(c.protocolType), Protocol: new(c.protocol), MemberAssignment: m.assignment}, nil)
		c.keepAlive(op, m)
	}
}

// Heartbeat keeps a classic member's session alive, and tells it when to rejoin.
func (c *Coordinator) Heartbeat(ctx context.Context, request *kmsg.HeartbeatRequest) error {
	_, err := do(ctx, c, request.Group, func(s *shard, op *coordinator.Op) (struct{}, error) {
		g, err := s.groupOfMember(request.Group)
		switch {
		case err != nil:
			return struct{}{}, err
		case g.consumer != nil:
			return struct{}{}, g.consumer.heartbeatClassic(op, request)
		default:
			return struct{}{}, g.classic.heartbeat(op, request)
		}
	})
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		// Sessions start afresh once the group is loaded.
		return nil
	}
	return err
}

func (c *classicGroup) heartbeat(op *coordinator.Op, request *kmsg.HeartbeatRequest) error {
	m, err := c.current(request.MemberID, request.InstanceID, request.Generation)
	if err != nil {
		return err
	}
	c.keepAlive(op, m)
	if c.state == statePreparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// LeaveGroup removes members. It returns one error for each, or one for all.
func (c *Coordinator) LeaveGroup(ctx context.Context, id string, leavers []kmsg.LeaveGroupRequestMember) ([]error, error) {
	if id == "" {
		return nil, errEmptyGroupID
	}
	return do(ctx, c, id, func(s *shard, op *coordinator.Op) ([]error, error) {
		g := s.groups[id]
		switch {
		case g == nil:
			return newClassicGroup(s, id).leave(op, leavers), nil
		case g.consumer != nil:
			return g.consumer.leaveClassic(op, leavers), nil
		default:
			return g.classic.leave(op, leavers), nil
		}
	})
}

func (c *classicGroup) leave(op *coordinator.Op, leavers []kmsg.LeaveGroupRequestMember) []error {
	errs, before := make([]error, len(leavers)), len(c.members)
	for i, leaver := range leavers {
		if _, invited := c.invited[leaver.MemberID]; invited {
			c.uninvite(op, leaver.MemberID)
		} else if m, err := identifyLeaver(c.members, c.instances, leaver); err != nil {
			errs[i] = err
		} else {
			c.drop(op, m, kerr.UnknownMemberID)
		}
	}
	if len(c.members) < before {
		c.rebalance(op, "a member left")
	}
	c.completeJoinIfReady(op)
	return errs
}
