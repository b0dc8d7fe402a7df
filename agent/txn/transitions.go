package txn

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

// The functions here decide what a request does to a State that is not ending. Each returns the State to
// store, or nil if the request changes nothing. None does I/O or changes its receiver.

// errNoProducerID means that a transition needs a new producer id and none is at hand.
var errNoProducerID = errors.New("no producer id is at hand")

// takeID hands out an unused producer id without waiting.
type takeID func() (int64, bool)

func fenced(p Producer) error {
	return kafkaerr.New(kerr.ProducerFenced,
		"producer %d at epoch %d was fenced: its transaction timed out, or another producer took over its transactional id", p.ID, p.Epoch)
}

func unmapped(p Producer) error {
	return kafkaerr.New(kerr.InvalidProducerIDMapping, "producer %d does not hold this transactional id; initialize the producer again", p.ID)
}

// heldBy accepts only the producer that may write now.
func (s *State) heldBy(p Producer) error {
	switch {
	case s == nil || s.Producer.ID != p.ID:
		return unmapped(p)
	case s.Producer.Epoch != p.Epoch || p.Epoch > lastUsableEpoch:
		return fenced(p)
	default:
		return nil
	}
}

// justBumped reports whether p held the id until the last bump, and may not have heard of it.
func (s *State) justBumped(p Producer) bool {
	if s == nil || s.lastEpoch < 0 || p.Epoch != s.lastEpoch {
		return false
	}
	if s.Producer.Epoch == 0 {
		return p.ID == s.previousID
	}
	return p.ID == s.Producer.ID
}

// initialized gives the id to a new producer, or to one that names itself as held to get a new epoch.
// An ongoing transaction is aborted first: the request must then be decided again.
func (s *State) initialized(held Producer, timeoutMs int32, nowMs int64, take takeID) (*State, error) {
	next := State{Producer: NoProducer, previousID: -1, nextID: -1, lastEpoch: -1, StartMs: -1, Phase: empty, TimeoutMs: timeoutMs, UpdatedMs: nowMs}
	if s == nil {
		return next.rotated(take)
	}
	retry := s.Phase != ongoing && s.justBumped(held)
	if held != NoProducer && held != s.Producer && !retry {
		return nil, fenced(held)
	}
	if s.Phase == ongoing {
		return s.aborted(nowMs), nil
	}
	next.Producer, next.previousID, next.lastEpoch = s.Producer, s.previousID, held.Epoch
	switch {
	case retry && s.Producer.Epoch <= lastUsableEpoch:
	case s.Producer.Epoch >= lastUsableEpoch:
		return next.rotated(take)
	default:
		next.Producer.Epoch++
	}
	return &next, nil
}

// rotated moves on to a new producer id.
func (s *State) rotated(take takeID) (*State, error) {
	id, ok := take()
	if !ok {
		return nil, errNoProducerID
	}
	next := *s
	next.previousID, next.Producer = s.Producer.ID, Producer{ID: id}
	return &next, nil
}

// with adds partitions to p's transaction, which begins if need be.
func (s *State) with(p Producer, partitions []TopicPartition, version2 bool, nowMs int64) (*State, error) {
	if err := s.heldBy(p); err != nil {
		return nil, err
	}
	next := *s
	next.Partitions = slices.Concat(s.Partitions, partitions)
	slices.SortFunc(next.Partitions, comparePartitions)
	next.Partitions = slices.Compact(next.Partitions)
	if s.Phase == ongoing && len(next.Partitions) == len(s.Partitions) {
		return nil, nil
	}
	next.Phase, next.version2, next.UpdatedMs = ongoing, version2, max(nowMs, s.UpdatedMs)
	if s.Phase != ongoing {
		next.StartMs = next.UpdatedMs
	}
	return &next, nil
}

// ended commits or aborts p's transaction.
func (s *State) ended(p Producer, commit, version2 bool, nowMs int64, take takeID) (*State, error) {
	if version2 && s.justBumped(p) && s.decided() {
		if s.committed() != commit {
			return nil, s.wrongPhase(commit)
		}
		if s.Producer.Epoch > lastUsableEpoch { // a timeout took the last epoch
			return s.rotated(take)
		}
		return nil, nil
	}
	if err := s.heldBy(p); err != nil {
		return nil, err
	}
	switch {
	case s.Phase == ongoing:
	case version2 && !commit: // the producer cannot know whether its first write arrived
	case !version2 && s.decided() && s.committed() == commit:
		return nil, nil
	default:
		return nil, s.wrongPhase(commit)
	}
	next := s.prepared(commit, version2, nowMs)
	if next.Producer.Epoch > lastUsableEpoch {
		var ok bool
		if next.nextID, ok = take(); !ok {
			return nil, errNoProducerID
		}
	}
	return next, nil
}

func (s *State) wrongPhase(commit bool) error {
	verb := "abort"
	if commit {
		verb = "commit"
	}
	return kafkaerr.New(kerr.InvalidTxnState, "cannot %s a transaction in state %s", verb, s.Phase)
}

// aborted is the coordinator's own decision. It bumps the epoch under either protocol, to fence the producer.
func (s *State) aborted(nowMs int64) *State { return s.prepared(false, true, nowMs) }

func (s *State) prepared(commit, bump bool, nowMs int64) *State {
	next := *s
	next.Phase, next.version2, next.UpdatedMs = prepareAbort, bump, max(nowMs, s.UpdatedMs)
	if commit {
		next.Phase = prepareCommit
	}
	if s.Phase != ongoing {
		next.StartMs = next.UpdatedMs
	}
	if bump {
		next.lastEpoch = s.Producer.Epoch
		next.Producer.Epoch++
	} else {
		// Only the time tells this transaction's markers from the last one's.
		next.UpdatedMs = max(next.UpdatedMs, s.StartMs+1)
	}
	return &next
}

// successor is the producer that holds the id once the markers are written.
func (s *State) successor() Producer {
	if s.nextID >= 0 {
		return Producer{ID: s.nextID}
	}
	return s.Producer
}

// completed follows once every partition has its marker.
func (s *State) completed(nowMs int64) *State {
	next := *s
	next.Phase, next.Partitions, next.UpdatedMs = completeAbort, nil, max(nowMs, s.UpdatedMs)
	if s.committed() {
		next.Phase = completeCommit
	}
	if s.nextID >= 0 {
		next.previousID, next.Producer, next.nextID = s.Producer.ID, s.successor(), -1
	}
	return &next
}
