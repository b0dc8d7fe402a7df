package group

import (
	"bytes"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
)

// The values of KIP-848's records are flexible structures. Each has at most one tagged field, with tag 0.

func newValue() []byte { return kbin.AppendInt16(nil, consumerValueVersion) }

// appendTag ends a structure, with field as its tag 0 unless that is nil.
func appendTag(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 0)
	}
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(field))), field...)
}

// readTag reads the end of a structure, and gives its tag 0, if it has one, to read.
func readTag(r *kbin.Reader, read func(*kbin.Reader)) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		tag := r.Uvarint()
		field := kbin.Reader{Src: r.Span(int(r.Uvarint()))}
		if tag == 0 && read != nil {
			read(&field)
		}
		if !field.Ok() {
			r.Span(-1)
		}
	}
}

func appendList[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(items))
	for _, item := range items {
		dst = appendItem(dst, item)
	}
	return dst
}

func readList[T any](r *kbin.Reader, readItem func() T) []T {
	var items []T
	for count := r.CompactArrayLen(); count > 0 && r.Ok(); count-- {
		items = append(items, readItem())
	}
	return items
}

func (a assignment) appendTo(dst []byte, withEpochs bool) []byte {
	return appendList(dst, a.byTopic(), func(dst []byte, t topicPartitions) []byte {
		dst = appendList(kbin.AppendUuid(dst, t.id), t.partitions, kbin.AppendInt32)
		if !withEpochs {
			return appendTag(dst, nil)
		}
		return appendTag(dst, appendList(nil, t.partitions, func(dst []byte, index int32) []byte {
			return kbin.AppendInt32(dst, a[partitionID{t.id, index}])
		}))
	})
}

func readAssignment(r *kbin.Reader) assignment {
	a := assignment{}
	for count := r.CompactArrayLen(); count > 0 && r.Ok(); count-- {
		topic, partitions := r.Uuid(), readList(r, r.Int32)
		var epochs []int32
		readTag(r, func(field *kbin.Reader) { epochs = readList(field, field.Int32) })
		for i, index := range partitions {
			a[partitionID{topic, index}] = 0
			if i < len(epochs) {
				a[partitionID{topic, index}] = epochs[i]
			}
		}
	}
	return a
}

func (c *consumerGroup) epochRecord() coordinator.Record {
	value := appendTag(kbin.AppendInt32(newValue(), c.epoch), kbin.AppendInt64(nil, c.topicsHash))
	return coordinator.Record{Key: groupKey(consumerGroupRecord, c.id), Value: value}
}

func (c *consumerGroup) targetEpochRecord() coordinator.Record {
	value := appendTag(kbin.AppendInt32(newValue(), c.targetEpoch), kbin.AppendInt64(nil, c.targetMs))
	return coordinator.Record{Key: groupKey(targetEpochRecord, c.id), Value: value}
}

func (c *consumerGroup) targetRecord(memberID string) coordinator.Record {
	value := appendTag(c.targets[memberID].appendTo(newValue(), false), nil)
	return coordinator.Record{Key: groupKey(memberTargetRecord, c.id, memberID), Value: value}
}

func (c *consumerGroup) regexRecord(expression string) coordinator.Record {
	match := c.regexes[expression]
	value := appendList(newValue(), match.topics, kbin.AppendCompactString)
	value = kbin.AppendInt64(kbin.AppendInt64(value, int64(match.topicsVersion)), match.resolvedMs)
	return coordinator.Record{Key: groupKey(regexRecord, c.id, expression), Value: appendTag(value, nil)}
}

func (c *consumerGroup) memberRecord(m *consumerMember) coordinator.Record {
	value := kbin.AppendCompactNullableString(newValue(), m.instanceID)
	value = kbin.AppendCompactNullableString(value, orNil(m.rack))
	value = kbin.AppendCompactString(kbin.AppendCompactString(value, m.clientID), m.host)
	value = appendList(value, m.topics, kbin.AppendCompactString)
	value = kbin.AppendCompactString(value, m.regex)
	value = kbin.AppendInt32(value, m.rebalanceTimeoutMs)
	value = kbin.AppendCompactNullableString(value, orNil(m.assignor))
	var classic []byte
	if m.isClassic() {
		// A nullable structure begins with 1 when it is present.
		classic = kbin.AppendInt32([]byte{1}, m.sessionTimeoutMs)
		classic = appendList(classic, m.protocols, func(dst []byte, p kmsg.JoinGroupRequestProtocol) []byte {
			return appendTag(kbin.AppendCompactBytes(kbin.AppendCompactString(dst, p.Name), p.Metadata), nil)
		})
		classic = appendTag(classic, nil)
	}
	return coordinator.Record{Key: groupKey(memberRecord, c.id, m.id), Value: appendTag(value, classic)}
}

