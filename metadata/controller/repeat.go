package controller

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
)

// Repeat is an event to send again after an attempt that may or may not have taken effect.
type Repeat struct {
	Event Event
	// first is what the Image from before any attempt answers.
	first Result
	// done is how Event refuses an item that has been carried out already.
	done error
}

// NewRepeat reports false for the events of replicas, which look at the Image again instead.
func NewRepeat(before *metadata.Image, event Event, now time.Time) (Repeat, bool) {
	r := Repeat{Event: event}
	switch event.(type) {
	case Register, Drain, Confirm, AllocateProducerIDs, DeleteRecords,
		CreateTopics, EnsureInternalTopic, AlterConfigs, SetCopies, CreateACLs, AlterQuotas:
		return r, true
	case DeleteACLs:
	case DeleteTopics:
		r.done = kerr.UnknownTopicID
	case CreatePartitions:
		r.done = kerr.InvalidPartitions
	case ElectLeaders:
		r.done = kerr.ElectionNotNeeded
	case Reassign:
		r.done = kerr.NoReassignmentInProgress
	case AlterUsers:
		r.done = kerr.ResourceNotFound
	default:
		return r, false
	}
	_, r.first = Decide(before, event, now)
	if _, deletes := event.(DeleteTopics); deletes {
		// By id, the repeat spares a topic that has been made again under the same name.
		var byID DeleteTopics
		for _, t := range r.first.Topics {
			byID.Topics = append(byID.Topics, TopicRef{ID: t.ID, Name: t.Name})
		}
		r.Event = byID
	}
	return r, true
}

// Amend credits the repeat's result with what an earlier attempt did.
func (r Repeat) Amend(result *Result) {
	for item := range result.Errors {
		if r.done != nil && errors.Is(result.Err(item), r.done) && r.first.Err(item) == nil {
			result.Errors[item] = nil
		}
	}
	for filter, deleted := range r.first.ACLs {
		if len(result.ACLs[filter]) == 0 {
			result.ACLs[filter] = slices.Clone(deleted)
		}
	}
}
