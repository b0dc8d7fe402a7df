package replica

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

const (
	// confirmationLife is shorter than it takes to depose an agent that has gone silent.
	confirmationLife    = controller.SilenceLimit / 2
	confirmationTimeout = 5 * time.Second
)

// verdicts are the errors that a client does not retry, and that a deposed leader would give to one that has been to its successor.
var verdicts = []error{
	kerr.OutOfOrderSequenceNumber, kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidProducerIDMapping,
	kerr.InvalidTxnState, kerr.FencedInstanceID, kerr.UnreleasedInstanceID,
}

// IsVerdict reports whether err may reach a client only after ConfirmLeader.
func IsVerdict(err error) bool {
	return err != nil && slices.ContainsFunc(verdicts, func(verdict error) bool { return errors.Is(err, verdict) })
}

// confirmations lets all requests share one question to the controller.
type confirmations struct {
	turn chan struct{}
	// askedAt is when the last question that was answered was put.
	askedAt atomic.Pointer[time.Time]
}

func (c *confirmations) fresh() bool {
	askedAt := c.askedAt.Load()
	return askedAt != nil && time.Since(*askedAt) < confirmationLife
}

// ConfirmLeader returns nil if the controller agrees that this agent leads a partition, and otherwise an error that clients retry.
// An agent that is cut off does not know that it was deposed, and clients that find no other believe its metadata.
func (m *Manager) ConfirmLeader(ctx context.Context, arrived time.Time, topic string, index int32) error {
	p, err := m.Leader(topic, index)
	if err != nil {
		return err
	}
	view, err := p.View(-1, false)
	if err != nil {
		return err
	}
	if err := m.confirmImage(ctx, arrived); err != nil {
		return kafkaerr.New(kerr.NotLeaderForPartition, "this agent cannot reach the controller, and may no longer lead %s; refresh metadata and retry", name(p.id))
	}
	state := m.member.Image().TopicByID(p.id.TopicID).Partition(index)
	if state == nil || state.LeaderEpoch != view.LeaderEpoch {
		return notLeader(p.id)
	}
	return nil
}

func (m *Manager) confirmImage(ctx context.Context, arrived time.Time) error {
	c := &m.confirmations
	if c.fresh() {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, arrived.Add(confirmationTimeout))
	defer cancel()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.fresh() {
		return nil
	}
	askedAt := time.Now()
	_, err := m.member.Confirm(ctx)
	if err == nil {
		c.askedAt.Store(&askedAt)
	}
	return err
}
