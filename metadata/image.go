// Package metadata holds the records that describe a cluster, and the immutable Image built from them.
package metadata

import (
	"iter"
	"slices"

	"firn/metadata/settings"
)

// MaxPartitions is the most partitions that a cluster holds.
const MaxPartitions = 100_000

// Image is the cluster at one revision. Nothing reachable from it may be changed.
// An Image shares with its predecessor every agent, topic and partition that did not change.
type Image struct {
	Revision uint64
	Cluster  Cluster

	settings       *settings.Broker
	agents         []*Agent
	topicsByID     *table[Topic]
	topicsByName   *table[Topic]
	partitionCount int
	recordBytes    int // of all but the cluster, its agents and its partitions
	deleted        *table[DeletedTopic]
	acls           *table[ACL]
	users          *table[User]
	quotas         *table[Quota]
	groups         *table[GroupConfig]
}

// Empty is the Image before any record.
func Empty() *Image {
	return &Image{
		settings:   settings.Layers{}.Broker(),
		topicsByID: new(table[Topic]), topicsByName: new(table[Topic]), deleted: new(table[DeletedTopic]),
		acls: new(table[ACL]), users: new(table[User]), quotas: new(table[Quota]), groups: new(table[GroupConfig]),
	}
}

// Settings are the fleet-wide broker settings.
func (i *Image) Settings() *settings.Broker { return i.settings }

// Agent returns nil for an unknown id.
func (i *Image) Agent(id int32) *Agent {
	if at, found := findAgent(i.agents, id); found {
		return i.agents[at]
	}
	return nil
}

func findAgent(agents []*Agent, id int32) (int, bool) {
	return slices.BinarySearchFunc(agents, id, func(a *Agent, id int32) int { return int(a.ID) - int(id) })
}

// Agents lists every known agent by id, fenced ones too.
func (i *Image) Agents() []*Agent { return i.agents }

// Topic returns nil for an unknown name.
func (i *Image) Topic(name string) *Topic { return i.topicsByName.get(name) }

// TopicByID returns nil for an unknown id.
func (i *Image) TopicByID(id [16]byte) *Topic { return i.topicsByID.get(string(id[:])) }

// Topics yields every topic, in an order that is repeatable but not sorted.
func (i *Image) Topics() iter.Seq[*Topic] { return i.topicsByName.values() }

// PartitionCount is the number of partitions over all topics.
func (i *Image) PartitionCount() int { return i.partitionCount }

// ChangedTopics compares by topic id with an earlier Image, which may be nil.
func (i *Image) ChangedTopics(since *Image) (changed, deleted []*Topic) {
	if since == nil {
		return slices.Collect(i.Topics()), nil
	}
	return i.topicsByID.diff(since.topicsByID)
}

// MayJoinISR reports whether the controller would let a replica that has caught up into the ISR.
func (i *Image) MayJoinISR(p *Partition, id int32) bool {
	onItsWayOut := slices.Contains(p.Removing, id) && p.AddingDone() && len(p.ISR) == 1 && !slices.Contains(p.Removing, p.Leader)
	return i.Agent(id).Staying() && slices.Contains(p.Replicas, id) && !onItsWayOut
}

// DeletedTopics yields the topics whose objects are still to be swept.
func (i *Image) DeletedTopics() iter.Seq[*DeletedTopic] { return i.deleted.values() }

// ACLs yields every access rule.
func (i *Image) ACLs() iter.Seq[*ACL] { return i.acls.values() }

// SameACLs is true only if no rule has changed since another Image, which may be nil. It takes constant time.
func (i *Image) SameACLs(since *Image) bool { return since != nil && i.acls == since.acls }

// User returns nil for an unknown name.
func (i *Image) User(name string) *User { return i.users.get(digestKey(userKind, name)) }

// Users yields every SCRAM user.
func (i *Image) Users() iter.Seq[*User] { return i.users.values() }

// Quota returns nil for an entity that has none. It hashes the entity, so keep it off hot paths.
func (i *Image) Quota(entity QuotaEntity) *Quota { return i.quotas.get(digestKey(quotaKind, entity)) }

// Quotas yields every client quota.
func (i *Image) Quotas() iter.Seq[*Quota] { return i.quotas.values() }

// SameQuotas is true only if no quota has changed since another Image, which may be nil. It takes constant time.
func (i *Image) SameQuotas(since *Image) bool { return since != nil && i.quotas == since.quotas }

// Records yields the records from which Apply rebuilds this Image.
func (i *Image) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		_ = yield(i.Cluster.Record()) &&
			yieldRecords(slices.Values(i.agents), yield) &&
			i.yieldTopics(yield) &&
			yieldRecords(i.DeletedTopics(), yield) &&
			yieldRecords(i.ACLs(), yield) &&
			yieldRecords(i.Users(), yield) &&
			yieldRecords(i.GroupConfigs(), yield) &&
			yieldRecords(i.Quotas(), yield)
	}
}

func (i *Image) yieldTopics(yield func(Record) bool) bool {
	for t := range i.Topics() {
		if !yield(t.Record()) {
			return false
		}
		for index, p := range t.Partitions {
			if !yield(p.Record(t.ID, int32(index))) {
				return false
			}
		}
	}
	return true
}

func yieldRecords[V interface{ Record() Record }](values iter.Seq[V], yield func(Record) bool) bool {
	for value := range values {
		if !yield(value.Record()) {
			return false
		}
	}
	return true
}
