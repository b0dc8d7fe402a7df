package group

import (
	"log/slog"
	"maps"

	"firn/agent/coordinator"
	"firn/metadata"
)

// The kinds of group and their states, as clients spell them.
const (
	typeClassic  = "classic"
	typeConsumer = "consumer"

	stateEmpty       = "Empty"
	statePreparing   = "PreparingRebalance"
	stateCompleting  = "CompletingRebalance"
	stateAssigning   = "Assigning"
	stateReconciling = "Reconciling"
	stateStable      = "Stable"
	stateDead        = "Dead"
)

// consumerProtocol is the protocol type whose subscriptions and assignments the coordinator can read.
const consumerProtocol = "consumer"

// shard is the state of one partition of the offsets topic.
type shard struct {
	cluster func() Cluster
	logger  *slog.Logger
	metrics *metrics
	limit   *coordinator.KeyLimit

	groups map[string]*group
	// transactions lists, by producer id, the groups in which it has offsets pending.
	transactions map[int64]map[*group]struct{}
	// offsetRecords counts the offset records replayed, which orders them.
	offsetRecords int64
}

// group is a name with its offsets. Its members follow one protocol at a time: while consumer is set, classic is empty.
type group struct {
	id       string
	classic  *classicGroup
	consumer *consumerGroup
	offsets  offsets
	pending  map[int64]offsets
}

// timerKey names a timer by its purpose and by the group or member that it watches.
type timerKey struct {
	purpose timerPurpose
	owner   any
}

type timerPurpose uint8

const (
	sessionTimer timerPurpose = iota
	joinTimer
	syncTimer
	revokeTimer
	expiryTimer
)

func newShard(cluster func() Cluster, logger *slog.Logger, m *metrics) *shard {
	return &shard{
		cluster: cluster, logger: logger, metrics: m, limit: coordinator.NewKeyLimit("firn.max.groups", "groups", logger),
		groups: map[string]*group{}, transactions: map[int64]map[*group]struct{}{},
	}
}

// open is ensure for a client's request, which may make a group only within the limit.
func (s *shard) open(id string) (*group, error) {
	if g := s.groups[id]; g != nil {
		return g, nil
	}
	cluster := s.cluster()
	offsets, _ := cluster.Topic(metadata.OffsetsTopic)
	if err := s.limit.Admit(len(s.groups), cluster.Config().MaxGroups, offsets.Partitions); err != nil {
		return nil, err
	}
	return s.ensure(id), nil
}

// ensure returns a group, which it makes if need be.
func (s *shard) ensure(id string) *group {
	g := s.groups[id]
	if g == nil {
		g = &group{id: id, classic: newClassicGroup(s, id)}
		s.groups[id] = g
	}
	return g
}

// Loaded gives every member a fresh session, and catches up with what happened while nobody led.
func (s *shard) Loaded(op *coordinator.Op) {
	maps.DeleteFunc(s.groups, func(_ string, g *group) bool { return g.blank() })
	for _, g := range s.groups {
		if g.consumer != nil {
			g.consumer.resume(op)
		} else {
			g.classic.resume(op)
		}
		s.pullBack(op, g)
	}
	s.scheduleExpiry(op)
}

// blank reports that nothing of the group is left in the log.
func (g *group) blank() bool {
	return g.consumer == nil && g.classic.protocolType == "" && len(g.offsets) == 0 && len(g.pending) == 0
}

func (g *group) memberCount() int {
	if g.consumer != nil {
		return len(g.consumer.members)
	}
	return len(g.classic.members)
}

func (g *group) empty() bool {
	if g.consumer != nil {
		return len(g.consumer.members) == 0
	}
	return g.classic.state == stateEmpty
}

// subscribed reports whether the members may be reading a topic.
func (g *group) subscribed() func(topic string) bool {
	if g.consumer != nil {
		names := g.consumer.subscribedTopics()
		return func(topic string) bool { return names[topic] }
	}
	names, known := g.classic.subscribedTopics()
	return func(topic string) bool { return !known || names[topic] }
}

// remove deletes a group that has no members, with all its offsets.
func (s *shard) remove(op *coordinator.Op, g *group) error {
	records := g.offsetTombstones(func(topicPartition, offset) bool { return true })
	if g.consumer != nil {
		records = append(records, g.consumer.tombstones()...)
	} else {
		records = append(records, coordinator.Record{Key: groupKey(classicGroupRecord, g.id)})
	}
	classic := g.classic
	if err := op.Append(records...); err != nil {
		return err
	}
	classic.cancelTimers(op)
	delete(s.groups, g.id)
	return nil
}
