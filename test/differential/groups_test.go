package differential_test

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member is one consumer. A group gets one classic member at most, since a second would wait for the first.
type member struct {
	id       string
	instance *string
	epoch    int32
	owned    []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (w *world) group() string {
	usual, odd := w.name(oneOf(w, "g", "g", "static")), []string{w.name("other"), ""}
	if w.alone {
		usual = oneOf(w, usual, "")
	} else if w.key == kmsg.OffsetCommit {
		odd = odd[:1]
	}
	return mostly(w, usual, odd...)
}

func (w *world) member(group, name string) *member {
	if w.members[group+name] == nil {
		w.members[group+name] = &member{epoch: -1}
		if strings.HasSuffix(group, "static") {
			w.members[group+name].instance = &name
		}
	}
	return w.members[group+name]
}

// anyMember names the members of the new protocol so that they sort after any id that a broker makes up.
func (w *world) anyMember(group string) *member {
	return w.member(group, oneOf(w, "classic", "~1", "~2"))
}

func (m *member) claimedID(w *world) string   { return mostly(w, m.id, "stranger") }
func (m *member) claimedEpoch(w *world) int32 { return mostly(w, m.epoch, m.epoch-1, m.epoch+1) }

func (w *world) subscription() []string {
	return oneOf(w, []string{w.name("a")}, []string{w.name("a")}, []string{w.name("a"), w.name("b")}, []string{w.name("c")})
}

func findCoordinator(w *world) kmsg.Request {
	return &kmsg.FindCoordinatorRequest{CoordinatorKey: w.group(), CoordinatorKeys: some(w, w.group), CoordinatorType: mostly(w, oneOf[int8](w, 0, 1), 2, 9)}
}

func joinGroup(w *world) kmsg.Request {
	group := w.group()
	if w.version < 5 && strings.HasSuffix(group, "static") {
		group = w.name("g")
	}
	m := w.member(group, "classic")
	subscription := kmsg.ConsumerMemberMetadata{Topics: w.subscription()}
	offer := func(name string) []kmsg.JoinGroupRequestProtocol {
		return []kmsg.JoinGroupRequestProtocol{{Name: name, Metadata: subscription.AppendTo(nil)}}
	}
	r := &kmsg.JoinGroupRequest{
		Group: group, MemberID: m.claimedID(w), InstanceID: m.instance, RebalanceTimeoutMillis: 600_000,
		SessionTimeoutMillis: mostly[int32](w, 600_000, 9999, 600_001), ProtocolType: mostly(w, "consumer", "connect", ""),
		Protocols: mostly(w, offer("range"), offer("sticky"), nil),
	}
	if w.member(group, "~1").id != "" || w.member(group, "~2").id != "" {
		r.MemberID = m.id // a consumer group would take a stranger in as a second classic member
	}
	if restarts := w.rarely(); restarts && m.instance != nil {
		r.MemberID = ""
	}
	w.learn = func(response kmsg.Response) {
		if r := response.(*kmsg.JoinGroupResponse); r.ErrorCode == 0 || r.ErrorCode == kerr.MemberIDRequired.Code {
			w.alias("member", r.MemberID)
			m.id, m.epoch = r.MemberID, r.Generation
		}
	}
	return r
}

func syncGroup(w *world) kmsg.Request {
	group := w.group()
	m := w.member(group, "classic")
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: w.name("a"), Partitions: []int32{0}}}}
	return &kmsg.SyncGroupRequest{
		Group: group, MemberID: m.claimedID(w), InstanceID: m.instance, Generation: m.claimedEpoch(w),
		ProtocolType: mostly(w, new("consumer"), new("connect"), nil), Protocol: mostly(w, new("range"), new("sticky"), nil),
		GroupAssignment: mostly(w, []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)}}, nil),
	}
}

func heartbeat(w *world) kmsg.Request {
	group := w.group()
	m := w.member(group, "classic")
	return &kmsg.HeartbeatRequest{Group: group, MemberID: m.claimedID(w), InstanceID: m.instance, Generation: m.claimedEpoch(w)}
}

func leaveGroup(w *world) kmsg.Request {
	group := w.group()
	m := w.member(group, "classic")
	id := oneOf(w, m.id, m.id, "stranger", "")
	w.learn = func(response kmsg.Response) {
		if r := response.(*kmsg.LeaveGroupResponse); r.ErrorCode == 0 && (len(r.Members) == 0 || r.Members[0].ErrorCode == 0) {
			m.id, m.epoch = "", -1
		}
	}
	return &kmsg.LeaveGroupRequest{Group: group, MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id, InstanceID: m.instance}}}
}

