// Package producer derives, from one partition's batches, the state of its idempotent producers and transactions.
package producer

import (
	"cmp"
	"maps"
	"slices"

	"firn/wire/batch"
)

const (
	// rememberedBatches is how many requests a producer may have in flight, and so may send again.
	rememberedBatches = 5
	noTransaction     = -1
)

// State is what the batches applied so far say about their producers.
// The zero value is empty and ready. It is not safe for concurrent use.
type State struct {
	producers map[int64]*entry
	// open holds the first offsets of the open transactions, rising.
	open []int64
	// ended holds transactions whose markers may not be committed yet. Both offsets rise: one that
	// began later and ended sooner than another never decides the stable offset, and is dropped.
	ended []endedTransaction
}

type endedTransaction struct{ firstOffset, markerOffset int64 }

type entry struct {
	epoch            int16
	count            uint8 // of recent
	coordinatorEpoch int32
	lastTimestamp    int64
	lastMarkerMs     int64
	// idleSinceMs is the broker's time at the first Expire after the last write, or 0 before that.
	// Record timestamps would not do: a backfill would lose its sequences at once.
	idleSinceMs      int64
	transactionStart int64
	recent           [rememberedBatches]written // newest first
}

// written is a batch that its producer may send again.
type written struct {
	firstSequence, lastSequence int32
	baseOffset, timestampMs     int64
}

// Aborted is a transaction whose records a read_committed consumer must skip.
type Aborted struct {
	ProducerID int64
	// FirstOffset is that of its first record, and LastOffset that of its marker.
	FirstOffset, LastOffset int64
	// StableOffset is where the oldest transaction still open after the marker begins, or LastOffset+1.
	StableOffset int64
}

// Description is one producer, as DescribeProducers shows it.
type Description struct {
	ProducerID       int64
	ProducerEpoch    int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// TransactionStart is the first offset of the open transaction, or -1.
	TransactionStart int64
	// LastMarkerMs is the timestamp of the producer's last marker, or 0.
	LastMarkerMs int64
}

// New returns the state of an empty log.
func New() *State { return new(State) }

// Apply takes in the next batch of the log, its offset already stamped. It refuses nothing.
// If the batch is a marker that aborts records, it returns their transaction. Of data it needs only the header.
func (s *State) Apply(b batch.Batch) (Aborted, bool) {
	if b.ProducerID() < 0 {
		return Aborted{}, false
	}
	e := s.producers[b.ProducerID()]
	if e == nil {
		e = &entry{coordinatorEpoch: -1, transactionStart: noTransaction}
		s.put(b.ProducerID(), e)
	}
	if e.epoch != b.ProducerEpoch() {
		e.epoch, e.count = b.ProducerEpoch(), 0
	}
	e.lastTimestamp, e.idleSinceMs = b.MaxTimestamp(), 0
	if b.IsControl() {
		return s.endTransaction(e, b)
	}
	copy(e.recent[1:], e.recent[:])
	e.recent[0] = written{b.BaseSequence(), b.LastSequence(), b.BaseOffset(), b.MaxTimestamp()}
	e.count = min(e.count+1, rememberedBatches)
	if b.IsTransactional() && e.transactionStart == noTransaction {
		e.transactionStart = b.BaseOffset()
		s.open = append(s.open, e.transactionStart)
	}
	return Aborted{}, false
}

func (s *State) put(id int64, e *entry) {
	if s.producers == nil {
		s.producers = make(map[int64]*entry)
	}
	s.producers[id] = e
}

func (s *State) endTransaction(e *entry, b batch.Batch) (Aborted, bool) {
	marker, legible := b.Marker() // compaction empties a marker only once the records that it ended are gone
	if legible {
		e.coordinatorEpoch, e.lastMarkerMs = marker.CoordinatorEpoch, b.MaxTimestamp()
	}
	first := e.transactionStart
	if first == noTransaction {
		return Aborted{}, false
	}
	e.transactionStart = noTransaction
	if i, found := slices.BinarySearch(s.open, first); found {
		s.open = slices.Delete(s.open, i, i+1)
	}
	for len(s.ended) > 0 && s.ended[len(s.ended)-1].firstOffset > first {
		s.ended = s.ended[:len(s.ended)-1]
	}
	s.ended = append(s.ended, endedTransaction{first, b.BaseOffset()})
	if !legible || marker.Commit {
		return Aborted{}, false
	}
	stable, anyOpen := s.OldestOpen()
	if !anyOpen {
		stable = b.BaseOffset() + 1
	}
	return Aborted{ProducerID: b.ProducerID(), FirstOffset: first, LastOffset: b.BaseOffset(), StableOffset: stable}, true
}

// OldestOpen returns the first offset of the oldest transaction that has no marker yet.
func (s *State) OldestOpen() (int64, bool) {
	if len(s.open) == 0 {
		return 0, false
	}
	return s.open[0], true
}

// FirstUnstable returns the last stable offset: the high watermark, or the start of the oldest transaction without
// a marker below it. It changes the State, which forgets the transactions that are now stable, so a State
// that lives long needs this call, with a watermark that never falls.
func (s *State) FirstUnstable(highWatermark int64) int64 {
	settled := 0
	for settled < len(s.ended) && s.ended[settled].markerOffset < highWatermark {
		settled++
	}
	if settled > 0 {
		s.ended = slices.Delete(s.ended, 0, settled)
	}
	stable := highWatermark
	if len(s.ended) > 0 {
		stable = min(stable, s.ended[0].firstOffset)
	}
	if len(s.open) > 0 {
		stable = min(stable, s.open[0])
	}
	return stable
}

// OpenTransaction reports whether the producer, at this epoch, has records that no marker has ended.
func (s *State) OpenTransaction(producerID int64, epoch int16) bool {
	e := s.producers[producerID]
	return e != nil && e.epoch == epoch && e.transactionStart != noTransaction
}

// Describe lists the producers by id.
func (s *State) Describe() []Description {
	all := make([]Description, 0, len(s.producers))
	for id, e := range s.producers {
		all = append(all, Description{id, e.epoch, e.lastSequence(), e.lastTimestamp, e.coordinatorEpoch, e.transactionStart, e.lastMarkerMs})
	}
	slices.SortFunc(all, func(a, b Description) int { return cmp.Compare(a.ProducerID, b.ProducerID) })
	return all
}

// Len is the number of producers remembered.
func (s *State) Len() int { return len(s.producers) }

func (e *entry) lastSequence() int32 {
	if e.count == 0 {
		return -1
	}
	return e.recent[0].lastSequence
}

// Expire forgets producers without an open transaction that have been idle for expiryMs.
// Idleness counts from the first call after a producer's last write, so call it regularly.
func (s *State) Expire(nowMs, expiryMs int64) {
	maps.DeleteFunc(s.producers, func(_ int64, e *entry) bool {
		e.idleSinceMs = cmp.Or(e.idleSinceMs, nowMs)
		return e.transactionStart == noTransaction && nowMs-e.idleSinceMs >= expiryMs
	})
	if len(s.producers) == 0 {
		s.producers = nil
	}
}

// Clone returns a copy that shares nothing.
func (s *State) Clone() *State {
	c := &State{open: slices.Clone(s.open), ended: slices.Clone(s.ended)}
	for id, e := range s.producers {
		c.put(id, new(*e))
	}
	return c
}
