package producer

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"firn/wire/batch"
)

// testLog appends as a leader does.
type testLog struct {
	*State
	end     int64
	aborted []Aborted
}

func newLog() *testLog { return &testLog{State: New()} }

func (l *testLog) append(b batch.Batch, origin Origin) (base int64, err error) {
	d, duplicate, err := l.Check(b, origin)
	if duplicate || err != nil {
		return d.Base, err
	}
	b.Stamp(l.end, 0)
	l.end = b.LastOffset() + 1
	if a, ok := l.Apply(b); ok {
		l.aborted = append(l.aborted, a)
	}
	return b.BaseOffset(), nil
}

func (l *testLog) accepts(t require.TestingT, b batch.Batch, origin Origin) int64 {
	base, err := l.append(b, origin)
	require.NoError(t, err)
	return base
}

func (l *testLog) refuses(t *testing.T, b batch.Batch, origin Origin, want error) {
	t.Helper()
	_, err := l.append(b, origin)
	require.ErrorIs(t, err, want)
}

func (l *testLog) restart(t require.TestingT) {
	s, err := Decode(l.Encode())
	require.NoError(t, err)
	l.State = s
}

func plain(epoch int16, sequence int32, count int) batch.Batch {
	return batch.Build(batch.Producer{ID: 1, Epoch: epoch, BaseSequence: sequence}, make([]batch.Record, count))
}

func transactional(id int64, epoch int16, sequence int32) batch.Batch {
	return batch.Build(batch.Producer{ID: id, Epoch: epoch, BaseSequence: sequence, Transactional: true}, make([]batch.Record, 1))
}

func marker(id int64, epoch int16, coordinatorEpoch int32, commit bool) batch.Batch {
	return batch.BuildMarker(batch.Marker{ProducerID: id, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch, Commit: commit}, 1)
}

func TestX1TheLastFiveBatchesAreDuplicatesEvenAfterARestart(t *testing.T) {
	l := newLog()
	for i := range int32(6) {
		l.accepts(t, plain(0, 2*i, 2), FromClient)
	}
	l.restart(t)
	for i := int32(1); i < 6; i++ {
		require.EqualValues(t, 2*i, l.accepts(t, plain(0, 2*i, 2), FromClient))
	}
	require.EqualValues(t, 12, l.end)
	l.refuses(t, plain(0, 0, 2), FromClient, kerr.OutOfOrderSequenceNumber)
	l.refuses(t, plain(0, 10, 1), FromClient, kerr.OutOfOrderSequenceNumber)
	l.refuses(t, plain(0, 13, 1), FromClient, kerr.OutOfOrderSequenceNumber)
}

func TestX5AProducerGoesOnAfterExpiryOrANewEpoch(t *testing.T) {
	l := newLog()
	l.accepts(t, plain(0, 0, 1), FromClient)
	l.accepts(t, transactional(2, 0, 0), FromClient)
	l.Expire(5000, 1000)
	l.Expire(5999, 1000)
	require.Equal(t, 2, l.Len(), "idleness is by the broker's clock, not the records'")
	l.Expire(6000, 1000)
	require.Equal(t, 1, l.Len())
	require.True(t, l.OpenTransaction(2, 0))

	l.refuses(t, transactional(1, 0, 40), FromClientV2, kerr.OutOfOrderSequenceNumber)
	l.accepts(t, plain(0, 40, 1), FromClientV2)
	l.refuses(t, plain(1, 41, 1), FromClient, kerr.OutOfOrderSequenceNumber)
	l.accepts(t, plain(1, 0, 1), FromClient)
	l.refuses(t, plain(0, 41, 1), FromClient, kerr.InvalidProducerEpoch)
}

func TestSequencesWrap(t *testing.T) {
	l := newLog()
	l.accepts(t, plain(0, math.MaxInt32, 1), FromClient)
	l.accepts(t, plain(0, 0, 1), FromClient)
	require.EqualValues(t, 2, l.end)
}

