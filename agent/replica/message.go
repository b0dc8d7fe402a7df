package replica

import (
	"encoding/binary"
	"fmt"

	"firn/tier"
	"firn/wire"
)

type kind uint8

const (
	// From the leader.
	kindAppend   kind = iota + 1 // add the payload's batches, which may be none
	kindTruncate                 // cut back to the leader's end of an epoch
	kindReset                    // drop everything and go on from the payload's producer snapshot

	// From the follower.
	kindAccepted // the log was where the frame said, and now ends here
	kindDiffers  // the log ends here
	kindRefused  // not now: other metadata, or a failing disk
)

// position is the end of a log and the leader epoch of its last batch, or -1.
type position struct {
	epoch int32
	end   int64
}

// message is a frame on a replication link. docs/formats/replication.md draws it.
type message struct {
	kind        kind
	wantsAnswer bool
	complete    bool
	topicID     [16]byte
	index       int32
	leaderEpoch int32
	session     uint32
	// at is where the follower's log ends: as the leader believes, or in an answer as it is.
	at             position
	to             position
	partitionEpoch int32
	highWatermark  int64
	tiers          tier.Tiers
	payload        wire.Part
}

const (
	headerBytes = 98

	flagWantsAnswer = 1 << 0
	flagComplete    = 1 << 1
)

// answer turns a leader's frame into the follower's.
func (m *message) answer(k kind) {
	m.kind, m.payload = k, wire.Part{}
}

func (m *message) payloadBytes() int {
	if m.payload.File != nil {
		return m.payload.Length
	}
	return len(m.payload.Bytes)
}

// appendHeader appends the frame's length and everything but its payload.
func (m *message) appendHeader(dst []byte) []byte {
	var flags byte
	if m.wantsAnswer {
		flags |= flagWantsAnswer
	}
	if m.complete {
		flags |= flagComplete
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(headerBytes+m.payloadBytes()))
	dst = append(dst, byte(m.kind), flags)
	dst = append(dst, m.topicID[:]...)
	for _, v := range [...]int32{m.index, m.leaderEpoch, int32(m.session), m.partitionEpoch, m.at.epoch, m.to.epoch} {
		dst = binary.BigEndian.AppendUint32(dst, uint32(v))
	}
	for _, v := range [...]int64{
		m.at.end, m.to.end, m.highWatermark, m.tiers.Start, m.tiers.ManifestEnd, m.tiers.PackedEnd, m.tiers.CompactedEnd,
	} {
		dst = binary.BigEndian.AppendUint64(dst, uint64(v))
	}
	return dst
}

// parse reads a frame. The payload aliases it.
func (m *message) parse(frame []byte) error {
	if len(frame) < headerBytes {
		return fmt.Errorf("a replication frame of %d bytes is shorter than its header", len(frame))
	}
	if k := kind(frame[0]); k < kindAppend || k > kindRefused {
		return fmt.Errorf("unknown kind %d of replication frame", k)
	}
	int32At := func(i int) int32 { return int32(binary.BigEndian.Uint32(frame[18+4*i:])) }
	int64At := func(i int) int64 { return int64(binary.BigEndian.Uint64(frame[42+8*i:])) }
	*m = message{
		kind:           kind(frame[0]),
		wantsAnswer:    frame[1]&flagWantsAnswer != 0,
		complete:       frame[1]&flagComplete != 0,
		topicID:        [16]byte(frame[2:18]),
		index:          int32At(0),
		leaderEpoch:    int32At(1),
		session:        uint32(int32At(2)),
		partitionEpoch: int32At(3),
		at:             position{epoch: int32At(4), end: int64At(0)},
		to:             position{epoch: int32At(5), end: int64At(1)},
		highWatermark:  int64At(2),
		tiers:          tier.Tiers{Start: int64At(3), ManifestEnd: int64At(4), PackedEnd: int64At(5), CompactedEnd: int64At(6)},
		payload:        wire.Part{Bytes: frame[headerBytes:]},
	}
	return nil
}
