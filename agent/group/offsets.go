package group

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// Offset is a group's position in one partition.
type Offset struct {
	Topic       string
	TopicID     [16]byte
	Partition   int32
	Offset      int64
	LeaderEpoch int32
	Metadata    string
}

func (o Offset) tooLarge(config *Config) bool {
	return len(o.Metadata) > min(config.MaxOffsetMetadataBytes, maxNameBytes)
}

// Commit is an OffsetCommit or, with a Transaction, a TxnOffsetCommit. Its topics and partitions exist.
type Commit struct {
	Group, MemberID string
	InstanceID      *string
	// Generation is the member epoch on the consumer protocol, and negative from outside the group.
	Generation int32
	// Version is that of the request, which decides some error codes.
	Version int16
	// RetentionMs, if positive, replaces offsets.retention.minutes. Only old clients send it.
	RetentionMs int64
	Offsets     []Offset
	Transaction *coordinator.Transaction
}

// knowsMemberEpochs reports whether the sender understands GROUP_ID_NOT_FOUND and STALE_MEMBER_EPOCH.
func (c *Commit) knowsMemberEpochs() bool {
	return c.Version >= 9 || (c.Transaction != nil && c.Version >= 6)
}

// anonymous reports a transactional commit from a producer that was told nothing of the consumer's membership.
func (c *Commit) anonymous() bool {
	return c.Transaction != nil && c.Generation < 0 && c.MemberID == "" && c.InstanceID == nil
}

type topicPartition struct {
	topic     string
	partition int32
}

func (a topicPartition) compare(b topicPartition) int {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
}

type offset struct {
	offset      int64
	leaderEpoch int32
	metadata    string
	topicID     [16]byte
	committedMs int64
	expiresAtMs int64
	era         int64
	// order is the record's place in the log, which decides between a transaction and a plain commit that overtook it.
	order int64
}

type offsets map[topicPartition]offset

// current reports whether the offset belongs to the topic that now has its name.
func (o offset) current(cluster Cluster, at topicPartition) bool {
	topic, ok := cluster.Topic(at.topic)
	return ok && (o.topicID == topic.ID || o.topicID == [16]byte{})
}

func (o offset) export(cluster Cluster, at topicPartition) Offset {
	o, _ = o.recovered(cluster, at)
	return Offset{Topic: at.topic, TopicID: o.topicID, Partition: at.partition, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: o.metadata}
}

// CommitOffsets returns one error for each offset.
func (c *Coordinator) CommitOffsets(ctx context.Context, commit Commit) []error {
	errs, err := do(ctx, c, commit.Group, func(s *shard, op *coordinator.Op) ([]error, error) { return s.commit(op, &commit) })
	if err != nil {
		return slices.Repeat([]error{err}, len(commit.Offsets))
	}
	return errs
}

func (s *shard) commit(op *coordinator.Op, commit *Commit) ([]error, error) {
	cluster, nowMs := s.cluster(), op.Now.UnixMilli()
	if err := s.admitCommit(op, commit); err != nil {
		if !commit.knowsMemberEpochs() && (errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.StaleMemberEpoch)) {
			return nil, kerr.IllegalGeneration
		}
		return nil, err
	}
	errs := make([]error, len(commit.Offsets))
	records := make([]coordinator.Record, 0, len(commit.Offsets))
	for i, o := range commit.Offsets {
		if o.tooLarge(cluster.Config()) {
			errs[i] = kerr.OffsetMetadataTooLarge
			continue
		}
		stored := offset{offset: o.Offset, leaderEpoch: o.LeaderEpoch, metadata: o.Metadata, topicID: o.TopicID, committedMs: nowMs, era: cluster.Era()}
		if commit.RetentionMs > 0 {
			stored.expiresAtMs = nowMs + min(commit.RetentionMs, math.MaxInt64-nowMs)
		}
		records = append(records, stored.record(commit.Group, topicPartition{o.Topic, o.Partition}))
	}
	var err error
	if commit.Transaction != nil {
		err = op.AppendTransactional(*commit.Transaction, records...)
	} else {
		err = op.Append(records...)
	}
	if err == nil {
		s.metrics.commits.Add(float64(len(records)))
	}
	return errs, err
}

func (s *shard) admitCommit(op *coordinator.Op, commit *Commit) error {
	g := s.groups[commit.Group]
	switch {
	case commit.Generation < 0 && (g == nil || g.empty()), commit.anonymous():
		_, err := s.open(commit.Group)
		return err
	case g == nil:
		return errNoSuchGroup(commit.Group)
	case g.consumer != nil:
		return g.consumer.admitCommit(commit)
	default:
		return g.classic.admitCommit(op, commit)
	}
}

func (s *shard) replayOffset(g *group, at topicPartition, data []byte, producerID int64) error {
	if data == nil {
		s.forgetOffset(g, at)
		return nil
	}
	o, err := decodeOffset(data)
	if err != nil {
		return err
	}
	s.offsetRecords++
	o.order = s.offsetRecords
	if producerID < 0 {
		put(&g.offsets, at, o)
		return nil
	}
	if g.pending[producerID] == nil {
		put(&g.pending, producerID, offsets{})
		if s.transactions[producerID] == nil {
			s.transactions[producerID] = map[*group]struct{}{}
		}
		s.transactions[producerID][g] = struct{}{}
	}
	g.pending[producerID][at] = o
	return nil
}

