package txn

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"firn/metadata"
	"firn/tier/producer"
	"firn/wire/batch"
)

var transactionLog = TopicPartition{metadata.TransactionsTopic, 0}

// writtenBatch is a batch of a history, with the number of its transaction.
type writtenBatch struct {
	batch.Batch
	transaction int
	// showsCommit is set on a commit's Prepare record and markers.
	showsCommit bool
}

type history map[TopicPartition][]writtenBatch

// drawHistory runs one producer through some transactions, and returns which of them it committed.
func drawHistory(t *rapid.T, version2 bool) (h history, committed []bool) {
	h, take, nowMs := history{}, counter(), int64(1_000_000)
	s, _ := (*State)(nil).initialized(NoProducer, 1000, nowMs, take)
	write := func(p TopicPartition, b batch.Batch, showsCommit bool) {
		b.Stamp(int64(len(h[p])), 0)
		h[p] = append(h[p], writtenBatch{b, len(committed), showsCommit})
	}
	store := func(next *State, err error) {
		require.NoError(t, err)
		s, nowMs = next, nowMs+rapid.Int64Range(0, 1).Draw(t, "ms")
		r := s.record(testID)
		write(transactionLog, batch.Build(batch.NoProducer, []batch.Record{{Timestamp: nowMs, Key: r.Key, Value: r.Value}}), s.Phase == prepareCommit)
	}
	store(s, nil)
	for range rapid.IntRange(1, 5).Draw(t, "transactions") {
		for _, index := range rapid.SliceOfNDistinct(rapid.Int32Range(0, 2), 1, 3, rapid.ID).Draw(t, "partitions") {
			p := TopicPartition{"t", index}
			store(s.with(s.Producer, []TopicPartition{p}, version2, nowMs))
			write(p, batch.Build(batch.Producer{ID: s.Producer.ID, Epoch: s.Producer.Epoch, Transactional: true}, make([]batch.Record, 1)), false)
		}
		commit := rapid.Bool().Draw(t, "commit")
		store(s.ended(s.Producer, commit, version2, nowMs, take))
		for _, p := range s.Partitions {
			write(p, batch.BuildMarker(s.marker(0), nowMs), commit)
		}
		store(s.completed(nowMs), nil)
		committed = append(committed, commit)
	}
	return h, committed
}

func (h history) logs() (logs []RecoveredLog) {
	for _, p := range slices.SortedFunc(maps.Keys(h), comparePartitions) {
		state := producer.New()
		for _, b := range h[p] {
			state.Apply(b.Batch)
		}
		logs = append(logs, RecoveredLog{
			Topic: p.Topic, Index: p.Index, Producers: state.Describe(),
			Scan: func(_ context.Context, _ int64, fn func(batch.Batch) error) (err error) {
				for i := 0; i < len(h[p]) && err == nil; i++ {
					err = fn(h[p][i].Batch)
				}
				return err
			},
			Append: func(_ context.Context, batches []batch.Batch) error {
				for _, b := range batches {
					if _, _, err := state.Check(b, producer.FromCoordinator); err != nil {
						return err
					}
					b.Stamp(int64(len(h[p])), 0)
					h[p] = append(h[p], writtenBatch{Batch: b})
				}
				return nil
			},
		})
	}
	return logs
}

func TestRecoveryCommitsWhatARecordShowsAsCommittedAndAbortsTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		version2 := rapid.Bool().Draw(t, "version2")
		h, committed := drawHistory(t, version2)
		shown := map[int]bool{}
		for _, p := range slices.SortedFunc(maps.Keys(h), comparePartitions) {
			h[p] = h[p][:rapid.IntRange(0, len(h[p])).Draw(t, "recovered")]
			for _, b := range h[p] {
				if b.showsCommit && (version2 || p == transactionLog) {
					shown[b.transaction] = true
				}
			}
		}
		outcomes, err := Recover(t.Context(), h.logs(), time.UnixMilli(2_000_000))
		require.NoError(t, err)
		for _, o := range outcomes {
			n := h[o.Partition][o.FirstOffset].transaction
			require.False(t, o.Committed && !committed[n], "%s", o)
			require.False(t, !o.Committed && shown[n], "%s", o)
		}

		outcomes, err = Recover(t.Context(), h.logs(), time.UnixMilli(2_000_000))
		require.NoError(t, err)
		require.Empty(t, outcomes, "nothing is left open")
		if log := h[transactionLog]; len(log) > 0 {
			require.NoError(t, log[len(log)-1].Records(func(r batch.Record) error {
				require.Nil(t, r.Value, "the id is forgotten")
				return nil
			}))
		}
	})
}