func (m *consumerMember) readFrom(r *kbin.Reader) {
	m.instanceID, m.rack = r.CompactNullableString(), orEmpty(r.CompactNullableString())
	m.clientID, m.host = r.CompactString(), r.CompactString()
	m.topics, m.regex = readList(r, r.CompactString), orEmpty(r.CompactNullableString())
	m.rebalanceTimeoutMs, m.assignor = r.Int32(), orEmpty(r.CompactNullableString())
	m.sessionTimeoutMs, m.protocols = 0, nil
	readTag(r, func(field *kbin.Reader) {
		if field.Int8() != 1 {
			return
		}
		m.sessionTimeoutMs = field.Int32()
		m.protocols = readList(field, func() kmsg.JoinGroupRequestProtocol {
			p := kmsg.JoinGroupRequestProtocol{Name: field.CompactString(), Metadata: bytes.Clone(field.CompactBytes())}
			readTag(field, nil)
			return p
		})
	})
}

func (c *consumerGroup) assignmentRecord(m *consumerMember) coordinator.Record {
	value := kbin.AppendInt32(kbin.AppendInt32(newValue(), m.epoch), m.previousEpoch)
	value = m.revoking.appendTo(m.assigned.appendTo(kbin.AppendInt8(value, int8(m.state)), true), true)
	return coordinator.Record{Key: groupKey(memberAssignmentRecord, c.id, m.id), Value: appendTag(value, nil)}
}

// snapshot is the whole group as records.
func (c *consumerGroup) snapshot() []coordinator.Record {
	records := []coordinator.Record{c.epochRecord(), c.targetEpochRecord()}
	for _, m := range inOrder(c.members) {
		records = append(records, c.memberRecord(m), c.targetRecord(m.id), c.assignmentRecord(m))
	}
	for _, expression := range slices.Sorted(maps.Keys(c.regexes)) {
		records = append(records, c.regexRecord(expression))
	}
	return records
}

// tombstones erase the whole group; the one for its epoch comes last.
func (c *consumerGroup) tombstones() []coordinator.Record {
	records := c.snapshot()
	slices.Reverse(records)
	for i := range records {
		records[i].Value = nil
	}
	return records
}

func (c *consumerGroup) memberTombstones(id string) []coordinator.Record {
	return []coordinator.Record{
		{Key: groupKey(memberAssignmentRecord, c.id, id)},
		{Key: groupKey(memberTargetRecord, c.id, id)},
		{Key: groupKey(memberRecord, c.id, id)},
	}
}

// replayConsumer applies one of KIP-848's records. name is the member id or the regular expression in its key.
func (s *shard) replayConsumer(g *group, kind int16, name string, data []byte) error {
	if data == nil {
		g.replayConsumerTombstone(kind, name)
		return nil
	}
	if err := checkVersion(data, consumerValueVersion); err != nil {
		return err
	}
	if g.consumer == nil {
		g.consumer = newConsumerGroup(s, g)
	}
	c, r := g.consumer, &kbin.Reader{Src: data[2:]}
	member := func() *consumerMember {
		if c.members[name] == nil {
			c.members[name] = &consumerMember{identity: identity{id: name}}
		}
		return c.members[name]
	}
	switch kind {
	case consumerGroupRecord:
		c.epoch = r.Int32()
		readTag(r, func(field *kbin.Reader) { c.topicsHash = field.Int64() })
	case targetEpochRecord:
		c.targetEpoch = r.Int32()
		readTag(r, func(field *kbin.Reader) { c.targetMs = field.Int64() })
	case memberRecord:
		member().readFrom(r)
	case memberTargetRecord:
		c.targets[name] = readAssignment(r)
		readTag(r, nil)
	case memberAssignmentRecord:
		m := member()
		m.epoch, m.previousEpoch, m.state = r.Int32(), r.Int32(), memberState(r.Int8())
		m.assigned, m.revoking = readAssignment(r), readAssignment(r)
		readTag(r, nil)
	case regexRecord:
		// The stored version was another agent's count, so the expression is matched again on first use.
		c.regexes[name] = &regexMatch{topics: readList(r, r.CompactString)}
		_, c.regexes[name].resolvedMs = r.Int64(), r.Int64()
		readTag(r, nil)
	}
	return r.Complete()
}

func (g *group) replayConsumerTombstone(kind int16, name string) {
	if g.consumer == nil {
		return
	}
	switch kind {
	case consumerGroupRecord:
		g.consumer = nil
	case memberRecord:
		delete(g.consumer.members, name)
	case memberTargetRecord:
		delete(g.consumer.targets, name)
	case regexRecord:
		delete(g.consumer.regexes, name)
	}
}