// put stores into a map that is made on first use.
func put[M ~map[K]V, K comparable, V any](m *M, key K, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}

// forgetOffset also drops the partition from open transactions, as compaction would.
func (s *shard) forgetOffset(g *group, at topicPartition) {
	delete(g.offsets, at)
	for producerID, pending := range g.pending {
		if delete(pending, at); len(pending) == 0 {
			delete(g.pending, producerID)
		}
	}
}

// WriteMarker ends a transaction in one partition of __consumer_offsets, and returns once the marker is committed.
func (c *Coordinator) WriteMarker(ctx context.Context, index int32, marker batch.Marker) error {
	_, err := coordinator.Do(ctx, c.runtime, index, func(_ *shard, op *coordinator.Op) (struct{}, error) {
		return struct{}{}, op.AppendMarker(marker)
	})
	return err
}

// ReplayMarker makes a transaction's offsets count, or drops them.
func (s *shard) ReplayMarker(marker batch.Marker) {
	for g := range s.transactions[marker.ProducerID] {
		for at, o := range g.pending[marker.ProducerID] {
			if marker.Commit && o.order > g.offsets[at].order {
				put(&g.offsets, at, o)
			}
		}
		delete(g.pending, marker.ProducerID)
	}
	delete(s.transactions, marker.ProducerID)
}

func (g *group) unstable(at topicPartition) bool {
	for _, pending := range g.pending {
		if _, ok := pending[at]; ok {
			return true
		}
	}
	return false
}

// Fetch asks for a group's offsets.
type Fetch struct {
	Group       string
	MemberID    *string
	MemberEpoch int32
	// Partitions need only Topic and Partition. They are ignored if All is set.
	Partitions         []Offset
	All, RequireStable bool
}

// Fetched is an offset, which is -1 if there is none or Err is set.
type Fetched struct {
	Offset
	Err error
}

// FetchOffsets answers in the order asked or, for all offsets, by topic and partition.
func (c *Coordinator) FetchOffsets(ctx context.Context, fetch Fetch) ([]Fetched, error) {
	return do(ctx, c, fetch.Group, func(s *shard, _ *coordinator.Op) ([]Fetched, error) {
		g := cmp.Or(s.groups[fetch.Group], &group{})
		if g.consumer != nil && (fetch.MemberID != nil || fetch.MemberEpoch >= 0) {
			if err := g.consumer.admitFetch(orEmpty(fetch.MemberID), fetch.MemberEpoch); err != nil {
				return nil, err
			}
		}
		cluster, wanted := s.cluster(), fetch.Partitions
		if fetch.All {
			wanted = g.committed(cluster)
		}
		found := make([]Fetched, len(wanted))
		for i, w := range wanted {
			at := topicPartition{w.Topic, w.Partition}
			found[i].Offset = Offset{Topic: at.topic, Partition: at.partition, Offset: -1, LeaderEpoch: -1}
			if fetch.RequireStable && g.unstable(at) {
				found[i].Err = kerr.UnstableOffsetCommit
			} else if o, ok := g.offsets[at]; ok && o.current(cluster, at) {
				found[i].Offset = o.export(cluster, at)
			}
		}
		return found, nil
	})
}

// committed lists the offsets of topics that exist, in order.
func (g *group) committed(cluster Cluster) []Offset {
	list := make([]Offset, 0, len(g.offsets))
	for _, at := range slices.SortedFunc(maps.Keys(g.offsets), topicPartition.compare) {
		if o := g.offsets[at]; o.current(cluster, at) {
			list = append(list, o.export(cluster, at))
		}
	}
	return list
}

// DeleteOffsets removes offsets of topics that the group does not read. It returns one error for each, or one for all.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions []Offset) ([]error, error) {
	if id == "" {
		return nil, errEmptyGroupID
	}
	return do(ctx, c, id, func(s *shard, op *coordinator.Op) ([]error, error) {
		g := s.groups[id]
		if g == nil {
			return nil, errNoSuchGroup(id)
		}
		if g.consumer == nil && !g.empty() && g.classic.protocolType != consumerProtocol {
			return nil, kafkaerr.New(kerr.NonEmptyGroup, "group %s has members; stop them first", id)
		}
		errs, doomed, subscribed := make([]error, len(partitions)), map[topicPartition]bool{}, g.subscribed()
		for i, p := range partitions {
			if subscribed(p.Topic) {
				errs[i] = kerr.GroupSubscribedToTopic
			} else {
				doomed[topicPartition{p.Topic, p.Partition}] = true
			}
		}
		return errs, op.Append(g.offsetTombstones(func(at topicPartition, _ offset) bool { return doomed[at] })...)
	})
}

// offsetTombstones erases each partition whose offsets, committed or pending, are all doomed.
func (g *group) offsetTombstones(doomed func(topicPartition, offset) bool) []coordinator.Record {
	verdicts := map[topicPartition]bool{}
	for _, set := range append(slices.Collect(maps.Values(g.pending)), g.offsets) {
		for at, o := range set {
			earlier, seen := verdicts[at]
			verdicts[at] = (earlier || !seen) && doomed(at, o)
		}
	}
	maps.DeleteFunc(verdicts, func(_ topicPartition, erase bool) bool { return !erase })
	var records []coordinator.Record
	for _, at := range slices.SortedFunc(maps.Keys(verdicts), topicPartition.compare) {
		records = append(records, coordinator.Record{Key: offsetKey(g.id, at)})
	}
	return records
}