// consumerGroupHeartbeat sends no valid expression, since Kafka matches one in the background.
func consumerGroupHeartbeat(w *world) kmsg.Request {
	group, name := w.group(), oneOf(w, "~1", "~2")
	m := w.member(group, name)
	r := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: group, MemberID: name, InstanceID: m.instance, MemberEpoch: mostly(w, max(0, m.epoch), 0, -1, -2, -3, m.epoch+1, m.epoch-1),
		RebalanceTimeoutMillis: -1, SubscribedTopicNames: mostly(w, nil, w.subscription()), Topics: oneOf(w, m.owned, m.owned, nil),
	}
	subscription := w.subscription()
	if r.MemberEpoch == 0 {
		r.RebalanceTimeoutMillis, r.SubscribedTopicNames, r.Topics = 600_000, subscription, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	switch w.random.IntN(50) {
	case 0:
		r.ServerAssignor = new("unknown")
	case 1:
		r.SubscribedTopicRegex = new("(")
	case 2:
		r.RebalanceTimeoutMillis = -1
	case 3:
		r.RackID = new("")
	case 4:
		r.SubscribedTopicNames = nil
	case 5, 6:
		r.ServerAssignor = new("range")
	case 7, 8:
		r.RackID = new("rack")
	}
	if r.MemberEpoch > 0 && r.MemberEpoch < m.epoch {
		w.remark = " at an earlier epoch"
	}
	w.learn = func(response kmsg.Response) {
		switch r := response.(*kmsg.ConsumerGroupHeartbeatResponse); r.ErrorCode {
		case kerr.FencedMemberEpoch.Code, kerr.UnknownMemberID.Code:
			m.epoch = -1
		case 0:
			m.id, m.epoch = name, r.MemberEpoch
			if r.Assignment != nil && w.remark == "" { // only Firn repeats the assignment for an earlier epoch
				m.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
				for _, t := range r.Assignment.Topics {
					m.owned = append(m.owned, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
				}
			}
		}
	}
	return r
}

const maxMetadataBytes = 100

func (w *world) offsetMetadata() *string {
	return mostly(w, oneOf(w, nil, new(""), new("note")), new(strings.Repeat("x", maxMetadataBytes+1)))
}

func offsetCommit(w *world) kmsg.Request {
	group := w.group()
	m := w.anyMember(group)
	id, generation := m.claimedID(w), m.claimedEpoch(w)
	// From outside the group, a commit that stores nothing makes a group that Kafka shows only after its next write.
	metadata := func() *string {
		if text := w.offsetMetadata(); generation >= 0 || text == nil || len(*text) <= maxMetadataBytes {
			return text
		}
		return nil
	}
	return &kmsg.OffsetCommitRequest{
		Group: group, MemberID: id, Generation: generation, InstanceID: oneOf(w, m.instance, nil), RetentionTimeMillis: -1,
		Topics: perTopic(w, func(topic string) kmsg.OffsetCommitRequestTopic {
			return kmsg.OffsetCommitRequestTopic{Topic: topic, TopicID: w.topicID(topic), Partitions: perPartition(w, func(p int32) kmsg.OffsetCommitRequestTopicPartition {
				return kmsg.OffsetCommitRequestTopicPartition{Partition: p, Offset: w.offset(), LeaderEpoch: w.leaderEpoch(), Metadata: metadata()}
			})}
		}),
	}
}

func offsetFetch(w *world) kmsg.Request {
	r := &kmsg.OffsetFetchRequest{Group: w.group(), RequireStable: w.flip()}
	asked := kmsg.OffsetFetchRequestGroup{Group: r.Group, MemberEpoch: -1}
	if m := w.anyMember(r.Group); w.flip() {
		asked.MemberID, asked.MemberEpoch = new(m.claimedID(w)), m.claimedEpoch(w)
	}
	if w.flip() || w.version < 2 {
		topic, partitions := w.topic(), w.partitions()
		r.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
		asked.Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, TopicID: w.topicID(topic), Partitions: partitions}}
	}
	r.Groups = mostly(w, []kmsg.OffsetFetchRequestGroup{asked}, []kmsg.OffsetFetchRequestGroup{asked, {Group: w.name("none"), MemberEpoch: -1}})
	return r
}

func offsetDelete(w *world) kmsg.Request {
	return &kmsg.OffsetDeleteRequest{Group: w.group(), Topics: perTopic(w, func(topic string) kmsg.OffsetDeleteRequestTopic {
		return kmsg.OffsetDeleteRequestTopic{Topic: topic, Partitions: perPartition(w, func(p int32) kmsg.OffsetDeleteRequestTopicPartition {
			return kmsg.OffsetDeleteRequestTopicPartition{Partition: p}
		})}
	})}
}

func (w *world) groups() []string { return some(w, w.group) }

func describeGroups(w *world) kmsg.Request {
	return &kmsg.DescribeGroupsRequest{Groups: w.groups(), IncludeAuthorizedOperations: w.flip()}
}

func consumerGroupDescribe(w *world) kmsg.Request {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: w.groups(), IncludeAuthorizedOperations: w.flip()}
}

func listGroups(w *world) kmsg.Request {
	return &kmsg.ListGroupsRequest{
		StatesFilter: oneOf(w, nil, some(w, func() string { return oneOf(w, "Stable", "empty", "Reconciling", "CompletingRebalance", "unknown") })),
		TypesFilter:  oneOf(w, nil, some(w, func() string { return oneOf(w, "classic", "Consumer", "share", "unknown") })),
	}
}

func deleteGroups(w *world) kmsg.Request {
	w.learn = func(response kmsg.Response) {
		for _, g := range response.(*kmsg.DeleteGroupsResponse).Groups {
			if g.ErrorCode == 0 {
				delete(w.members, g.Group+"classic")
			}
		}
	}
	return &kmsg.DeleteGroupsRequest{Groups: w.groups()}
}
