package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"firn/wire"
	"firn/wire/kafkaerr"
)

const (
	fetchLogStartVersion     = 5
	fetchStorageErrorVersion = 6
	fetchFlexibleVersion     = 12
	fetchLeaderHintVersion   = 16
)

// fetchAnswer encodes a Fetch response around its records, which kmsg would copy.
type fetchAnswer struct {
	version     int16
	throttleMs  int32
	err         error
	sessionID   int32
	items       []*fetchItem
	withAborted bool
	session     *session

	out     []byte
	parts   []wire.Part
	leaders []leaderHint
}

func (a *fetchAnswer) encode() []wire.Part {
	a.out = kbin.AppendInt32(make([]byte, 0, 64+96*len(a.items)), a.throttleMs)
	if a.version >= fetchSessionVersion {
		a.out = kbin.AppendInt32(kbin.AppendInt16(a.out, kafkaerr.Code(a.err)), a.sessionID)
	}
	// Neighbours of one topic share an entry. A topic may have several, which keeps the order that the limits went by.
	var runs [][]*fetchItem
	for rest := a.items; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].topic == rest[0].topic {
			n++
		}
		runs, rest = append(runs, rest[:n]), rest[n:]
	}
	a.length(len(runs))
	for _, run := range runs {
		a.topic(run)
	}
	a.endpoints()
	return append(a.parts, wire.Part{Bytes: a.out})
}

func (a *fetchAnswer) flexible() bool { return a.version >= fetchFlexibleVersion }

// length starts an array or bytes; -1 is null.
func (a *fetchAnswer) length(n int) {
	if a.flexible() {
		a.out = kbin.AppendUvarint(a.out, uint32(n+1))
	} else {
		a.out = kbin.AppendInt32(a.out, int32(n))
	}
}

type taggedField struct {
	tag   uint32
	value []byte
}

// tags ends a structure.
func (a *fetchAnswer) tags(fields ...taggedField) {
	if !a.flexible() {
		return
	}
	a.out = kbin.AppendUvarint(a.out, uint32(len(fields)))
	for _, f := range fields {
		a.out = append(kbin.AppendUvarint(kbin.AppendUvarint(a.out, f.tag), uint32(len(f.value))), f.value...)
	}
}

func (a *fetchAnswer) topic(run []*fetchItem) {
	switch ref := run[0].topic; {
	case a.version >= fetchTopicIDVersion:
		a.out = kbin.AppendUuid(a.out, ref.id)
	case a.flexible():
		a.out = kbin.AppendCompactString(a.out, ref.name)
	default:
		a.out = kbin.AppendString(a.out, ref.name)
	}
	a.length(len(run))
	for _, item := range run {
		a.partition(item)
	}
	a.tags()
}

func (a *fetchAnswer) partition(item *fetchItem) {
	found := &item.found
	a.out = kbin.AppendInt32(a.out, item.index)
	a.out = kbin.AppendInt16(a.out, storageCode(kafkaerr.Code(found.err), a.version < fetchStorageErrorVersion))
	a.out = kbin.AppendInt64(kbin.AppendInt64(a.out, found.highWatermark), found.lastStable)
	if a.version >= fetchLogStartVersion {
		a.out = kbin.AppendInt64(a.out, found.logStart)
	}
	if a.withAborted && found.err == nil {
		a.length(len(found.records.Aborted))
	} else {
		a.length(-1)
	}
	for _, aborted := range found.records.Aborted {
		a.out = kbin.AppendInt64(kbin.AppendInt64(a.out, aborted.ProducerID), aborted.FirstOffset)
		a.tags()
	}
	if a.version >= fetchRackVersion {
		a.out = kbin.AppendInt32(a.out, found.preferred)
	}
	// Never null: librdkafka takes that for a malformed answer.
	a.length(found.records.Size)
	if found.records.Size > 0 {
		a.parts = append(a.parts, wire.Part{Bytes: a.out}, found.records.Part)
		a.out = a.out[len(a.out):]
	}
	a.tags(a.partitionTags(item)...)
}

func (a *fetchAnswer) partitionTags(item *fetchItem) (fields []taggedField) {
	const divergingEpochTag, currentLeaderTag = 0, 1
	found := &item.found
	if found.diverging.EndOffset >= 0 {
		value := kbin.AppendInt64(kbin.AppendInt32(nil, found.diverging.Epoch), found.diverging.EndOffset)
		fields = append(fields, taggedField{divergingEpochTag, append(value, 0)})
	}
	if found.err == nil || a.version < fetchLeaderHintVersion {
		return fields
	}
	if hint, ok := a.session.hintFor(found.topicID, item.index, found.err); ok {
		fields = append(fields, taggedField{currentLeaderTag, append(kbin.AppendInt32(kbin.AppendInt32(nil, hint.id), hint.epoch), 0)})
		if !slices.ContainsFunc(a.leaders, func(known leaderHint) bool { return known.id == hint.id }) {
			a.leaders = append(a.leaders, hint)
		}
	}
	return fields
}

// endpoints ends the response, with the addresses of the leaders that it names.
func (a *fetchAnswer) endpoints() {
	const nodeEndpointsTag = 0
	if len(a.leaders) == 0 {
		a.tags()
		return
	}
	value := kbin.AppendCompactArrayLen(nil, len(a.leaders))
	for _, leader := range a.leaders {
		value = kbin.AppendCompactString(kbin.AppendInt32(value, leader.id), leader.listener.Host)
		value = append(kbin.AppendCompactNullableString(kbin.AppendInt32(value, leader.listener.Port), leader.rack), 0)
	}
	a.tags(taggedField{nodeEndpointsTag, value})
}
