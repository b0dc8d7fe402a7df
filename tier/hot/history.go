package hot

import (
	"firn/tier/producer"
	"firn/wire/batch"
)

// A history is all that the batches up to some offset leave behind once they are gone.
type history struct {
	epochs    Epochs
	producers *producer.State
}

func newHistory() history { return history{producers: producer.New()} }

func (h *history) advance(b batch.Batch) (producer.Aborted, bool) {
	h.epochs = h.epochs.With(b.LeaderEpoch(), b.BaseOffset())
	return h.producers.Apply(b)
}

// AdvanceHistory returns an encoded history as it is after the committed batches that scan emits.
func AdvanceHistory(encoded []byte, scan func(emit func(batch.Batch) error) error) ([]byte, error) {
	h, err := decodeHistory(encoded)
	if err != nil {
		return nil, err
	}
	err = scan(func(b batch.Batch) error {
		h.advance(b)
		h.producers.FirstUnstable(b.LastOffset() + 1)
		return nil
	})
	return h.encode(), err
}

// apply accounts for a batch that was written at the end of a segment.
func (h *history) apply(s *segment, b batch.Batch, indexIntervalBytes int64) {
	if txn, aborted := h.advance(b); aborted {
		s.aborted = append(s.aborted, txn)
	}
	s.add(b, indexIntervalBytes)
}

func (h history) encode() []byte {
	return envelope(historyMagic, uint32(len(h.epochs)), h.epochs, h.producers.Encode())
}

// decodeHistory takes no bytes for the history of a new partition.
func decodeHistory(data []byte) (h history, err error) {
	if len(data) == 0 {
		return newHistory(), nil
	}
	var count uint32
	if data, err = openEnvelope(historyMagic, data, &count); err != nil {
		return h, err
	}
	if h.epochs, data, err = takeSlice[EpochStart](data, count); err != nil {
		return h, err
	}
	h.producers, err = producer.Decode(data)
	return h, err
}

// ProducersOf describes the producers in an encoded history.
func ProducersOf(encodedHistory []byte) ([]producer.Description, error) {
	h, err := decodeHistory(encodedHistory)
	if err != nil {
		return nil, err
	}
	return h.producers.Describe(), nil
}

// storedHistory is the history at the start of a segment, or at the end of a closed one.
// A damaged state file is made up for by reading the segment before it. The caller holds filesMu, or is recovering.
func (l *Log) storedHistory(offset int64) (history, error) {
	l.mu.Lock()
	var data []byte
	var before *segment
	if i := l.search(offset - 1); offset > l.start && i < len(l.segments) {
		before, data = l.segments[i], l.segments[i].history
	}
	l.mu.Unlock()
	if data == nil && offset > 0 {
		stored, err := readState(l.dir, offset)
		if unusable(err) && before != nil {
			_, h, err := l.replayFrom(before.Base, offset)
			return h, err
		}
		if err != nil {
			return history{}, missingIsDamage(err)
		}
		data = stored.history
	}
	return decodeHistory(data)
}

// replay rebuilds the part of a segment that lies below offset, and the history at its end. The caller holds filesMu.
func (l *Log) replay(offset int64) (*segment, history, error) {
	l.mu.Lock()
	whole, err := l.segmentAt(offset)
	l.mu.Unlock()
	if err != nil {
		return nil, history{}, err
	}
	part, h, err := l.replayFrom(whole.Base, offset)
	return part, h, l.noticed(offset, err)
}

func (l *Log) replayFrom(base, offset int64) (*segment, history, error) {
	l.mu.Lock()
	intervalBytes := l.config.IndexIntervalBytes
	l.mu.Unlock()
	part := l.newSegment(base)
	h, err := l.storedHistory(base)
	if err == nil {
		err = l.Scan(base, offset, func(b batch.Batch) error {
			h.apply(part, b, intervalBytes)
			return nil
		})
	}
	return part, h, err
}

// Point is a batch boundary with the history at it.
type Point struct {
	Offset  int64
	History []byte
	// OldestOpen is the first offset of the oldest transaction that is open here, or Offset if none is.
	OldestOpen int64
}

// HistoryAt returns the last batch boundary at or below offset. At either end of a segment it reads no batch.
func (l *Log) HistoryAt(offset int64) (Point, error) {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	if offset >= l.end {
		defer l.mu.Unlock()
		return l.history.point(l.end, l.committed), nil
	}
	l.mu.Unlock()
	part, h, err := l.replay(offset)
	if err != nil {
		return Point{}, l.failed("reading the history of", err)
	}
	return h.point(part.End, l.Offsets().Committed), nil
}

func (h history) point(offset, committed int64) Point {
	h.producers.FirstUnstable(committed) // forgets the transactions that are settled
	oldest, anyOpen := h.producers.OldestOpen()
	if !anyOpen {
		oldest = offset
	}
	return Point{Offset: offset, History: h.encode(), OldestOpen: oldest}
}
