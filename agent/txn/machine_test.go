package txn

import (
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/agent/coordinator/coordinatortest"
	"firn/wire/batch"
)

const (
	testID        = "orders"
	testTimeoutMs = 10_000
	testExpiry    = 3 * time.Hour
)

var partitionA, partitionB = TopicPartition{"a", 0}, TopicPartition{"b", 3}

// rig runs a machine on the real runtime. Markers wait until the test delivers them.
type rig struct {
	t       *testing.T
	log     *coordinatortest.Log
	runtime *coordinator.Runtime[*machine]

	mu      sync.Mutex
	lastID  int64
	markers []marking
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, log: coordinatortest.NewLog(1)}
		r.runtime = coordinator.Start(coordinator.Options[*machine]{
			Log: r.log, Partitions: func() int32 { return 1 },
			NewMachine: func(index, leaderEpoch int32) *machine { return newMachine(r, index, leaderEpoch) },
		})
		defer r.runtime.Close()
		test(t, r)
	})
}

func (r *rig) takeID() (int64, bool) { r.lastID++; return r.lastID, true }
func (*rig) idExpiry() time.Duration { return testExpiry }
func (*rig) admitID(int) error       { return nil }
func (*rig) timedOut(string, *State) {}

func (r *rig) deliver(op *coordinator.Op, _ *machine, _ string, marker batch.Marker, partitions []TopicPartition) {
	op.AfterCommit(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.markers = append(r.markers, marking{marker, partitions})
	})
}

func (r *rig) sent() []marking {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	markers := r.markers
	r.markers = nil
	return markers
}

// finish lets the one waiting set of markers arrive.
func (r *rig) finish() marking {
	markers := r.sent()
	require.Len(r.t, markers, 1)
	r.do(func(m *machine, op *coordinator.Op) { m.complete(op, testID) })
	return markers[0]
}

func (r *rig) do(fn func(*machine, *coordinator.Op)) (state *State) {
	state, err := coordinator.Do(r.t.Context(), r.runtime, 0, func(m *machine, op *coordinator.Op) (*State, error) {
		fn(m, op)
		return m.states[testID], nil
	})
	require.NoError(r.t, err)
	return state
}

func (r *rig) state() *State { return r.do(func(*machine, *coordinator.Op) {}) }

func (r *rig) apply(again bool, decide change) (Producer, error) {
	s, err := coordinator.Await(r.t.Context(), r.runtime, 0, func(m *machine, op *coordinator.Op, reply coordinator.Reply[*State]) {
		m.apply(op, testID, decide, again, reply)
	})
	if err != nil {
		return NoProducer, err
	}
	return s.successor(), nil
}

func (r *rig) init(held Producer) (Producer, error) {
	return r.apply(true, func(s *State, nowMs int64, take takeID) (*State, error) {
		return s.initialized(held, testTimeoutMs, nowMs, take)
	})
}

func (r *rig) add(p Producer, version2 bool, partitions ...TopicPartition) error {
	_, err := r.apply(false, func(s *State, nowMs int64, _ takeID) (*State, error) { return s.with(p, partitions, version2, nowMs) })
	return err
}

func (r *rig) end(p Producer, commit, version2 bool) (Producer, error) {
	return r.apply(false, func(s *State, nowMs int64, take takeID) (*State, error) {
		return s.ended(p, commit, version2, nowMs, take)
	})
}

func (r *rig) must(p Producer, err error) Producer {
	r.t.Helper()
	require.NoError(r.t, err)
	return p
}

// begin opens a transaction over both partitions, at the given epoch.
func (r *rig) begin(epoch int16, version2 bool) Producer {
	p := r.must(r.init(NoProducer))
	p.Epoch = epoch
	r.do(func(m *machine, op *coordinator.Op) {
		s := *m.states[testID]
		s.Producer = p
		require.NoError(r.t, m.store(op, testID, &s))
	})
	require.NoError(r.t, r.add(p, version2, partitionB, partitionA, partitionB))
	return p
}

type answer struct {
	Producer
	err error
}

func later(request func() (Producer, error)) <-chan answer {
	c := make(chan answer, 1)
	go func() {
		p, err := request()
		c <- answer{p, err}
	}()
	synctest.Wait()
	return c
}

func TestTheNextTransactionWaitsForTheMarkers(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		next := r.must(r.end(r.begin(0, true), true, true))
		require.EqualValues(t, 1, next.Epoch)
		require.ErrorIs(t, r.add(next, true, partitionA), kerr.ConcurrentTransactions)

		added := later(func() (Producer, error) { return next, r.add(next, true, partitionA) })
		require.Empty(t, added)
		sent := r.finish()
		require.Equal(t, []TopicPartition{partitionA, partitionB}, sent.Partitions)
		require.True(t, sent.Marker.Commit && sent.Marker.Bumped)
		require.NoError(t, (<-added).err)
		require.Equal(t, []TopicPartition{partitionA}, r.state().Partitions)
	})
}

func TestBackToBackTransactionsWriteTwoRecordsEach(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		p := r.must(r.init(NoProducer))
		for range 10 {
			require.NoError(t, r.add(p, true, partitionA))
			p = r.must(r.end(p, true, true))
			r.finish()
		}
		require.Len(t, r.log.Batches(0), 1+2*10)

		r.log.Elect(0, true)
		require.True(t, r.finish().Marker.Commit, "only the last transaction's markers are repeated")
		require.Equal(t, p, r.state().Producer)
	})
}

