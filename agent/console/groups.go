package console

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/group"
	"firn/agent/status"
	"firn/metadata/controller"
)

const (
	endsMethod   = "console.ends"
	groupsMethod = "console.groups"
	// unknownEnd stands for the end of a partition whose leader gave none.
	unknownEnd = -1
)

// groupLag is a group as its coordinator measured it.
type groupLag struct {
	// ID is in bytes because JSON would alter an id that is not UTF-8, and other ACLs might then match it.
	ID          []byte
	Type, State string
	MemberCount int
	Topics      []topicLag
	// Positions and Members are sent only to one who asks for this group.
	Positions []position `json:",omitempty"`
	Members   []member   `json:",omitempty"`
}

// topicLag sums up the partitions on which a group has committed, less the Unknown ones.
type topicLag struct {
	Topic   string
	Lag     int64
	Unknown int
}

type position struct {
	controller.TopicPartition
	Committed, End int64
}

func (p position) lag() int64 { return max(0, p.End-p.Committed) }

type member struct {
	ID, ClientID, Host string
	Assigned           map[string][]int32
}

// ends holds high watermarks by topic and partition.
type ends map[string]map[int32]int64

func (c *Console) reportEnds(_ context.Context, topics []string) (ends, error) {
	led, image := ends{}, c.Member.Image()
	for _, name := range topics {
		topic := image.Topic(name)
		if topic == nil {
			continue
		}
		led[name] = map[int32]int64{}
		for index := range int32(len(topic.Partitions)) {
			if p := c.Replicas.Local(topic.ID, index); p != nil {
				if view, err := p.View(-1, false); err == nil {
					led[name][index] = view.Committed
				}
			}
		}
	}
	return led, nil
}

// gatherEnds lacks the partitions whose leader does not answer.
func (c *Console) gatherEnds(ctx context.Context, groups []group.Summary) ends {
	all := ends{}
	for _, summary := range groups {
		for _, offset := range summary.Offsets {
			if all[offset.Topic] == nil {
				all[offset.Topic] = map[int32]int64{}
			}
		}
	}
	if len(all) == 0 {
		return all
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	answers, _ := status.Ask[ends](ctx, c.Status, endsMethod, slices.Collect(maps.Keys(all)))
	for _, led := range answers {
		for topic, partitions := range *led {
			for index, end := range partitions {
				all[topic][index] = max(all[topic][index], end) // a deposed leader may not know it yet
			}
		}
	}
	return all
}

// measureOwnGroups covers the groups that this agent coordinates.
func (c *Console) measureOwnGroups(ctx context.Context) ([]groupLag, error) {
	return c.measureGroups(ctx, c.Groups.Summaries)
}

func (c *Console) measureGroups(ctx context.Context, list func(context.Context) ([]group.Summary, error)) ([]groupLag, error) {
	listing, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	summaries, err := list(listing)
	if err != nil {
		return nil, err
	}
	ends := c.gatherEnds(ctx, summaries)
	groups := make([]groupLag, len(summaries))
	for i, summary := range summaries {
		groups[i] = measure(summary, ends)
	}
	return groups, nil
}

func measure(summary group.Summary, ends ends) groupLag {
	measured := groupLag{ID: []byte(summary.ID), Type: summary.Type, State: summary.State, MemberCount: summary.Members}
	for _, offset := range summary.Offsets {
		if offset.Offset < 0 { // how a client says that it has no position
			continue
		}
		if n := len(measured.Topics); n == 0 || measured.Topics[n-1].Topic != offset.Topic {
			measured.Topics = append(measured.Topics, topicLag{Topic: offset.Topic})
		}
		sum := &measured.Topics[len(measured.Topics)-1]
		end, known := ends[offset.Topic][offset.Partition]
		if !known {
			end = unknownEnd
			sum.Unknown++
		}
		p := position{controller.TopicPartition{Topic: offset.Topic, Index: offset.Partition}, offset.Offset, end}
		sum.Lag += p.lag()
		measured.Positions = append(measured.Positions, p)
	}
	return measured
}

// groupsQuery asks for all groups in brief or, with One, for the group ID in full.
type groupsQuery struct {
	One bool
	ID  []byte
}

func (c *Console) reportGroups(ctx context.Context, q groupsQuery) (report []groupLag, err error) {
	if q.One {
		return c.reportGroup(ctx, string(q.ID))
	}
	groups, err := c.ownGroups.get()
	for _, measured := range groups {
		measured.Positions = nil
		report = append(report, measured)
	}
	return report, err
}

// reportGroup does not use the shared figures, which may be older than the group.
func (c *Console) reportGroup(ctx context.Context, id string) ([]groupLag, error) {
	found, err := c.measureGroups(ctx, func(ctx context.Context) ([]group.Summary, error) { return c.Groups.SummariesOf(ctx, id) })
	for i := range found {
		found[i].Members = c.membersOf(ctx, id)
	}
	return found, err
}

func (c *Console) membersOf(ctx context.Context, id string) (members []member) {
	if described, err := c.Groups.DescribeConsumer(ctx, id); err == nil {
		for _, m := range described.Members {
			assigned := map[string][]int32{}
			for _, t := range m.Assignment.TopicPartitions {
				assigned[t.Topic] = t.Partitions
			}
			members = append(members, member{m.MemberID, m.ClientID, m.ClientHost, assigned})
		}
		return members
	}
	described := c.Groups.DescribeClassic(ctx, id)
	for _, m := range described.Members {
		assigned := map[string][]int32{}
		var assignment kmsg.ConsumerMemberAssignment
		if described.ProtocolType == "consumer" && assignment.ReadFrom(m.MemberAssignment) == nil {
			for _, t := range assignment.Topics {
				assigned[t.Topic] = t.Partitions
			}
		}
		members = append(members, member{m.MemberID, m.ClientID, m.ClientHost, assigned})
	}
	return members
}

// gatherGroups returns the groups of the agents that answered, by id, and the failure of one that did not.
func (c *Console) gatherGroups(ctx context.Context, q groupsQuery) (groups []groupLag, failure error) {
	ctx, cancel := context.WithTimeout(ctx, 3*answerTime) // each coordinator takes two steps of its own
	defer cancel()
	answers, failure := status.Ask[[]groupLag](ctx, c.Status, groupsMethod, q)
	for _, answer := range answers {
		groups = append(groups, *answer...)
	}
	slices.SortFunc(groups, func(a, b groupLag) int { return bytes.Compare(a.ID, b.ID) })
	return slices.CompactFunc(groups, func(a, b groupLag) bool { return bytes.Equal(a.ID, b.ID) }), failure
}
