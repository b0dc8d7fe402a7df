package metadata

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Apply returns the Image that follows from records. Of two records with one key the later holds;
// otherwise their order does not matter.
func (i *Image) Apply(records []Record, revision uint64) (*Image, error) {
	next := *i
	next.Revision = revision
	b := builder{base: i, next: &next, topics: map[[16]byte]*topicChange{}}
	for _, record := range records {
		if err := b.add(record); err != nil {
			return nil, fmt.Errorf("metadata record %q: %w", record.Key, err)
		}
	}
	if !sameDefaults(&i.Cluster, &next.Cluster) {
		next.settings = next.Layers().Broker()
		for t := range i.Topics() {
			b.change(t.ID).resolve = true
		}
	}
	if err := b.buildTopics(); err != nil {
		return nil, err
	}
	return &next, nil
}

type builder struct {
	base, next *Image
	topics     map[[16]byte]*topicChange
}

// topicChange gathers a batch's records for one topic, so that its partitions are copied once.
type topicChange struct {
	head       *Topic
	resolve    bool
	partitions map[int]*Partition
}

func (b *builder) change(id [16]byte) *topicChange {
	if b.topics[id] == nil {
		b.topics[id] = &topicChange{head: b.base.TopicByID(id), partitions: map[int]*Partition{}}
	}
	return b.topics[id]
}

func (b *builder) add(record Record) error {
	kind, rest, _ := strings.Cut(record.Key, ".")
	switch kind {
	case clusterKey:
		return b.addCluster(record.Value)
	case agentKind:
		return b.addAgent(rest, record.Value)
	case topicKind:
		return b.addTopic(rest, record.Value)
	case partitionKind:
		return b.addPartition(rest, record)
	case deletedKind:
		return b.addDeleted(rest, record)
	case aclKind:
		return addTo(b, &b.next.acls, b.base.acls, record)
	case userKind:
		return addTo(b, &b.next.users, b.base.users, record)
	case groupKind:
		return addTo(b, &b.next.groups, b.base.groups, record)
	case quotaKind:
		return addTo(b, &b.next.quotas, b.base.quotas, record)
	default:
		return errors.New("this build knows no such kind of record: upgrade Firn")
	}
}

// own replaces a table that is still shared with the base Image by a copy.
func own[V any](t **table[V], base *table[V]) *table[V] {
	if *t == base {
		*t = new(*base)
	}
	return *t
}

func addTo[V any, P stored[V]](b *builder, t **table[V], base *table[V], record Record) error {
	b.next.recordBytes += growth[V, P]((*t).get(record.Key), record)
	value, err := decode[V](record.Value)
	own(t, base).set(record.Key, value)
	return err
}

func (b *builder) addCluster(value []byte) error {
	cluster, err := decode[Cluster](value)
	if err != nil {
		return err
	}
	if cluster == nil {
		return errors.New("it cannot be deleted")
	}
	b.next.Cluster = *cluster
	return nil
}

func (b *builder) addAgent(idText string, value []byte) error {
	id, idErr := strconv.ParseInt(idText, 10, 32)
	agent, err := decode[Agent](value)
	if err := errors.Join(idErr, err); err != nil {
		return err
	}
	agents := slices.Clone(b.next.agents)
	at, found := findAgent(agents, int32(id))
	if found {
		agents = slices.Delete(agents, at, at+1)
	}
	if agent != nil {
		agent.ID = int32(id)
		agents = slices.Insert(agents, at, agent)
	}
	b.next.agents = agents
	return nil
}

func (b *builder) addTopic(idText string, value []byte) error {
	id, idErr := parseTopicID(idText)
	head, err := decode[Topic](value)
	change := b.change(id)
	b.next.recordBytes += growth(change.head, Record{Key: topicKey(id), Value: value})
	change.head, change.resolve = head, true
	return errors.Join(idErr, err)
}

func (b *builder) addPartition(name string, record Record) error {
	idText, indexText, _ := strings.Cut(name, ".")
	id, idErr := parseTopicID(idText)
	index, err := strconv.Atoi(indexText)
	if err != nil || index < 0 || index >= MaxPartitions {
		return errors.New("the key holds no partition index")
	}
	p := record.partition
	if p == nil {
		p, err = decode[Partition](record.Value)
	}
	b.change(id).partitions[index] = p
	return errors.Join(idErr, err)
}

func (b *builder) addDeleted(idText string, record Record) error {
	id, idErr := parseTopicID(idText)
	deleted, err := decode[DeletedTopic](record.Value)
	if deleted != nil {
		deleted.ID, deleted.Revision = id, b.next.Revision
	}
	b.next.recordBytes += growth(b.next.deleted.get(record.Key), record)
	own(&b.next.deleted, b.base.deleted).set(record.Key, deleted)
	return errors.Join(idErr, err)
}

func (b *builder) buildTopics() error {
	if len(b.topics) == 0 {
		return nil
	}
	byID, byName := own(&b.next.topicsByID, b.base.topicsByID), own(&b.next.topicsByName, b.base.topicsByName)
	// Names are freed first, since one batch may delete a topic and make another of the same name.
	for id, change := range b.topics {
		if old := b.base.TopicByID(id); old != nil {
			b.next.partitionCount -= len(old.Partitions)
			if change.head == nil {
				byID.set(string(id[:]), nil)
				byName.set(old.Name, nil)
			}
		}
	}
	for id, change := range b.topics {
		if change.head == nil {
			continue
		}
		t, err := b.buildTopic(id, change)
		if err != nil {
			return err
		}
		b.next.partitionCount += len(t.Partitions)
		byID.set(string(id[:]), t)
		byName.set(t.Name, t)
	}
	return nil
}

func (b *builder) buildTopic(id [16]byte, change *topicChange) (*Topic, error) {
	t := *change.head
	t.ID = id
	if change.resolve {
		b.next.Resolve(&t)
	}
	if old := b.base.TopicByID(id); old != nil {
		t.Partitions = slices.Clone(old.Partitions)
	}
	for index, p := range change.partitions {
		if missing := index + 1 - len(t.Partitions); missing > 0 {
			t.Partitions = append(t.Partitions, make([]*Partition, missing)...)
		}
		t.Partitions[index] = p
	}
	if index := slices.Index(t.Partitions, nil); index >= 0 {
		return nil, fmt.Errorf("metadata has no record for partition %d of topic %q", index, t.Name)
	}
	return &t, nil
}
