// Package fleet makes an agent a member of its cluster: it registers, watches the other agents,
// runs the controller when its turn comes, and leaves gracefully.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"firn/agent/peer"
	"firn/internal/idle"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
)

// DefaultReplaceAfter is how long an agent may be absent before its copies and its vote move.
const DefaultReplaceAfter = 30 * time.Second

// Store is the replicated metadata, as *store.Store provides it.
type Store interface {
	Image() *metadata.Image
	Changed() <-chan struct{}
	Commit(ctx context.Context, basis *metadata.Image, records []metadata.Record) (*metadata.Image, error)
	Self() store.Voter
	Voters() []store.Voter
	VotersAnswer() bool
	ChangeVoters(ctx context.Context, basis *metadata.Image, voters []store.Voter) error
	Park(ctx context.Context, basis *metadata.Image) error
	Parked() bool
	SnapshotRevision() uint64
	Lead(controlling bool)
}

// Options configure a Member.
type Options struct {
	Store Store
	Peers *peer.Node
	// LogDir holds the logs. The disk's identity is kept there, so that it is lost whenever they are.
	LogDir    string
	Listeners []metadata.Listener
	Rack      string
	// Static holds the fleet-wide --set values.
	Static map[string]string
	// Secured says that the agent authenticates its clients.
	Secured bool
	// DevAgents is the number of agents under firn dev, and 0 otherwise.
	DevAgents    int
	ReplaceAfter time.Duration
	Logger       *slog.Logger
	Metrics      prometheus.Registerer
}

// Member is one agent's part in the fleet. It is safe for concurrent use.
type Member struct {
	options Options
	store   Store
	logger  *slog.Logger
	metrics *metrics
	disk    disk
	// registration is what this process registers with. Its ProcessID is how the process knows itself in an Image.
	registration controller.Register
	self         atomic.Pointer[controller.Member]

	// watchMu orders the calls of watchers.
	watchMu   sync.Mutex
	watchers  []func(*metadata.Image)
	published atomic.Pointer[publication]

	proposals chan *proposal
	// hearsController is whether this agent would vouch for the controller to a voter that suspects it.
	hearsController atomic.Bool
	// stalledAt is the Image on which a commit last timed out.
	stalledAt atomic.Pointer[metadata.Image]
	sweep     atomic.Pointer[SweepFunc]

	failed  chan error
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// publication is an Image that every watcher has seen.
type publication struct {
	image *metadata.Image
	// replaced is closed when there is a newer publication.
	replaced chan struct{}
}

// Join registers the agent, and returns once its own Image shows that. It waits for a controller as long as ctx allows.
func Join(ctx context.Context, o Options) (*Member, error) {
	disk, err := startDisk(o.LogDir)
	if err != nil {
		return nil, err
	}
	o.ReplaceAfter = cmp.Or(o.ReplaceAfter, DefaultReplaceAfter)
	m := &Member{
		options: o, store: o.Store, logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), disk: disk,
		proposals: make(chan *proposal, maxBatchEvents), failed: make(chan error, 1),
		registration: controller.Register{
			PeerAddress: o.Peers.Address(), Listeners: o.Listeners, Rack: o.Rack, StoreID: o.Store.Self().StoreID,
			DiskID: disk.ID, BootID: bootID(), Starts: disk.Starts, CleanStart: disk.CleanStart, ProcessID: rand.Text(),
			Static: o.Static, Secured: o.Secured, DevAgents: o.DevAgents,
		},
	}
	m.life, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.published.Store(&publication{image: o.Store.Image(), replaced: make(chan struct{})})
	m.metrics = newMetrics(m, o.Metrics)
	peer.Serve(o.Peers, methodDecide, m.serveDecide)
	peer.Serve(o.Peers, methodAwait, m.serveAwait)
	peer.Serve(o.Peers, methodProbe, m.serveProbe)
	for _, work := range []func(){m.follow, m.control, m.watchAgents, m.reportWaits, m.sweepTopics} {
		m.workers.Go(work)
	}
	if err := m.register(ctx); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Member) register(ctx context.Context) error {
	registered := func(img *metadata.Image) bool { return m.selfIn(img) != nil }
	lastRefusal := time.Now()
	for !registered(m.Image()) {
		if m.store.Parked() {
			return errors.New("the cluster parked while this agent was joining; start it again to resume the cluster")
		}
		// A voter that finds no controller registers by taking over, which ends this attempt.
		attempt, cancel := m.until(ctx, registered)
		result, err := m.Submit(attempt, m.registration)
		if err = cmp.Or(err, result.FirstErr()); err != nil {
			idle.Sleep(attempt, retryPause)
		}
		cancel()
		if ctx.Err() != nil {
			return fmt.Errorf("registering with the cluster: %w", errors.Join(err, context.Cause(ctx)))
		}
		if refusal := result.FirstErr(); refusal != nil && time.Since(lastRefusal) > waitLogDelay {
			lastRefusal = time.Now()
			m.logger.Warn("waiting to register", "reason", refusal)
		}
	}
	agent := m.selfIn(m.Image())
	m.self.Store(&controller.Member{ID: agent.ID, Epoch: agent.Epoch})
	m.logger.Info("registered", "agent", agent.ID, "epoch", agent.Epoch)
	return nil
}

