package coordinator_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/agent/coordinator/coordinatortest"
	"firn/wire/batch"
)

// tape keeps every value that it is given.
type tape struct{ text string }

func (m *tape) Replay(record coordinator.Record, _ int64) error {
	m.text += string(record.Value)
	return nil
}
func (m *tape) ReplayMarker(batch.Marker) { m.text += "|" }
func (m *tape) Loaded(*coordinator.Op)    {}

type answer struct {
	text string
	err  error
}

type rig struct {
	t       *testing.T
	log     *coordinatortest.Log
	runtime *coordinator.Runtime[*tape]
}

func withRig(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t: t, log: coordinatortest.NewLog(1)}
		r.runtime = coordinator.Start(coordinator.Options[*tape]{
			Topic: "tapes", Log: r.log, Partitions: func() int32 { return 1 }, NewMachine: func(_, _ int32) *tape { return &tape{} },
		})
		defer r.runtime.Close()
		time.Sleep(time.Second)
		test(t, r)
	})
}

func (r rig) start(fn func(*coordinator.Op) error) chan answer {
	done := make(chan answer, 1)
	go func() {
		text, err := coordinator.Do(r.t.Context(), r.runtime, 0, func(m *tape, op *coordinator.Op) (string, error) {
			err := fn(op)
			return m.text, err
		})
		done <- answer{text, err}
	}()
	synctest.Wait()
	return done
}

func (r rig) write(text string) chan answer {
	return r.start(func(op *coordinator.Op) error {
		return op.Append(coordinator.Record{Key: []byte("k"), Value: []byte(text)})
	})
}

func (r rig) read() chan answer { return r.start(func(*coordinator.Op) error { return nil }) }

func TestReadsAndWritesWaitForTheCommit(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.log.Hold()
		write, read := r.write("a"), r.read()
		require.Empty(t, write)
		require.Empty(t, read)
		r.log.Settle(nil, true)
		require.Equal(t, answer{text: "a"}, <-write)
		require.Equal(t, answer{text: "a"}, <-read)
	})
}

func TestWriteInDoubtLeavesWhatTheLogKept(t *testing.T) {
	for kept, want := range map[bool]string{true: "ab", false: "a"} {
		withRig(t, func(t *testing.T, r rig) {
			<-r.write("a")
			r.log.Hold()
			write, read := r.write("b"), r.read()
			r.log.Settle(kerr.RequestTimedOut, kept)
			require.ErrorIs(t, (<-write).err, kerr.CoordinatorNotAvailable)
			require.ErrorIs(t, (<-read).err, kerr.CoordinatorNotAvailable)
			require.Equal(t, answer{text: want}, <-r.read())
		})
	}
}

func TestRefusedWriteChangesNothingAndGetsACoordinatorsError(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		for refusal, want := range map[error]error{
			kerr.NotEnoughReplicas: kerr.CoordinatorNotAvailable, kerr.KafkaStorageError: kerr.NotCoordinator,
			kerr.MessageTooLarge: kerr.UnknownServerError, kerr.InvalidTxnState: kerr.InvalidTxnState, errors.New("odd"): kerr.UnknownServerError,
		} {
			r.log.Refuse(refusal)
			require.ErrorIs(t, (<-r.write("a")).err, want)
			require.Equal(t, answer{}, <-r.read())
		}
	})
}

func TestPanicFailsOneRequestAndReloads(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		<-r.write("a")
		require.ErrorIs(t, (<-r.start(func(*coordinator.Op) error { panic("bug") })).err, kerr.UnknownServerError)
		require.Equal(t, answer{text: "a"}, <-r.read())
	})
}

// unreadableLog is a log whose old records are in a bucket that is down.
type unreadableLog struct{ *coordinatortest.Log }

func (unreadableLog) Replay(context.Context, string, int32, int32, func(batch.Batch) error) error {
	time.Sleep(100 * time.Millisecond)
	return errors.New("the bucket is down")
}

func TestARequestThatWaitsForAFailingLoadMayBeRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t: t, runtime: coordinator.Start(coordinator.Options[*tape]{
			Topic: "tapes", Log: unreadableLog{coordinatortest.NewLog(1)}, Partitions: func() int32 { return 1 },
			NewMachine: func(_, _ int32) *tape { return &tape{} },
		})}
		defer r.runtime.Close()
		err := (<-r.read()).err
		require.ErrorIs(t, err, kerr.CoordinatorLoadInProgress)
		require.ErrorContains(t, err, "the bucket is down")
	})
}

func TestR2DeposedCoordinatorNeverReportsSuccess(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.log.Hold()
		write := r.write("a")
		r.log.Elect(0, false)
		r.log.Settle(nil, false)
		require.ErrorIs(t, (<-write).err, kerr.NotCoordinator)
		require.ErrorIs(t, (<-r.read()).err, kerr.NotCoordinator)
	})
}

func TestElectionReplaysRecordsAndMarkers(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		<-r.write("a")
		<-r.start(func(op *coordinator.Op) error { return op.AppendMarker(batch.Marker{ProducerID: 1, Commit: true}) })
		r.log.Elect(0, true)
		require.Equal(t, answer{text: "a|"}, <-r.read())
	})
}

func TestTimersFireInOrderUnlessReplacedCancelledOrUnloaded(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		appending := func(text string) func(*coordinator.Op) {
			return func(op *coordinator.Op) { require.NoError(t, op.Append(coordinator.Record{Value: []byte(text)})) }
		}
		<-r.start(func(op *coordinator.Op) error {
			op.After("replaced", time.Second, appending("x"))
			op.After("cancelled", time.Second, appending("y"))
			op.After("replaced", 3*time.Second, appending("b"))
			op.After("first", 2*time.Second, appending("a"))
			op.After("unloaded", time.Minute, appending("z"))
			op.Cancel("cancelled")
			return nil
		})
		time.Sleep(4 * time.Second)
		r.log.Elect(0, true)
		time.Sleep(time.Hour)
		require.Equal(t, answer{text: "ab"}, <-r.read())
	})
}

func TestKeysArePlacedByJavasStringHash(t *testing.T) {
	// The hashes are 99162322, -2147483648, 1772899 (a surrogate pair) and 1615961109.
	for key, want := range map[string]int32{"hello": 22, "polygenelubricants": 0, "😀": 49, "hello, world!": 9, "": 0} {
		require.Equal(t, want, coordinator.PartitionFor(key, 50), key)
	}
}