func TestNoMarkerLeavesBeforeTheDecisionIsCommitted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		p := r.begin(0, true)
		r.log.Hold()
		ended := later(func() (Producer, error) { return r.end(p, true, true) })
		require.Empty(t, ended)
		r.log.Settle(kerr.NotLeaderForPartition, false)
		require.ErrorIs(t, (<-ended).err, kerr.NotCoordinator)
		require.Equal(t, ongoing, r.state().Phase)
		require.Empty(t, r.sent())
	})
}

func TestX3ADelayedEndDoesNotEndTheNextTransaction(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := r.begin(0, true)
		next := r.must(r.end(first, true, true))
		r.finish()
		require.Equal(t, next, r.must(r.end(first, true, true)))
		require.NoError(t, r.add(next, true, partitionA))
		_, err := r.end(first, true, true)
		require.ErrorIs(t, err, kerr.ProducerFenced)
		require.Equal(t, ongoing, r.state().Phase)
	})
}

func TestX4TheSuccessorFinishesACommitAndConfirmsIt(t *testing.T) {
	for _, version2 := range []bool{false, true} {
		for _, epoch := range []int16{0, lastUsableEpoch} {
			withRig(t, func(t *testing.T, r *rig) {
				p := r.begin(epoch, version2)
				next := r.must(r.end(p, true, version2))
				r.sent()
				r.log.Elect(0, true)
				retried := later(func() (Producer, error) { return r.end(p, true, version2) })
				require.EqualValues(t, 1, r.finish().Marker.CoordinatorEpoch)
				require.Equal(t, answer{next, nil}, <-retried)

				time.Sleep(2 * storeDelay)
				r.log.Elect(0, true)
				require.Equal(t, next, r.must(r.end(p, true, version2)))
				_, err := r.end(p, false, version2)
				require.ErrorIs(t, err, kerr.InvalidTxnState)
				require.NoError(t, r.add(next, version2, partitionA))
			})
		}
	}
}

func TestX7ATimeoutAtTheLastEpochLeadsToANewProducerID(t *testing.T) {
	for _, version2 := range []bool{false, true} {
		withRig(t, func(t *testing.T, r *rig) {
			old := r.begin(lastUsableEpoch, version2)
			time.Sleep(testTimeoutMs * time.Millisecond)
			marker := r.finish().Marker
			require.False(t, marker.Commit)
			require.EqualValues(t, math.MaxInt16, marker.ProducerEpoch)
			require.ErrorIs(t, r.add(Producer{old.ID, math.MaxInt16}, version2, partitionA), kerr.ProducerFenced)

			_, err := r.end(old, false, version2)
			require.Equal(t, !version2, errors.Is(err, kerr.ProducerFenced), err)
			fresh := r.must(r.init(old))
			require.Equal(t, Producer{old.ID + 1, 0}, fresh)
			require.Equal(t, fresh, r.must(r.init(old)), "a retry")
			require.NoError(t, r.add(fresh, version2, partitionA))
		})
	}
}

func TestANewProducerFencesTheOldAndAbortsItsTransaction(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		old := r.begin(0, false)
		inited := later(func() (Producer, error) { return r.init(NoProducer) })
		require.False(t, r.finish().Marker.Commit)
		holder := <-inited
		require.Equal(t, answer{Producer{old.ID, 2}, nil}, holder)
		require.NoError(t, r.add(holder.Producer, false, partitionA))

		_, err := r.init(old)
		require.ErrorIs(t, err, kerr.ProducerFenced)
		_, err = r.end(old, true, false)
		require.ErrorIs(t, err, kerr.ProducerFenced)
		require.ErrorIs(t, r.add(Producer{99, 2}, false, partitionA), kerr.InvalidProducerIDMapping)
		require.Equal(t, ongoing, r.state().Phase)
	})
}

func TestOnlyVersion2MayAbortAnEmptyTransaction(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		p := r.must(r.init(NoProducer))
		for _, c := range [][2]bool{{false, false}, {true, false}, {true, true}} {
			_, err := r.end(p, c[0], c[1])
			require.ErrorIs(t, err, kerr.InvalidTxnState)
		}
		require.EqualValues(t, 1, r.must(r.end(p, false, true)).Epoch)
		require.Equal(t, completeAbort, r.state().Phase)
	})
}

func TestTimeoutsAndExpiryOutliveFailoverAndRefusedWrites(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.begin(0, true)
		time.Sleep(testTimeoutMs*time.Millisecond - time.Second)
		r.log.Elect(0, true)
		r.log.Refuse(kerr.NotEnoughReplicas)
		time.Sleep(2 * time.Second)
		require.Equal(t, ongoing, r.state().Phase)
		r.log.Refuse(nil)
		time.Sleep(storeDelay)
		r.finish()

		time.Sleep(testExpiry - time.Second)
		require.NotNil(t, r.state())
		time.Sleep(2 * time.Second)
		require.Nil(t, r.state())
		r.log.Elect(0, true)
		require.Nil(t, r.state())
	})
}

func TestATransactionBegunUnderAClockThatWasAheadStillTimesOut(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		p := r.must(r.init(NoProducer))
		r.must(r.apply(false, func(s *State, nowMs int64, _ takeID) (*State, error) {
			return s.with(p, []TopicPartition{partitionA}, true, nowMs+time.Hour.Milliseconds())
		}))
		time.Sleep(testTimeoutMs*time.Millisecond - time.Second)
		require.Equal(t, ongoing, r.state().Phase)
		time.Sleep(2 * time.Second)
		require.False(t, r.finish().Marker.Commit)
	})
}
