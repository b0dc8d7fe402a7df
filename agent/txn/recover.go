package txn

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"firn/agent/coordinator"
	"firn/metadata"
	"firn/tier/producer"
	"firn/wire/batch"
)

const (
	// evidenceMargin allows for clocks that differ, and for agents whose last uploads lie apart.
	evidenceMargin     = 5 * time.Minute
	tombstonesPerBatch = 1000
)

// RecoveredLog is one partition as the bucket has it after the loss of a fleet. No agent may be serving it.
type RecoveredLog struct {
	Topic string
	Index int32
	// Producers is the state at the end of the log.
	Producers []producer.Description
	// Scan gives the batches to the end, from the first whose timestamp reaches sinceMs or from any earlier one.
	Scan func(ctx context.Context, sinceMs int64, fn func(batch.Batch) error) error
	// Append gives the batches their offsets and stores them durably.
	Append func(ctx context.Context, batches []batch.Batch) error
}

// Outcome is how Recover ended a transaction in one partition.
type Outcome struct {
	Partition TopicPartition
	// TransactionalID is empty if the recovered transaction log does not know the producer.
	TransactionalID string
	ProducerID      int64
	FirstOffset     int64
	Committed       bool
}

func (o Outcome) String() string {
	who := fmt.Sprintf("producer %d", o.ProducerID)
	if o.TransactionalID != "" {
		who = fmt.Sprintf("%q", o.TransactionalID)
	}
	if o.Committed {
		return fmt.Sprintf("%s: committed the transaction of %s from offset %d; its last records may be missing", o.Partition, who, o.FirstOffset)
	}
	return fmt.Sprintf("%s: aborted the transaction of %s from offset %d; no recovered record shows it as committed", o.Partition, who, o.FirstOffset)
}

// evidence is what the recovered logs say about one producer that has an open transaction.
type evidence struct {
	transactionalID string
	// states are the coordinator's records, oldest first.
	states []*State
	// markers are from every partition, oldest first within each.
	markers []seenMarker
}

type seenMarker struct {
	batch.Marker
	partition TopicPartition
}

type recovery struct {
	logs      []RecoveredLog
	producers map[int64]*evidence
	// ids are the transactional ids of each partition of the transaction log.
	ids map[int32][]string
	// sinceMs precedes every decision that the transaction log has lost.
	sinceMs int64
}

// Recover ends every open transaction in logs, which are all the partitions of a cluster: it commits those that a
// recovered record shows as committed and aborts the rest. It then forgets all transactional ids, because the
// partitions may know later epochs than the coordinator does. If it fails, it can be run again.
func Recover(ctx context.Context, logs []RecoveredLog, now time.Time) ([]Outcome, error) {
	r := recovery{logs: logs, producers: map[int64]*evidence{}, ids: map[int32][]string{}}
	for _, l := range logs {
		for _, p := range l.Producers {
			if p.TransactionStart >= 0 {
				r.producers[p.ProducerID] = new(evidence)
			}
		}
	}
	if err := r.readStates(ctx); err != nil {
		return nil, fmt.Errorf("read the transaction log: %w", err)
	}
	for _, l := range logs {
		if err := r.readMarkers(ctx, l); err != nil {
			return nil, fmt.Errorf("read the markers of %s: %w", l.partition(), err)
		}
	}
	var all []Outcome
	for _, l := range logs {
		outcomes, err := r.endTransactions(ctx, l, now.UnixMilli())
		if err != nil {
			return all, fmt.Errorf("end the transactions of %s: %w", l.partition(), err)
		}
		all = append(all, outcomes...)
	}
	return all, r.forgetIDs(ctx, now.UnixMilli())
}

func (l RecoveredLog) partition() TopicPartition { return TopicPartition{l.Topic, l.Index} }

func (r *recovery) readStates(ctx context.Context) error {
	var newestMs int64
	var endsMs []int64 // of the partitions that know one of the producers
	for _, l := range r.logs {
		if l.Topic != metadata.TransactionsTopic {
			continue
		}
		endMs, relevant, err := r.readStatesOf(ctx, l)
		if err != nil {
			return err
		}
		if newestMs = max(newestMs, endMs); relevant {
			endsMs = append(endsMs, endMs)
		}
	}
	r.sinceMs = max(0, slices.Min(append(endsMs, newestMs))-evidenceMargin.Milliseconds())
	return nil
}

