package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

const (
	// markerPatience is how long a request waits for the last transaction's markers before the client must ask again.
	markerPatience = time.Second
	// storeDelay paces the writes that no request waits for.
	storeDelay = 250 * time.Millisecond
	// expiryRecheck bounds how long a change of transactional.id.expiration.ms goes unnoticed.
	expiryRecheck = time.Hour
)

// host is what a machine needs from outside. No method may wait.
type host interface {
	takeID() (int64, bool)
	idExpiry() time.Duration
	// admitID refuses a new transactional id to a machine that holds too many.
	admitID(held int) error
	// deliver writes the markers of a committed decision, and then calls complete in an operation of m.
	deliver(op *coordinator.Op, m *machine, transactionalID string, marker batch.Marker, partitions []TopicPartition)
	timedOut(transactionalID string, s *State)
}

// machine holds the transactional ids of one partition of the transaction log.
type machine struct {
	host               host
	index, leaderEpoch int32
	states             map[string]*State
	// waiting holds requests, in order, for ids whose markers are on their way.
	waiting map[string][]waiter
	// ongoingSince is when this machine first saw each open transaction. Unlike StartMs, it is not moved by setting a clock.
	ongoingSince map[string]time.Time
}

// waiter is a request to decide again, or to fail with a non-nil error.
type waiter func(*coordinator.Op, error)

// Keys of the two timers of a transactional id.
type (
	deadlineKey string
	patienceKey string
)

func newMachine(h host, index, leaderEpoch int32) *machine {
	return &machine{
		host: h, index: index, leaderEpoch: leaderEpoch,
		states: map[string]*State{}, waiting: map[string][]waiter{}, ongoingSince: map[string]time.Time{},
	}
}

// Replay implements coordinator.Machine.
func (m *machine) Replay(r coordinator.Record, _ int64) error {
	id, s, err := decodeRecord(r)
	if s != nil {
		m.states[id] = s
	} else if err == nil {
		delete(m.states, id)
	}
	return err
}

// ReplayMarker implements coordinator.Machine. This log takes part in no transaction.
func (*machine) ReplayMarker(batch.Marker) {}

// Loaded implements coordinator.Machine. It takes up whatever the last coordinator left unfinished.
func (m *machine) Loaded(op *coordinator.Op) {
	for id, s := range m.states {
		m.pursue(op, id, s)
	}
}

// store makes next, unless it is nil, the state of id.
func (m *machine) store(op *coordinator.Op, id string, next *State) error {
	if next == nil {
		return nil
	}
	if next.ending() && len(next.Partitions) == 0 {
		next = next.completed(op.Now.UnixMilli())
	}
	if err := op.Store(next.record(id)); err != nil {
		return err
	}
	m.states[id] = next
	m.pursue(op, id, next)
	return nil
}

// pursue arranges what must follow a state if no request comes: markers, a timeout or expiry.
func (m *machine) pursue(op *coordinator.Op, id string, s *State) {
	if s.Phase != ongoing {
		delete(m.ongoingSince, id)
	} else if m.ongoingSince[id].IsZero() {
		m.ongoingSince[id] = op.Now
	}
	if s.ending() {
		op.Cancel(deadlineKey(id))
		m.host.deliver(op, m, id, s.marker(m.leaderEpoch), s.Partitions)
		return
	}
	op.After(deadlineKey(id), min(m.timeLeft(op, id, s), expiryRecheck), func(op *coordinator.Op) { m.checkDeadline(op, id) })
}

func (m *machine) timeLeft(op *coordinator.Op, id string, s *State) time.Duration {
	if s.Phase == ongoing {
		return time.Duration(s.TimeoutMs)*time.Millisecond - max(op.Now.Sub(time.UnixMilli(s.StartMs)), op.Now.Sub(m.ongoingSince[id]))
	}
	return time.UnixMilli(s.UpdatedMs).Add(m.host.idExpiry()).Sub(op.Now)
}

func (m *machine) checkDeadline(op *coordinator.Op, id string) {
	var err error
	switch s := m.states[id]; {
	case m.timeLeft(op, id, s) > 0:
		m.pursue(op, id, s)
	case s.Phase == ongoing:
		if err = m.store(op, id, s.aborted(op.Now.UnixMilli())); err == nil {
			m.host.timedOut(id, s)
		}
	default:
		err = op.Append(coordinator.Record{Key: encodeKey(id)})
	}
	if err != nil {
		op.After(deadlineKey(id), storeDelay, func(op *coordinator.Op) { m.checkDeadline(op, id) })
	}
}

// complete notes that every marker of id is written, and lets the waiting requests through. The record of that can
// wait, and the next transaction's usually replaces it: without either, a new coordinator only repeats the markers.
func (m *machine) complete(op *coordinator.Op, id string) {
	m.states[id] = m.states[id].completed(op.Now.UnixMilli())
	m.storeLater(op, id)
	m.wake(op, id, nil)
}

// storeLater writes the state of id after a while, unless another is stored first.
func (m *machine) storeLater(op *coordinator.Op, id string) {
	op.After(deadlineKey(id), storeDelay, func(op *coordinator.Op) {
		if m.store(op, id, m.states[id]) != nil {
			m.storeLater(op, id)
		}
	})
}

// whenSettled runs w at once, unless the markers of id are on their way.
func (m *machine) whenSettled(op *coordinator.Op, id string, w waiter) {
	if s := m.states[id]; s == nil || !s.ending() {
		w(op, nil)
		return
	}
	if len(m.waiting[id]) == 0 {
		op.After(patienceKey(id), markerPatience, func(op *coordinator.Op) {
			m.wake(op, id, kafkaerr.New(kerr.ConcurrentTransactions, "the last transaction's markers are still being written; try again"))
		})
	}
	m.waiting[id] = append(m.waiting[id], w)
}

func (m *machine) wake(op *coordinator.Op, id string, err error) {
	waiters := m.waiting[id]
	delete(m.waiting, id)
	op.Cancel(patienceKey(id))
	for _, w := range waiters {
		if err != nil {
			w(op, err)
		} else {
			m.whenSettled(op, id, w) // an earlier one may have ended another transaction
		}
	}
}

// change is one request to a transactional id. See transitions.go.
type change func(s *State, nowMs int64, take takeID) (*State, error)

// apply decides a request, stores the outcome and answers with the state that results.
// If again is set, a request that began to end a transaction is decided once more when that is done.
func (m *machine) apply(op *coordinator.Op, id string, decide change, again bool, reply coordinator.Reply[*State]) {
	m.whenSettled(op, id, func(op *coordinator.Op, err error) {
		var next *State
		if err == nil {
			next, err = decide(m.states[id], op.Now.UnixMilli(), m.host.takeID)
		}
		if err == nil && next != nil && m.states[id] == nil {
			err = m.host.admitID(len(m.states))
		}
		if err == nil {
			err = m.store(op, id, next)
		}
		if err == nil && again && next.ending() {
			m.apply(op, id, decide, again, reply)
			return
		}
		reply.Send(op, m.states[id], err)
	})
}
