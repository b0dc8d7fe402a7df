package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/peer"
	"firn/internal/idle"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

const (
	methodDecide = "fleet.decide"
	methodAwait  = "fleet.await"

	retryPause = 50 * time.Millisecond
	// spreadTimeout bounds the wait for other agents to see an administrator's change.
	spreadTimeout = controller.SilenceLimit
	// handOverTimeout bounds the wait for the handovers that a preferred election starts.
	handOverTimeout = 5 * time.Second
)

var (
	errClosed = kafkaerr.New(kerr.BrokerNotAvailable, "the agent is shutting down")
	// errNotController promises that the event had no effect.
	errNotController = kafkaerr.New(kerr.NotController, "this agent is not the controller")
)

// outcome is a decision's result, and a revision that shows it.
type outcome struct {
	Result   controller.Result
	Revision uint64
}

// Submit has the controller decide on an event, and returns once this agent's Image shows the outcome.
// For an administrator's event it also waits, briefly, until every live agent's does.
// Refusals are in the Result. After an error the event may or may not have taken effect.
func (m *Member) Submit(ctx context.Context, event controller.Event) (controller.Result, error) {
	decided, err := m.send(ctx, event)
	if err == nil {
		err = m.awaitRevision(ctx, decided.Revision)
	}
	if err != nil {
		return controller.Result{}, kafkaerr.New(kerr.RequestTimedOut, "no answer from the controller: %v", err)
	}
	if _, ok := event.(controller.ElectLeaders); ok {
		m.awaitHandOvers(ctx, decided.Result.Partitions)
	}
	if isAdministrative(event) && slices.Contains(decided.Result.Errors, nil) {
		m.spread(ctx, m.Image())
	}
	return decided.Result, nil
}

// Confirm returns an Image that holds every decision made before the call.
func (m *Member) Confirm(ctx context.Context) (*metadata.Image, error) {
	if _, err := m.Submit(ctx, controller.Confirm{}); err != nil {
		return nil, err
	}
	return m.Image(), nil
}

func isAdministrative(event controller.Event) bool {
	switch event.(type) {
	case controller.CreateTopics, controller.EnsureInternalTopic, controller.DeleteTopics, controller.CreatePartitions,
		controller.AlterConfigs, controller.ElectLeaders, controller.Reassign, controller.SetCopies,
		controller.CreateACLs, controller.DeleteACLs, controller.AlterUsers, controller.AlterQuotas:
		return true
	}
	return false
}

// send has the controller decide, and asks again if the answer was lost with it.
func (m *Member) send(ctx context.Context, event controller.Event) (outcome, error) {
	before := m.Image()
	decided, err := m.deliver(ctx, event)
	if err == nil {
		return decided, nil
	}
	repeat, repeatable := controller.NewRepeat(before, event, time.Now())
	for err != nil {
		if !repeatable || m.life.Err() != nil || !idle.Sleep(ctx, retryPause) {
			return decided, err
		}
		decided, err = m.deliver(ctx, repeat.Event)
	}
	repeat.Amend(&decided.Result)
	return decided, nil
}

// deliver follows the controller from agent to agent until one may have decided.
func (m *Member) deliver(ctx context.Context, event controller.Event) (outcome, error) {
	envelope, err := controller.Wrap(event)
	if err != nil {
		return outcome{}, err
	}
	for {
		var target *metadata.Agent
		if err := m.await(ctx, func(img *metadata.Image) bool { target = img.Agent(img.Cluster.Controller); return target != nil }); err != nil {
			return outcome{}, err
		}
		decided, err := m.call(ctx, target, envelope)
		hadNoEffect := errors.Is(err, kerr.NotController) || errors.Is(err, syscall.ECONNREFUSED)
		if !hadNoEffect || m.life.Err() != nil || !idle.Sleep(ctx, retryPause) {
			return decided, err
		}
	}
}

// call gives up on a controller soon after it is deposed: a paused one would never answer.
func (m *Member) call(ctx context.Context, target *metadata.Agent, envelope controller.Envelope) (outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		deposed := func(img *metadata.Image) bool {
			current := img.Agent(img.Cluster.Controller)
			return current == nil || current.Epoch != target.Epoch
		}
		if m.await(ctx, deposed) == nil {
			idle.Sleep(ctx, probeInterval)
		}
	}()
	return peer.Call[controller.Envelope, outcome](ctx, m.options.Peers, target.PeerAddress, methodDecide, envelope)
}

func (m *Member) serveDecide(ctx context.Context, envelope controller.Envelope) (outcome, error) {
	event, err := envelope.Open()
	if err != nil {
		return outcome{}, err
	}
	return m.propose(ctx, event)
}

func (m *Member) awaitRevision(ctx context.Context, revision uint64) error {
	return m.await(ctx, func(img *metadata.Image) bool { return img.Revision >= revision })
}

func (m *Member) serveAwait(ctx context.Context, revision uint64) (struct{}, error) {
	return struct{}{}, m.awaitRevision(ctx, revision)
}

// spread waits until every live agent has an Image. One that is too slow is about to be fenced.
func (m *Member) spread(ctx context.Context, img *metadata.Image) {
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for _, agent := range img.Agents() {
		if agent.Live() && agent != m.selfIn(img) {
			calls.Go(func() {
				_, _ = peer.Call[uint64, struct{}](ctx, m.options.Peers, agent.PeerAddress, methodAwait, img.Revision)
			})
		}
	}
	calls.Wait()
}

// awaitHandOvers lets a client that asked for an election see the new leaders straight after the answer.
func (m *Member) awaitHandOvers(ctx context.Context, partitions []controller.TopicPartition) {
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	_ = m.await(ctx, func(img *metadata.Image) bool {
		return !slices.ContainsFunc(partitions, func(tp controller.TopicPartition) bool {
			p := img.Topic(tp.Topic).Partition(tp.Index)
			return p != nil && p.Successor != 0
		})
	})
}