// selfIn returns this process's registration, or nil if the Image has none.
func (m *Member) selfIn(img *metadata.Image) *metadata.Agent {
	for _, agent := range img.Agents() {
		if agent.ProcessID == m.registration.ProcessID {
			return agent
		}
	}
	return nil
}

func (m *Member) controls(img *metadata.Image) bool {
	self := m.selfIn(img)
	return self != nil && self.ID == img.Cluster.Controller
}

// ID is the agent's id, which clients know as its broker id.
func (m *Member) ID() int32 { return m.self.Load().ID }

// Epoch names this registration of the agent.
func (m *Member) Epoch() int64 { return m.self.Load().Epoch }

// Image is the newest Image that every watcher has seen.
func (m *Member) Image() *metadata.Image { return m.published.Load().image }

// Voters lists the stores that hold the metadata. Agent.StoreID says whose they are.
func (m *Member) Voters() []store.Voter { return m.store.Voters() }

// Watch calls fn with the current Image, and then with later ones, in order, before Image and Submit show them.
// It may skip some. fn must be quick, and must not call Submit or Watch.
func (m *Member) Watch(fn func(*metadata.Image)) {
	m.watchMu.Lock()
	defer m.watchMu.Unlock()
	m.watchers = append(m.watchers, fn)
	fn(m.Image())
}

// Failed yields an error if another process has taken this agent's place. The agent must then exit.
func (m *Member) Failed() <-chan error { return m.failed }

// MarkClean records that every log has been fsynced and closed, so that the next start finds them whole.
func (m *Member) MarkClean() error { return m.disk.markClean(m.options.LogDir) }

// Close stops the member's work, without draining.
func (m *Member) Close() {
	m.stop()
	m.workers.Wait()
}

// follow publishes the store's Images.
func (m *Member) follow() {
	for {
		changed := m.store.Changed()
		m.publish(m.store.Image())
		select {
		case <-changed:
		case <-m.life.Done():
			return
		}
	}
}

func (m *Member) publish(img *metadata.Image) {
	m.watchMu.Lock()
	defer m.watchMu.Unlock()
	old := m.published.Load()
	if was := m.selfIn(old.image); was != nil && m.selfIn(img) == nil && !was.Released {
		m.failed <- fmt.Errorf("this process is no longer agent %d: another has registered with its data folder or peer address, or it was cut off for too long", was.ID)
	}
	if img != old.image {
		for _, fn := range m.watchers {
			fn(img)
		}
	}
	m.published.Store(&publication{image: img, replaced: make(chan struct{})})
	close(old.replaced)
}

// await returns once the published Image meets a condition. It looks again at every change of the store.
func (m *Member) await(ctx context.Context, met func(*metadata.Image) bool) error {
	for {
		current := m.published.Load()
		if met(current.image) {
			return nil
		}
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return ctx.Err()
		case <-m.life.Done():
			return errClosed
		}
	}
}

// until returns a context that also ends when the Image meets a condition, or the member closes.
func (m *Member) until(ctx context.Context, met func(*metadata.Image) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = m.await(ctx, met)
	}()
	return ctx, cancel
}
