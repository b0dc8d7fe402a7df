package txn

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/peer"
	"firn/metadata"
	"firn/wire/kafkaerr"
)

// outcomes is an error for each partition of a call between agents, in a form that crosses the link.
type outcomes []*kafkaerr.Error

func toOutcomes(errs []error) outcomes {
	o := make(outcomes, len(errs))
	for i, err := range errs {
		o[i] = kafkaerr.From(err)
	}
	return o
}

// lookUp returns nil for a partition that does not exist.
func lookUp(img *metadata.Image, p TopicPartition) *metadata.Partition {
	return img.Topic(p.Topic).Partition(p.Index)
}

// leaderOf returns nil while a partition has no leader, or does not exist.
func leaderOf(img *metadata.Image, p TopicPartition) *metadata.Agent {
	if state := lookUp(img, p); state != nil {
		return img.Agent(state.Leader)
	}
	return nil
}

// call runs a method about count partitions on an agent, which may be this one, and returns an error for each.
// The error is LEADER_NOT_AVAILABLE if the agent is nil or does not answer.
func call[Request any](ctx context.Context, c *Coordinator, to *metadata.Agent, method string, request Request, count int,
	serve func(context.Context, Request) (outcomes, error),
) []error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var answer outcomes
	var err error
	switch {
	case to == nil:
		return repeat(kafkaerr.New(kerr.LeaderNotAvailable, "the partition has no leader"), count)
	case to.ID == c.options.Fleet.ID():
		answer, err = serve(ctx, request)
	default:
		answer, err = peer.Call[Request, outcomes](ctx, c.options.Peers, to.PeerAddress, method, request)
	}
	if err == nil && len(answer) != count {
		err = fmt.Errorf("%d answers for %d partitions", len(answer), count)
	}
	if err != nil {
		return repeat(kafkaerr.New(kerr.LeaderNotAvailable, "agent %d did not answer: %v", to.ID, err), count)
	}
	errs := make([]error, count)
	for i, e := range answer {
		if e != nil {
			errs[i] = e
		}
	}
	return errs
}
