package txn

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"firn/agent/coordinator"
)

func counter() takeID {
	var last int64
	return func() (int64, bool) { last++; return last, true }
}

func reloaded(t require.TestingT, s *State) *State {
	id, loaded, err := decodeRecord(s.record(testID))
	require.NoError(t, err)
	require.Equal(t, testID, id)
	want := *s
	want.lastEpoch = loaded.lastEpoch
	require.Equal(t, &want, loaded)
	return loaded
}

// Requests come from every producer that ever held the id, in any order, near the end of the epochs.
func TestOnlyTheHolderChangesATransactionAndEpochsNeverFall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		take := counter()
		s, err := (*State)(nil).initialized(NoProducer, 1000, 0, take)
		require.NoError(t, err)
		s.Producer.Epoch = lastUsableEpoch - 3
		holders := []Producer{s.Producer}
		for nowMs := range int64(40) {
			p := holders[len(holders)-1-rapid.IntRange(0, min(2, len(holders)-1)).Draw(t, "age")]
			version2, takeover := rapid.Bool().Draw(t, "version2"), false
			var next *State
			switch action := rapid.IntRange(0, 7).Draw(t, "action"); {
			case action == 0:
				next = reloaded(t, s)
			case s.ending():
				next = s.completed(nowMs)
			case action == 1 && s.Phase == ongoing:
				next, takeover = s.aborted(nowMs), true
			case action == 2:
				next, _ = s.initialized(NoProducer, 1000, nowMs, take)
				takeover = true
			case action == 3:
				next, _ = s.initialized(p, 1000, nowMs, take)
			case action <= 5:
				next, _ = s.with(p, []TopicPartition{{"t", int32(nowMs % 3)}}, version2, nowMs)
			default:
				next, _ = s.ended(p, rapid.Bool().Draw(t, "commit"), version2, nowMs, take)
			}
			if next == nil {
				continue
			}
			if next.Phase != s.Phase && (s.Phase == ongoing || next.Phase == ongoing) {
				require.True(t, takeover || p == s.Producer)
			}
			if s.Phase == ongoing {
				require.Subset(t, next.Partitions, s.Partitions)
			}
			require.True(t, next.Producer.ID > s.Producer.ID || next.Producer.ID == s.Producer.ID && next.Producer.Epoch >= s.Producer.Epoch)
			require.False(t, next.Producer.Epoch == math.MaxInt16 && !next.decided())
			if s = next; s.successor() != holders[len(holders)-1] {
				holders = append(holders, s.successor())
			}
		}
	})
}

func TestANewerRecordIsRefusedByName(t *testing.T) {
	r := (&State{}).record(testID)
	r.Value[1] = 2
	_, _, err := decodeRecord(r)
	require.ErrorContains(t, err, "version 2")
}

func FuzzDecodeRecord(f *testing.F) {
	seed := (&State{Phase: ongoing, Partitions: []TopicPartition{partitionA, partitionB}, version2: true}).record(testID)
	f.Add(seed.Key, seed.Value)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if _, s, err := decodeRecord(coordinator.Record{Key: key, Value: value}); err == nil && s != nil {
			reloaded(t, s)
		}
	})
}