func TestMarkersFenceAndAreFenced(t *testing.T) {
	l := newLog()
	l.accepts(t, transactional(1, 0, 0), FromClientV2)
	l.refuses(t, plain(0, 1, 1), FromClient, kerr.InvalidTxnState)
	l.accepts(t, marker(1, 1, 5, true), FromCoordinatorV2)
	l.accepts(t, marker(1, 1, 5, true), FromCoordinatorV2)
	l.refuses(t, transactional(1, 0, 1), FromClientV2, kerr.InvalidProducerEpoch)

	l.accepts(t, transactional(1, 1, 0), FromClientV2)
	l.refuses(t, marker(1, 1, 5, true), FromCoordinatorV2, kerr.InvalidProducerEpoch)
	l.refuses(t, marker(1, 2, 4, true), FromCoordinatorV2, kerr.TransactionCoordinatorFenced)
	require.True(t, l.OpenTransaction(1, 1))
}

func TestSteadyWritesDoNotAllocate(t *testing.T) {
	s, data, end := New(), transactional(1, 0, 0), marker(1, 0, 0, true)
	var offset int64
	require.Zero(t, testing.AllocsPerRun(50, func() {
		for _, b := range [...]batch.Batch{data, end} {
			_, _, _ = s.Check(b, FromClient)
			b.Stamp(offset, 0)
			s.Apply(b)
			offset++
		}
		s.FirstUnstable(offset)
	}))
}

func TestStableOffsetAndAbortsFollowTheLog(t *testing.T) {
	type span struct{ first, marker int64 }
	oldest := func(spans []*span, below int64) int64 {
		stable := below
		for _, s := range spans {
			if s.marker >= below {
				stable = min(stable, s.first)
			}
		}
		return stable
	}
	rapid.Check(t, func(t *rapid.T) {
		l, open, sequences := newLog(), map[int64]*span{}, map[int64]int32{}
		var spans []*span
		var aborted []Aborted
		var watermark int64
		producers := rapid.Int64Range(1, 4)
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				id := producers.Draw(t, "id")
				base := l.accepts(t, transactional(id, 0, sequences[id]), FromClient)
				if sequences[id]++; open[id] == nil {
					open[id] = &span{base, math.MaxInt64}
					spans = append(spans, open[id])
				}
			},
			"end": func(t *rapid.T) {
				id, commit := producers.Draw(t, "id"), rapid.Bool().Draw(t, "commit")
				at := l.accepts(t, marker(id, 0, 0, commit), FromCoordinator)
				if s := open[id]; s != nil {
					if s.marker = at; !commit {
						aborted = append(aborted, Aborted{id, s.first, at, oldest(spans, at+1)})
					}
				}
				delete(open, id)
			},
			"commit":  func(t *rapid.T) { watermark = rapid.Int64Range(watermark, l.end).Draw(t, "watermark") },
			"restart": func(t *rapid.T) { l.restart(t) },
			"clone": func(*rapid.T) {
				old := l.State
				l.State = old.Clone()
				old.Apply(marker(1, 9, 9, true))
			},
			"": func(t *rapid.T) {
				require.Equal(t, oldest(spans, watermark), l.FirstUnstable(watermark))
				require.Equal(t, aborted, l.aborted)
			},
		})
	})
}

func sampleSnapshot(t require.TestingT) []byte {
	l := newLog()
	l.accepts(t, transactional(1, 0, 0), FromClient)
	l.accepts(t, transactional(2, 0, 0), FromClient)
	l.accepts(t, marker(2, 0, 3, false), FromCoordinator)
	return l.Encode()
}

func TestADamagedOrNewerSnapshotIsRefused(t *testing.T) {
	good := sampleSnapshot(t)
	for i := range good {
		bad := slices.Clone(good)
		bad[i]++
		_, err := Decode(bad)
		require.Error(t, err)
		if i == 0 {
			require.ErrorContains(t, err, "version 2")
		}
		_, err = Decode(good[:i])
		require.Error(t, err)
	}
}

func FuzzDecode(f *testing.F) {
	seed := sampleSnapshot(f)
	f.Add(seed[:len(seed)-crcBytes])
	f.Fuzz(func(t *testing.T, body []byte) {
		s, err := Decode(withCRC(slices.Clone(body)))
		if err == nil {
			again, err := Decode(s.Encode())
			require.NoError(t, err)
			require.Equal(t, s.Describe(), again.Describe())
		}
	})
}
