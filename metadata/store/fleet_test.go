package store

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/agent/auth/certs"
	"firn/agent/peer"
	"firn/internal/porttest"
	"firn/metadata"
	"firn/tier/bucket/buckettest"
)

const patience = 60 * time.Second

// testAgent is a store with real NATS behind a real peer port.
type testAgent struct {
	*Store
	t         *testing.T
	folder    string
	address   string
	node      *peer.Node
	faulty    *buckettest.Faulty
	authority *certs.Authority
	wrapPeers func(Peers) Peers

	hurriedRestart time.Duration
}

func newAgent(t *testing.T, b *buckettest.Faulty) *testAgent {
	a := &testAgent{t: t, folder: t.TempDir(), address: porttest.Reserve(t), faulty: b, wrapPeers: func(p Peers) Peers { return p }}
	t.Cleanup(a.halt)
	return a
}

func (a *testAgent) open(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.address)
	if err != nil {
		return err
	}
	level := slog.LevelInfo
	if os.Getenv("FIRN_TEST_DEBUG") != "" {
		level = slog.LevelDebug
	}
	logger := slog.New(slog.NewTextHandler(a.t.Output(), &slog.HandlerOptions{Level: level})).With("agent", a.address)
	a.node = peer.New(peer.Options{Listener: listener, Authority: a.authority})
	a.Store, err = Open(ctx, Options{Dir: a.folder, Bucket: a.faulty, Peers: a.wrapPeers(a.node), Logger: logger, restartWait: a.hurriedRestart})
	if err != nil {
		a.halt()
	}
	return err
}

// halt cuts the agent off before it stops, so that, as in a crash, NATS cannot hand over its leaderships.
func (a *testAgent) halt() {
	if a.node != nil {
		_ = a.node.Close()
	}
	if a.Store != nil {
		a.hosts.mu.Lock()
		for _, h := range a.hosts.running {
			h.cancel()
		}
		a.hosts.mu.Unlock()
		_ = a.Close()
	}
	a.node, a.Store = nil, nil
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, agents ...*testAgent) {
	t.Helper()
	ctx, errs := within(t, patience), make([]error, len(agents))
	var starts sync.WaitGroup
	for i, a := range agents {
		starts.Go(func() { errs[i] = a.open(ctx) })
	}
	starts.Wait()
	require.NoError(t, errors.Join(errs...))
}

func halt(agents ...*testAgent) {
	for _, a := range agents {
		a.halt()
	}
}

func startFleet(t *testing.T, size int) (*buckettest.Faulty, []*testAgent) {
	t.Helper()
	b, agents := buckettest.New(t), make([]*testAgent, size)
	for i := range agents {
		agents[i] = newAgent(t, b)
		start(t, agents[i])
	}
	return b, agents
}

func votersOf(agents ...*testAgent) (voters []Voter) {
	for _, a := range agents {
		voters = append(voters, a.Self())
	}
	return voters
}

// untilFresh repeats a conditional step whose basis another entry overtook.
func (a *testAgent) untilFresh(step func(context.Context, *metadata.Image) error) {
	a.t.Helper()
	ctx := within(a.t, patience)
	err := ErrStale
	for (errors.Is(err, ErrStale) || errors.Is(err, errOutcomeUnknown)) && ctx.Err() == nil {
		err = step(ctx, a.Image())
	}
	require.NoError(a.t, err)
}

func (a *testAgent) elect(voters []Voter) {
	a.t.Helper()
	a.untilFresh(func(ctx context.Context, img *metadata.Image) error {
		return a.ChangeVoters(ctx, img, voters)
	})
}

func markRecord(img *metadata.Image, mark int64) []metadata.Record {
	cluster := img.Cluster
	cluster.NextProducerID = mark
	return []metadata.Record{cluster.Record()}
}

// mark commits a number that sees can look for.
func (a *testAgent) mark(mark int64) {
	a.t.Helper()
	a.untilFresh(func(ctx context.Context, img *metadata.Image) error {
		_, err := a.Commit(ctx, img, markRecord(img, mark))
		return err
	})
}

func sees(t *testing.T, mark int64, agents ...*testAgent) {
	t.Helper()
	for _, a := range agents {
		require.NoError(t, a.await(within(t, patience), func() bool { return a.Image().Cluster.NextProducerID == mark }), "agent %s", a.address)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 20*time.Millisecond)
}
