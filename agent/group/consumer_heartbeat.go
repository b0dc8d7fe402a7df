package group

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/wire/kafkaerr"
)

type (
	heartbeatRequest  = kmsg.ConsumerGroupHeartbeatRequest
	heartbeatResponse = kmsg.ConsumerGroupHeartbeatResponse
)

// resubscribePause holds back the answer that takes partitions from a member because it has just changed its subscription.
// librdkafka stalls for good if it is unsubscribed in the middle of a revocation, so a run of such calls is given time to end.
const resubscribePause = 50 * time.Millisecond

// ConsumerHeartbeat is all of KIP-848's protocol: joining, leaving, staying alive and following the assignment.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, client Client, request *heartbeatRequest) (*heartbeatResponse, error) {
	if err := checkHeartbeat(request, c.cluster().Config()); err != nil {
		return nil, err
	}
	answer, err := do(ctx, c, request.Group, func(s *shard, op *coordinator.Op) (heartbeatAnswer, error) {
		group, err := s.consumerGroup(op, request.Group, request.MemberEpoch == joiningEpoch)
		if err != nil {
			return heartbeatAnswer{}, err
		}
		defer group.save(op)
		if request.MemberEpoch < 0 {
			response, err := group.leave(op, request)
			return heartbeatAnswer{response: response}, err
		}
		return group.heartbeat(op, client, request)
	})
	if err != nil {
		return nil, err
	}
	time.Sleep(answer.pause)
	return answer.response, nil
}

// heartbeatAnswer is a response, and how long to wait, outside the shard, before sending it.
type heartbeatAnswer struct {
	response *heartbeatResponse
	pause    time.Duration
}

func checkHeartbeat(request *heartbeatRequest, config *Config) error {
	if problem := heartbeatProblem(request); problem != "" {
		return kafkaerr.New(kerr.InvalidRequest, "%s", problem)
	}
	if name := request.ServerAssignor; name != nil && !slices.Contains(config.Assignors, *name) {
		return kafkaerr.New(kerr.UnsupportedAssignor, "ServerAssignor %.100s is not supported. Supported assignors: %s.", *name, strings.Join(config.Assignors, ", "))
	}
	regex := orEmpty(request.SubscribedTopicRegex)
	err := cmp.Or(checkNames(request.MemberID, orEmpty(request.InstanceID), orEmpty(request.RackID), regex), checkNames(request.SubscribedTopicNames...))
	if err == nil && regex != "" && request.MemberEpoch >= joiningEpoch {
		_, err = compileRegex(regex)
	}
	return err
}

func heartbeatProblem(request *heartbeatRequest) string {
	blank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	joining := request.MemberEpoch == joiningEpoch
	switch {
	case blank(&request.MemberID) && (request.Version >= 1 || !joining):
		return "MemberId can't be empty."
	case blank(&request.Group):
		return "GroupId can't be empty."
	case blank(request.InstanceID):
		return "InstanceId can't be empty."
	case blank(request.RackID):
		return "RackId can't be empty."
	case joining && request.RebalanceTimeoutMillis == -1:
		return "RebalanceTimeoutMs must be provided in first request."
	case joining && (request.Topics == nil || len(request.Topics) > 0):
		return "TopicPartitions must be empty when (re-)joining."
	case joining && request.SubscribedTopicNames == nil && request.SubscribedTopicRegex == nil:
		return "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
	case request.MemberEpoch == awayEpoch && request.InstanceID == nil:
		return "InstanceId can't be null."
	case request.MemberEpoch < awayEpoch:
		return "MemberEpoch is invalid."
	}
	return ""
}

// consumerGroup finds a group on this protocol. For a joining member it makes one, or converts a classic group.
func (s *shard) consumerGroup(op *coordinator.Op, id string, joining bool) (*consumerGroup, error) {
	g := s.groups[id]
	switch {
	case g != nil && g.consumer != nil:
		return g.consumer, nil
	case joining:
		opened, err := s.open(id)
		if err != nil {
			return nil, err
		}
		return s.upgrade(op, opened)
	case g == nil:
		return nil, errNoSuchGroup(id)
	default:
		return nil, kafkaerr.New(kerr.GroupIDNotFound, "Group %s is not a consumer group.", id)
	}
}

