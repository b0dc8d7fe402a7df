// Package chaos injects faults into a cluster under load, and then compares
// what clients were told with what the cluster holds.
package chaos

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Partition names a topic's partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

// ID tells one record from all others. A writer sends in order of Sequence.
type ID struct {
	Writer   uint32
	Sequence uint32
}

// damaged stands for a value that no writer would send.
var damaged = ID{}

const idBytes = 8

// value follows from the id alone, so that a reader can check every byte. Half
// of it is zeros, for compressors to work on.
func (id ID) value() []byte {
	value := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, id.Writer), id.Sequence)
	random := rand.NewPCG(uint64(id.Writer), uint64(id.Sequence))
	for range random.Uint64() % 64 {
		value = binary.BigEndian.AppendUint64(value, random.Uint64())
	}
	return append(value, make([]byte, len(value))...)
}

func idOf(value []byte) ID {
	if len(value) < idBytes {
		return damaged
	}
	id := ID{binary.BigEndian.Uint32(value), binary.BigEndian.Uint32(value[4:])}
	if !bytes.Equal(value, id.value()) {
		return damaged
	}
	return id
}

// Entry is a record at an offset.
type Entry struct {
	ID     ID
	Offset int64
}

// unacknowledged is the offset of a write whose outcome its writer never learnt.
const unacknowledged = -1

// Write is a record as its writer saw it.
type Write struct {
	Partition Partition
	Entry
}

// Outcome is what a writer knows of its transaction.
type Outcome int

const (
	Aborted   Outcome = iota // no commit was asked for
	Committed                // the commit succeeded
	InDoubt                  // the commit returned an error
)

// Transaction is writes that must show all together or not at all.
type Transaction struct {
	Outcome Outcome
	Writes  []Write
}

// Logs is what a read_committed consumer got from each partition, in order.
type Logs map[Partition][]Entry

// Replica is one node's copy of a partition, as found on its disk.
type Replica struct {
	Node    string
	Batches []StoredBatch
}

// StoredBatch covers offsets from Base up to End.
type StoredBatch struct {
	Base, End int64
	Checksum  uint32 // of every byte, the leader epoch included
}

// Copy is the end state of a consume-transform-produce loop over one partition.
type Copy struct {
	From, To        Partition
	CommittedOffset int64
}

// Ends is a partition's last stable offset and high watermark at the end.
type Ends struct{ Stable, Committed int64 }

// Aged is a record of the compacted topic, or of the one under retention.
type Aged struct {
	Write
	Key         string
	Tombstone   bool
	TimestampMs int64
}

// Start is a log start that a client saw.
type Start struct {
	Partition Partition
	Offset    int64
	SeenAt    time.Time
}

// Period is a stretch of real time.
type Period struct{ From, To time.Time }

// History is all that Check needs of one round.
type History struct {
	// Earlier is where the logs ended in the round before. What lies below is deleted.
	Earlier map[Partition]Ends

	Writes       []Write // outside transactions
	Transactions []Transaction
	Live         []Logs // by consumers that ran during the faults
	Complaints   []error

	AgingWrites []Aged // acknowledged, or left from the round before
	Starts      []Start
	ClocksAhead []Period

	// Once the faults and the writers have stopped:
	Final      Logs
	Copies     []Copy
	Ends       map[Partition]Ends
	Replicas   map[Partition][]Replica
	AgingFinal []Aged
}

// next is the history with which the following round begins.
func (h *History) next() History {
	return History{Earlier: h.Ends, AgingWrites: slices.Clone(h.AgingFinal), ClocksAhead: h.ClocksAhead[max(0, len(h.ClocksAhead)-1):]}
}
