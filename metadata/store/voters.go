package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"firn/internal/idle"
	"firn/metadata"
)

const maxVoters = 5 // the most replicas that a JetStream stream can have

// ChangeVoters moves the KV to a new generation, if basis is still the latest Image. All new voters must be up.
// After ErrStale, calling it again with the same voters reuses the servers already started.
func (s *Store) ChangeVoters(ctx context.Context, basis *metadata.Image, voters []Voter) error {
	next, err := s.prepare(ctx, voters)
	if err != nil || next == nil {
		return err
	}
	if err := s.fence(ctx, basis, *next); err != nil {
		return err
	}
	if err := s.await(ctx, func() bool { return s.Image().Revision > basis.Revision+1 }); err != nil {
		return err
	}
	s.logger.Info("changed the metadata voters", "generation", next.Number, "voters", addressesOf(voters))
	return nil
}

// prepare returns an empty generation with its stream made on every voter, so that a mere majority of it is needed after the fence.
// It returns nil if these are the voters already.
func (s *Store) prepare(ctx context.Context, voters []Voter) (*generation, error) {
	for i, voter := range voters {
		if (generation{Voters: voters}).seat(voter.StoreID) != i || voter.StoreID == "" {
			return nil, errors.New("each voter needs a store id of its own")
		}
	}
	if len(voters) == 0 || len(voters) > maxVoters {
		return nil, fmt.Errorf("the metadata needs 1 to %d voters, not %d", maxVoters, len(voters))
	}
	for {
		next, expiry := s.chooseCandidate(voters)
		if next == nil {
			return nil, nil //nolint:nilnil // There is nothing to prepare.
		}
		attempt, cancel := context.WithDeadline(ctx, expiry)
		err := s.startCandidate(attempt, *next)
		cancel()
		if err == nil {
			return next, nil
		}
		if ctx.Err() != nil || time.Now().Before(expiry) {
			return nil, fmt.Errorf("prepare the next voters: %w", err)
		}
	}
}

func (s *Store) startCandidate(ctx context.Context, next generation) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for _, voter := range next.Voters {
		group.Go(func() error { return s.tell(groupCtx, voter, &next) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for turn, timeouts := 0, 0; ; turn++ {
		err := s.createStream(ctx, next, turn, &timeouts)
		if err == nil {
			return nil
		}
		if !idle.Sleep(ctx, retryDelay) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// chooseCandidate gives up on servers that have not come together in time, since fresh ones cost nothing.
func (s *Store) chooseCandidate(voters []Voter) (*generation, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, voter := range voters {
		s.heard[voter.StoreID] = voter.Address
	}
	current := s.local.Cluster.Generation
	if current.hasExactly(voters) {
		return nil, time.Time{}
	}
	if s.candidate == nil || s.candidate.Number != current.Number+1 || !s.candidate.hasExactly(voters) || !time.Now().Before(s.candidateExpiry) {
		s.candidateExpiry = time.Now().Add(candidateLifetime / 2)
		s.candidate = &generation{Number: current.Number + 1, ID: newID(), Voters: slices.Clone(voters)}
	}
	return s.candidate, s.candidateExpiry
}

func (s *Store) createStream(ctx context.Context, g generation, turn int, timeouts *int) error {
	c, err := s.connect(ctx, g, turn, longTimeout)
	if err != nil {
		return err
	}
	defer c.close()
	// Asking to create the stream before the servers have a leader gets no answer, and costs a whole timeout.
	if h := s.hostOf(g); h != nil && len(g.Voters) > 1 && !h.server.JetStreamIsCurrent() {
		return errNoLeader
	}
	_, err = patiently(timeouts, func(timeout time.Duration) (any, error) {
		if err := c.createStream(ctx, timeout); err != nil {
			return nil, err
		}
		return nil, c.checkAllCurrent(ctx, timeout)
	})
	return err
}

// fence commits the change. From here on any agent can finish it, by seeding next.
func (s *Store) fence(ctx context.Context, basis *metadata.Image, next generation) error {
	if current := s.state().Cluster.Generation; next.Number != current.Number+1 || basis.Revision <= current.SeedRevision {
		return ErrStale
	}
	next.SeedRevision = basis.Revision + 1
	_, err := s.append(ctx, basis, &entry{Next: &next})
	if s.state().Cluster.Generation.ID == next.ID {
		return nil
	}
	return err
}
