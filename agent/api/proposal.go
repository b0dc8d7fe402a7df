package api

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

// The controller gets a request's timeout within these bounds. Some clients send 0 to mean "do not wait".
const (
	minSubmitTime = 5 * time.Second
	maxSubmitTime = 5 * time.Minute
	// defaultTimeoutMs serves the requests that carry no timeout.
	defaultTimeoutMs = 20_000
)

func (c *call) submit(timeoutMs int32, event controller.Event) (controller.Result, error) {
	ctx, cancel := context.WithTimeout(c.ctx, min(max(milliseconds(int64(timeoutMs)), minSubmitTime), maxSubmitTime))
	defer cancel()
	result, err := c.Fleet.Submit(ctx, event)
	if err != nil {
		err = kafkaerr.New(kerr.RequestTimedOut, "The controller did not answer, so the change may or may not have been made: %v", err)
	}
	return result, err
}

// proposal gathers a request's items into one event, leaving out those that were refused here.
type proposal[T any] struct {
	accepted []T
	// errs has the outcome of each item, and slots its place in accepted and in result.
	errs   []error
	slots  []int
	result controller.Result
}

func (p *proposal[T]) add(item T, refusal error) {
	if p.settle(refusal); refusal == nil {
		p.slots[len(p.slots)-1], p.accepted = len(p.accepted), append(p.accepted, item)
	}
}

// settle adds an item whose outcome is known without the event.
func (p *proposal[T]) settle(outcome error) {
	p.errs, p.slots = append(p.errs, outcome), append(p.slots, -1)
}

// submit sends the event, which must be made of p.accepted, and completes p.errs.
func (p *proposal[T]) submit(c *call, timeoutMs int32, event controller.Event) {
	if len(p.accepted) == 0 {
		return
	}
	var failure error
	p.result, failure = c.submit(timeoutMs, event)
	for i, slot := range p.slots {
		if slot >= 0 {
			p.errs[i] = cmp.Or(failure, p.result.Err(slot))
		}
	}
}

// codeAndMessage fills the two error fields of an answer.
func codeAndMessage(err error) (int16, *string) {
	message := kafkaerr.Message(err)
	if message != nil && len(*message) > maxErrorMessageBytes {
		message = new((*message)[:maxErrorMessageBytes])
	}
	return kafkaerr.Code(err), message
}

// maxErrorMessageBytes keeps a message that quotes a client's text within a 16-bit length.
const maxErrorMessageBytes = 4096

// refuseUnless is nil if ok.
func refuseUnless(ok bool, refusal error) error {
	if ok {
		return nil
	}
	return refusal
}

// distinctBy drops all but the first of the items with one key, and tells which keys were repeated.
func distinctBy[T any, K comparable](items []T, key func(T) K) (firsts []T, repeated map[K]bool) {
	repeated = make(map[K]bool, len(items))
	for _, item := range items {
		k := key(item)
		_, seen := repeated[k]
		if repeated[k] = seen; !seen {
			firsts = append(firsts, item)
		}
	}
	return firsts, repeated
}

var errDuplicateTopic = kafkaerr.New(kerr.InvalidRequest, "Duplicate topic name.")
