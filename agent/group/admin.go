package group

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/wire/kafkaerr"
)

// Summary is a group at a glance.
type Summary struct {
	ID string
	// Type is classic or consumer. ProtocolType is empty for a group that only holds offsets.
	Type, ProtocolType, State string
	Members                   int
	// Offsets are the committed ones, by topic and partition.
	Offsets []Offset
}

// List returns the groups that this agent coordinates, by id, without their offsets.
func (c *Coordinator) List(ctx context.Context) ([]Summary, error) { return c.summaries(ctx, false) }

// Summaries is List with each group's offsets, from which its lag follows.
func (c *Coordinator) Summaries(ctx context.Context) ([]Summary, error) {
	return c.summaries(ctx, true)
}

// SummariesOf is Summaries for one id. It is empty unless the group exists and this agent coordinates it.
func (c *Coordinator) SummariesOf(ctx context.Context, id string) ([]Summary, error) {
	list, err := do(ctx, c, id, func(s *shard, _ *coordinator.Op) ([]Summary, error) {
		if g := s.groups[id]; g != nil {
			return []Summary{s.summarize(g, true)}, nil
		}
		return nil, nil
	})
	if code := kafkaerr.Code(err); code == kerr.NotCoordinator.Code || code == kerr.InvalidGroupID.Code {
		return nil, nil
	}
	return list, err
}

func (s *shard) summarize(g *group, withOffsets bool) Summary {
	summary := Summary{ID: g.id, Type: typeClassic, ProtocolType: g.classic.protocolType, State: g.classic.state, Members: g.memberCount()}
	if g.consumer != nil {
		summary.Type, summary.ProtocolType, summary.State = typeConsumer, consumerProtocol, g.consumer.state()
	}
	if withOffsets {
		summary.Offsets = g.committed(s.cluster())
	}
	return summary
}

func (c *Coordinator) summaries(ctx context.Context, withOffsets bool) ([]Summary, error) {
	var list []Summary
	err := c.eachShard(ctx, func(s *shard, _ *coordinator.Op) {
		for _, g := range s.groups {
			list = append(list, s.summarize(g, withOffsets))
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list, func(a, b Summary) int { return cmp.Compare(a.ID, b.ID) })
	return list, nil
}

// Delete removes a group without members, and its offsets.
func (c *Coordinator) Delete(ctx context.Context, id string) error {
	_, err := do(ctx, c, id, func(s *shard, op *coordinator.Op) (struct{}, error) {
		g := s.groups[id]
		switch {
		case g == nil:
			return struct{}{}, errNoSuchGroup(id)
		case !g.empty():
			return struct{}{}, kafkaerr.New(kerr.NonEmptyGroup, "group %s has members; stop them first", id)
		}
		return struct{}{}, s.remove(op, g)
	})
	return err
}

// DescribeClassic describes a classic group. Any other is Dead, with GROUP_ID_NOT_FOUND.
func (c *Coordinator) DescribeClassic(ctx context.Context, id string) kmsg.DescribeGroupsResponseGroup {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group = id
	filled, err := do(ctx, c, id, func(s *shard, _ *coordinator.Op) (kmsg.DescribeGroupsResponseGroup, error) {
		switch g := s.groups[id]; {
		case g == nil:
			return described, errNoSuchGroup(id)
		case g.consumer != nil:
			return described, kafkaerr.New(kerr.GroupIDNotFound, "Group %s is not a classic group.", id)
		default:
			return g.classic.describe(described), nil
		}
	})
	if err == nil {
		return filled
	}
	described.ErrorCode, described.ErrorMessage = kafkaerr.Code(err), kafkaerr.Message(err)
	if described.ErrorCode == kerr.GroupIDNotFound.Code {
		described.State = stateDead
	}
	return described
}

func (c *classicGroup) describe(d kmsg.DescribeGroupsResponseGroup) kmsg.DescribeGroupsResponseGroup {
	d.State, d.ProtocolType = c.state, c.protocolType
	for _, m := range inOrder(c.members) {
		member := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: m.host}
		if member.MemberAssignment = m.assignment; c.state == stateStable {
			d.Protocol, member.ProtocolMetadata = c.protocol, m.protocols.metadata(c.protocol)
		}
		d.Members = append(d.Members, member)
	}
	return d
}

// DescribeConsumer describes a group on the consumer protocol. Any other gives GROUP_ID_NOT_FOUND.
func (c *Coordinator) DescribeConsumer(ctx context.Context, id string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	if id == "" {
		return kmsg.ConsumerGroupDescribeResponseGroup{}, errEmptyGroupID
	}
	return do(ctx, c, id, func(s *shard, op *coordinator.Op) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
		d := kmsg.NewConsumerGroupDescribeResponseGroup()
		group, err := s.consumerGroup(op, id, false)
		if err != nil {
			return d, err
		}
		cluster := s.cluster()
		d.Group, d.State, d.Epoch, d.AssignmentEpoch = id, group.state(), group.epoch, group.targetEpoch
		d.AssignorName = group.assignorName(cluster.Config())
		for _, m := range inOrder(group.members) {
			member := kmsg.ConsumerGroupDescribeResponseGroupMember{
				MemberID: m.id, InstanceID: m.instanceID, RackID: orNil(m.rack), MemberEpoch: m.epoch, ClientID: m.clientID, ClientHost: m.host,
				SubscribedTopics: m.topics, SubscribedTopicRegex: new(m.regex), MemberType: 1,
				Assignment: describeAssignment(cluster, m.held()), TargetAssignment: describeAssignment(cluster, group.targets[m.id]),
			}
			if m.isClassic() {
				member.MemberType = 0
			}
			d.Members = append(d.Members, member)
		}
		return d, nil
	})
}

func describeAssignment(cluster Cluster, a assignment) kmsg.Assignment {
	var described kmsg.Assignment
	for _, t := range a.byTopic() {
		if topic, ok := cluster.TopicByID(t.id); ok {
			described.TopicPartitions = append(described.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: t.id, Topic: topic.Name, Partitions: t.partitions})
		}
	}
	return described
}
