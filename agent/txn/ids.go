package txn

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

// producerIDs hands out the ids of a block that the controller reserved for this process.
type producerIDs struct {
	fleet  Fleet
	asking *semaphore.Weighted

	mu        sync.Mutex
	next, end int64
}

func (p *producerIDs) take() (int64, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next == p.end {
		return 0, false
	}
	p.next++
	return p.next - 1, true
}

func (p *producerIDs) spent() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.next == p.end
}

// refill gets a new block if this one is spent.
func (p *producerIDs) refill(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := p.asking.Acquire(ctx, 1); err != nil {
		return noBlock(err)
	}
	defer p.asking.Release(1)
	if !p.spent() {
		return nil
	}
	result, err := p.fleet.Submit(ctx, controller.AllocateProducerIDs{})
	if err == nil {
		err = result.FirstErr()
	}
	if err != nil {
		return noBlock(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next, p.end = result.FirstProducerID, result.FirstProducerID+controller.ProducerIDBlock
	return nil
}

func noBlock(cause error) error {
	return kafkaerr.New(kerr.CoordinatorLoadInProgress, "the controller gave no producer ids; try again: %v", cause)
}