func (r *recovery) readStatesOf(ctx context.Context, l RecoveredLog) (endMs int64, relevant bool, err error) {
	live := map[string]bool{}
	err = l.Scan(ctx, 0, func(b batch.Batch) error {
		endMs = max(endMs, b.MaxTimestamp())
		return b.Records(func(record batch.Record) error {
			id, s, err := decodeRecord(coordinator.Record{Key: record.Key, Value: record.Value})
			if s == nil {
				delete(live, id)
				return err
			}
			live[id] = true
			if e := r.producers[s.Producer.ID]; e != nil {
				e.transactionalID, e.states, relevant = id, append(e.states, s), true
			}
			return nil
		})
	})
	r.ids[l.Index] = slices.Sorted(maps.Keys(live))
	return endMs, relevant, err
}

func (r *recovery) readMarkers(ctx context.Context, l RecoveredLog) error {
	if !slices.ContainsFunc(l.Producers, func(p producer.Description) bool {
		return r.producers[p.ProducerID] != nil && p.LastMarkerMs > r.sinceMs
	}) {
		return nil
	}
	wroteAt := map[Producer]bool{}
	return l.Scan(ctx, r.sinceMs, func(b batch.Batch) error {
		e, p := r.producers[b.ProducerID()], Producer{b.ProducerID(), b.ProducerEpoch()}
		if e == nil {
			return nil
		}
		if marker, ok := b.Marker(); ok {
			marker.Bumped, marker.DecidedMs = !wroteAt[p], b.MaxTimestamp()
			e.markers = append(e.markers, seenMarker{marker, l.partition()})
		} else {
			wroteAt[p] = true
		}
		return nil
	})
}

// committed judges the transaction that p has open in a partition.
func (e *evidence) committed(partition TopicPartition, p producer.Description) bool {
	for _, s := range e.states {
		byEpoch := s.version2 && s.decided() && s.Producer.Epoch == p.ProducerEpoch+1
		// Without a bump, it is the partition's first decision after the one whose marker it has.
		byTime := !s.version2 && s.ending() && s.Producer.Epoch == p.ProducerEpoch && s.includes(partition) && s.UpdatedMs > p.LastMarkerMs
		if byEpoch || byTime {
			return s.committed()
		}
	}
	if n := len(e.states); n > 0 {
		s := e.states[n-1]
		if s.Phase == ongoing && !s.version2 && s.Producer.Epoch == p.ProducerEpoch && s.includes(partition) && s.StartMs >= p.LastMarkerMs {
			i := slices.IndexFunc(e.markers, func(m seenMarker) bool { return s.includes(m.partition) && m.DecidedMs > s.StartMs })
			return i >= 0 && e.markers[i].Commit
		}
	}
	return slices.ContainsFunc(e.markers, func(m seenMarker) bool { return m.Commit && m.Bumped && m.ProducerEpoch == p.ProducerEpoch+1 })
}

func (r *recovery) endTransactions(ctx context.Context, l RecoveredLog, nowMs int64) ([]Outcome, error) {
	var outcomes []Outcome
	var markers []batch.Batch
	for _, p := range l.Producers {
		if p.TransactionStart < 0 {
			continue
		}
		e := r.producers[p.ProducerID]
		commit := e.committed(l.partition(), p)
		outcomes = append(outcomes, Outcome{l.partition(), e.transactionalID, p.ProducerID, p.TransactionStart, commit})
		// The epoch stays, so that a second run cannot take this marker for a coordinator's decision about
		// another transaction. The producer is fenced all the same: no coordinator will know it.
		markers = append(markers, batch.BuildMarker(batch.Marker{
			ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch, CoordinatorEpoch: p.CoordinatorEpoch,
			Commit: commit,
		}, nowMs))
	}
	if len(markers) == 0 {
		return nil, nil
	}
	return outcomes, l.Append(ctx, markers)
}

func (r *recovery) forgetIDs(ctx context.Context, nowMs int64) error {
	for _, l := range r.logs {
		if l.Topic != metadata.TransactionsTopic || len(r.ids[l.Index]) == 0 {
			continue
		}
		var batches []batch.Batch
		for ids := range slices.Chunk(r.ids[l.Index], tombstonesPerBatch) {
			tombstones := make([]batch.Record, len(ids))
			for i, id := range ids {
				tombstones[i] = batch.Record{Timestamp: nowMs, Key: encodeKey(id)}
			}
			batches = append(batches, batch.Build(batch.NoProducer, tombstones))
		}
		if err := l.Append(ctx, batches); err != nil {
			return fmt.Errorf("forget the transactional ids of %s: %w", l.partition(), err)
		}
	}
	return nil
}
