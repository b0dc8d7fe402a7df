package store

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/metadata"
)

// TestAGenerationChangeSurvivesACrashAtEveryStep stops all agents after a step, with the bucket down so that
// cluster.json is no help, and requires the last write to be there when they return.
func TestAGenerationChangeSurvivesACrashAtEveryStep(t *testing.T) {
	t.Parallel()
	steps := []struct {
		name      string
		run       func(a *testAgent, next generation)
		committed bool
	}{
		{"prepared", func(*testAgent, generation) {}, false},
		{"fenced, and nobody saw it", func(a *testAgent, next generation) { a.putUnseenFence(next) }, true},
		{"fenced, and one agent noted it", func(a *testAgent, next generation) {
			l := a.state()
			l.Cluster = l.Cluster.fencedBy(a.putUnseenFence(next))
			require.NoError(a.t, l.save(a.folder))
		}, true},
		{"seeded, and not in cluster.json", func(a *testAgent, next generation) { a.elect(next.Voters) }, true},
	}
	for _, step := range steps {
		t.Run(step.name, func(t *testing.T) {
			t.Parallel()
			b, agents := startFleet(t, 3)
			a := agents[0]
			a.mark(1)
			b.SetDown(true)
			next, err := a.prepare(within(t, patience), votersOf(agents...))
			require.NoError(t, err)
			step.run(a, *next)
			halt(agents...)

			start(t, agents...)
			sees(t, 1, agents...)
			if step.committed {
				eventually(t, func() bool { return len(a.Voters()) == 3 })
			} else {
				require.Len(t, a.Voters(), 1)
				a.elect(votersOf(agents...))
			}
			a.mark(2)
			sees(t, 2, agents...)
			a.halt()
			agents[1].mark(3)

			b.SetDown(false)
			late := newAgent(t, b)
			start(t, late)
			sees(t, 3, late)
		})
	}
}

// putUnseenFence commits a fence after every follower has stopped, as if all crashed the moment it was stored.
func (a *testAgent) putUnseenFence(next generation) generation {
	current := a.state().Cluster.Generation
	next.SeedRevision = a.Image().Revision + 1
	a.stop(ErrClosed)
	a.workers.Wait()
	a.peers.Handle(clientService(current, a.storeID), nil)
	a.peers.Handle(gossipService, nil)
	h := a.hostOf(current)
	h.cancel()

	c, err := a.connect(within(a.t, patience), current, 0, patience)
	require.NoError(a.t, err)
	defer c.close()
	fence := &entry{Revision: next.SeedRevision, Next: &next}
	data, err := fence.encode()
	require.NoError(a.t, err)
	eventually(a.t, func() bool {
		_ = c.put(a.t.Context(), requestTimeout, fence, data)
		last, _ := c.lastSequence(a.t.Context(), time.Second)
		return current.SeedRevision+last == fence.Revision
	})
	return next
}

func TestServersThatDidNotComeTogetherInTimeAreReplaced(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 2)
	a, voters := agents[0], votersOf(agents[1])
	abandoned, _ := a.chooseCandidate(voters)
	a.candidateExpiry = time.Now()
	a.elect(voters)
	require.NotEqual(t, abandoned.ID, a.state().Cluster.Generation.ID)
}

func TestAStaleBasisCannotChangeVoters(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 2)
	a, old := agents[0], agents[0].Image()
	a.mark(1)
	require.ErrorIs(t, a.ChangeVoters(within(t, patience), old, votersOf(agents[1])), ErrStale)
	require.Equal(t, votersOf(a), a.Voters())
}

func TestAnAbsentAgentFindsTheVotersOfALaterGeneration(t *testing.T) {
	t.Parallel()
	b, agents := startFleet(t, 3)
	first, second, absent := agents[0], agents[1], agents[2]
	absent.halt()
	b.SetDown(true)
	first.elect(votersOf(second))
	first.mark(1)
	start(t, absent)
	sees(t, 1, absent)

	eventually(t, func() bool {
		entries, err := os.ReadDir(first.folder)
		return err == nil && !slices.ContainsFunc(entries, os.DirEntry.IsDir)
	})
	first.halt()
	absent.untilFresh(func(ctx context.Context, img *metadata.Image) error {
		_, err := absent.Commit(ctx, img, nil)
		return err
	})
}
