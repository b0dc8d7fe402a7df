package group

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
)

// The first two bytes of a key give the kind of record. The numbers and the layouts are Kafka's.
const (
	offsetRecord           int16 = 1
	classicGroupRecord     int16 = 2
	consumerGroupRecord    int16 = 3
	memberRecord           int16 = 5
	targetEpochRecord      int16 = 6
	memberTargetRecord     int16 = 7
	memberAssignmentRecord int16 = 8
	regexRecord            int16 = 16
)

// The versions of the values that are written, and the newest that can be read.
const (
	offsetValueVersion   int16 = 4
	classicValueVersion  int16 = 3
	consumerValueVersion int16 = 0
)

// Firn's own tagged fields of an offset. Kafka's readers skip them.
const (
	eraTag       = 10000
	expiresAtTag = 10001
)

var errMalformed = errors.New("malformed record")

func groupKey(kind int16, names ...string) []byte {
	key := kbin.AppendInt16(make([]byte, 0, 64), kind)
	for _, name := range names {
		key = kbin.AppendString(key, name)
	}
	return key
}

func offsetKey(group string, at topicPartition) []byte {
	return kbin.AppendInt32(groupKey(offsetRecord, group, at.topic), at.partition)
}

// Replay applies one record. Each key stands alone, so a compacted log gives the same state as a whole one.
func (s *shard) Replay(record coordinator.Record, producerID int64) error {
	key := kbin.Reader{Src: record.Key}
	kind, id := key.Int16(), key.String()
	if !key.Ok() {
		return errMalformed
	}
	var err error
	switch kind {
	case offsetRecord:
		at := topicPartition{key.String(), key.Int32()}
		err = s.replayOffset(s.ensure(id), at, record.Value, producerID)
	case classicGroupRecord:
		err = s.replayClassic(s.ensure(id), record.Value)
	case consumerGroupRecord, targetEpochRecord:
		err = s.replayConsumer(s.ensure(id), kind, "", record.Value)
	case memberRecord, memberTargetRecord, memberAssignmentRecord, regexRecord:
		err = s.replayConsumer(s.ensure(id), kind, key.String(), record.Value)
	default:
		return fmt.Errorf("record type %d was written by a newer Firn; upgrade this agent", kind)
	}
	return errors.Join(err, key.Complete())
}

func checkVersion(value []byte, newest int16) error {
	reader := kbin.Reader{Src: value}
	if version := reader.Int16(); version > newest {
		return fmt.Errorf("value version %d was written by a newer Firn; upgrade this agent", version)
	}
	return reader.Complete()
}

func (o offset) record(group string, at topicPartition) coordinator.Record {
	value := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: o.metadata,
		CommitTimestamp: o.committedMs, TopicID: o.topicID,
	}
	if o.era != 0 {
		value.UnknownTags.Set(eraTag, kbin.AppendInt64(nil, o.era))
	}
	if o.expiresAtMs != 0 {
		value.UnknownTags.Set(expiresAtTag, kbin.AppendInt64(nil, o.expiresAtMs))
	}
	return coordinator.Record{Key: offsetKey(group, at), Value: value.AppendTo(make([]byte, 0, 48+len(o.metadata)))}
}

func decodeOffset(data []byte) (offset, error) {
	var value kmsg.OffsetCommitValue
	if err := checkVersion(data, offsetValueVersion); err != nil {
		return offset{}, err
	}
	if err := value.ReadFrom(data); err != nil {
		return offset{}, err
	}
	o := offset{
		offset: value.Offset, leaderEpoch: value.LeaderEpoch, metadata: value.Metadata,
		committedMs: value.CommitTimestamp, topicID: value.TopicID,
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		reader := kbin.Reader{Src: field}
		switch tag {
		case eraTag:
			o.era = reader.Int64()
		case expiresAtTag:
			o.expiresAtMs = reader.Int64()
		}
	})
	return o, nil
}

func (c *classicGroup) record() coordinator.Record {
	value := kmsg.GroupMetadataValue{
		Version: classicValueVersion, ProtocolType: c.protocolType, Generation: c.generation,
		Protocol: orNil(c.protocol), Leader: orNil(c.leader), CurrentStateTimestamp: c.changedMs,
	}
	for _, m := range inOrder(c.members) {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: m.host,
			RebalanceTimeoutMillis: m.rebalanceTimeoutMs, SessionTimeoutMillis: m.sessionTimeoutMs,
			Subscription: m.protocols.metadata(c.protocol), Assignment: m.assignment,
		})
	}
	return coordinator.Record{Key: groupKey(classicGroupRecord, c.id), Value: value.AppendTo(nil)}
}

func (s *shard) replayClassic(g *group, data []byte) error {
	c := newClassicGroup(s, g.id)
	g.classic = c
	if data == nil {
		return nil
	}
	if err := checkVersion(data, classicValueVersion); err != nil {
		return err
	}
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(bytes.Clone(data)); err != nil {
		return err
	}
	c.protocolType, c.protocol, c.leader = value.ProtocolType, orEmpty(value.Protocol), orEmpty(value.Leader)
	c.generation, c.changedMs = value.Generation, value.CurrentStateTimestamp
	for _, m := range value.Members {
		c.state = stateStable
		c.add(&classicMember{
			identity:           identity{id: m.MemberID, instanceID: m.InstanceID, clientID: m.ClientID, host: m.ClientHost},
			rebalanceTimeoutMs: m.RebalanceTimeoutMillis, sessionTimeoutMs: m.SessionTimeoutMillis,
			protocols: protocols{{Name: c.protocol, Metadata: m.Subscription}}, assignment: m.Assignment,
		})
	}
	return nil
}