func randomMemberID() string {
	id := uuid.New()
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func (c *consumerGroup) heartbeat(op *coordinator.Op, client Client, request *heartbeatRequest) (heartbeatAnswer, error) {
	var owned assignment
	if request.Topics != nil {
		owned = assignment{}
		for _, topic := range request.Topics {
			for _, index := range topic.Partitions {
				owned[partitionID{topic.TopicID, index}] = 0
			}
		}
	}
	m, err := c.sender(op, request, owned)
	if err != nil {
		return heartbeatAnswer{}, err
	}
	before, missedAnswer, next := m.assigned, request.MemberEpoch != m.epoch, m.amended(request)
	resubscribed := !m.sameTopics(next)
	c.update(op, m, client, next, owned)

	interval := c.shard.cluster().Timing(c.id).HeartbeatInterval
	response := &heartbeatResponse{Version: request.Version, MemberID: new(m.id), MemberEpoch: m.epoch, HeartbeatIntervalMillis: int32(interval.Milliseconds())}
	// A client sends every field after an error or a lost answer, and then needs its assignment again.
	full := request.RebalanceTimeoutMillis != -1 && owned != nil && (request.SubscribedTopicNames != nil || request.SubscribedTopicRegex != nil)
	if full || missedAnswer || !m.assigned.samePartitions(before) {
		response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range m.assigned.byTopic() {
			response.Assignment.Topics = append(response.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.id, Partitions: t.partitions})
		}
	}
	answer := heartbeatAnswer{response: response}
	if resubscribed && m.revoking.overlaps(before) {
		answer.pause = resubscribePause
	}
	return answer, nil
}

// sender finds or enrols the member behind a heartbeat.
func (c *consumerGroup) sender(op *coordinator.Op, request *heartbeatRequest, owned assignment) (*consumerMember, error) {
	if request.MemberEpoch == joiningEpoch {
		holder := c.instances[orEmpty(request.InstanceID)]
		if request.InstanceID != nil && holder != nil && holder.id != request.MemberID && holder.epoch != awayEpoch && !holder.isClassic() {
			return nil, kafkaerr.New(kerr.UnreleasedInstanceID, "instance id %s is in use by member %s; stop that one first", *request.InstanceID, holder.id)
		}
		if request.MemberID == "" {
			return c.enrol(op, randomMemberID(), request.InstanceID)
		}
		return c.enrol(op, request.MemberID, request.InstanceID)
	}
	m, err := identify(c.members, c.instances, request.MemberID, request.InstanceID)
	if err != nil {
		return nil, err
	}
	// The previous epoch means that the member missed the answer that raised it.
	if request.MemberEpoch != m.epoch && (request.MemberEpoch != m.previousEpoch || owned == nil || !owned.within(m.assigned)) {
		return nil, kafkaerr.New(kerr.FencedMemberEpoch, "the member is at epoch %d, not %d; it must abandon its partitions and rejoin", m.epoch, request.MemberEpoch)
	}
	return m, nil
}

// amended applies a heartbeat, which carries only the fields that have changed.
func (s subscription) amended(request *heartbeatRequest) subscription {
	s.sessionTimeoutMs, s.protocols = 0, nil
	s.rack, s.assignor = cmp.Or(orEmpty(request.RackID), s.rack), cmp.Or(orEmpty(request.ServerAssignor), s.assignor)
	if request.RebalanceTimeoutMillis != -1 {
		s.rebalanceTimeoutMs = request.RebalanceTimeoutMillis
	}
	if request.SubscribedTopicNames != nil {
		s.topics = sortedSet(request.SubscribedTopicNames)
	}
	if request.SubscribedTopicRegex != nil {
		s.regex = *request.SubscribedTopicRegex
	}
	return s
}

func (c *consumerGroup) leave(op *coordinator.Op, request *heartbeatRequest) (*heartbeatResponse, error) {
	m, err := identify(c.members, c.instances, request.MemberID, request.InstanceID)
	if err != nil {
		return nil, err
	}
	if request.MemberEpoch == leavingEpoch {
		c.fence(op, "it left", m)
	} else {
		kept := assignment{}
		for p := range m.assigned {
			kept[p] = 0
		}
		c.setProgress(op, m, progress{epoch: awayEpoch, assigned: kept})
		c.note(c.assignmentRecord(m))
	}
	return &heartbeatResponse{Version: request.Version, MemberID: new(m.id), MemberEpoch: request.MemberEpoch}, nil
}
