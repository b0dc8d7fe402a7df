// Package agent assembles an agent from its parts, starts it, and stops it.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"firn/agent/auth"
	"firn/agent/auth/certs"
	"firn/agent/console"
	"firn/agent/fleet"
	"firn/agent/peer"
	"firn/agent/replica"
	"firn/metadata"
	"firn/metadata/settings"
	"firn/metadata/store"
	"firn/tier"
	"firn/tier/bucket"
)

// What /readyz says.
const (
	phaseStarting = "starting"
	phaseLoading  = "waiting for the cluster's metadata"
	phaseJoining  = "registering with the controller"
	phaseOpening  = "opening the logs"
	phaseReady    = "ready"
	phaseDraining = "draining"
)

// Agent is one running broker.
type Agent struct {
	config  Config
	logger  *slog.Logger
	metrics *prometheus.Registry
	phase   atomic.Value

	static    *settings.Static
	authority *certs.Authority
	policy    *auth.Policy
	bucket    bucket.Bucket
	dir       *dataDir

	clientSockets          []*socket
	peerSocket, httpSocket *socket
	mux                    *http.ServeMux
	console                atomic.Pointer[console.Console]

	peers    *peer.Node
	store    *store.Store
	member   *fleet.Member
	replicas *replica.Manager

	failed  chan error
	closers []func() error
	close   func() error
}

// Start returns once the agent serves clients. ctx bounds only the start, which waits if the cluster's voters are down.
func Start(ctx context.Context, config Config) (*Agent, error) {
	a := &Agent{
		config: config, logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		metrics: prometheus.NewRegistry(), failed: make(chan error, 1),
	}
	a.close = sync.OnceValue(a.closeParts)
	a.phase.Store(phaseStarting)
	a.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Everything that a mistyped flag can break comes before the first write to the bucket.
	for _, step := range []func() error{
		a.readConfig,
		a.planPorts,
		func() error { return a.openBucket(ctx) },
		a.lockDataDir,
		a.openPorts,
		a.serveHTTP,
		func() error { return a.openStore(ctx) },
		func() error { return a.join(ctx) },
		a.openLogs,
		a.serveClients,
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, a.Close())
		}
	}
	go a.watch()
	a.phase.Store(phaseReady)
	a.logger.Info("serving", "agent", a.ID(), "cluster", a.member.Image().Cluster.ID,
		"kafka", a.Address(), "peers", a.PeerAddress(), "http", a.HTTPAddress(), "bucket", a.bucket.String())
	return a, nil
}

func (a *Agent) readConfig() (err error) {
	if a.static, err = settings.ParseStatic(a.config.Settings); err != nil {
		return fmt.Errorf("--set: %w", err)
	}
	for _, note := range a.static.Notes {
		a.logger.Warn(note)
	}
	if len(a.config.Secrets) > 0 {
		if a.authority, err = certs.New(a.config.Secrets...); err != nil {
			return fmt.Errorf("FIRN_SECRET: %w", err)
		}
	}
	return nil
}

func (a *Agent) openBucket(ctx context.Context) (err error) {
	if a.bucket = a.config.Bucket; a.bucket != nil {
		return nil
	}
	if a.config.BucketURL == "" {
		return errors.New("no bucket is set: pass --bucket s3://BUCKET/PREFIX, or try `firn dev`, which needs none")
	}
	a.bucket, err = bucket.Open(ctx, a.config.BucketURL, bucket.WithMetrics(a.metrics))
	return err
}

func (a *Agent) lockDataDir() (err error) {
	if a.dir, err = lockDataDir(a.config.DataDir); err == nil {
		a.onClose(a.dir.lock.Close)
	}
	return err
}

func (a *Agent) openStore(ctx context.Context) (err error) {
	a.phase.Store(phaseLoading)
	a.peers = peer.New(peer.Options{
		Listener: a.peerSocket.listener, Address: a.PeerAddress(), Authority: a.authority, Logger: a.logger, Metrics: a.metrics,
	})
	a.onClose(a.peers.Close)
	a.store, err = store.Open(ctx, store.Options{
		Dir: a.dir.metadata(), Bucket: a.bucket, Peers: a.peers, MayResume: a.checkLogins, Logger: a.logger, Metrics: a.metrics,
	})
	if err != nil {
		return err
	}
	a.onClose(a.store.Close)
	if err := a.checkLogins(a.store.Image()); err != nil {
		return err
	}
	if err := a.dir.claimLogs(a.store.Image().Cluster, a.logger); err != nil {
		return err
	}
	a.onStop(a.dir.deleteSpentLogs(a.logger))
	return nil
}

// checkLogins keeps a forgotten variable from opening a secured cluster to everyone on this machine.
func (a *Agent) checkLogins(image *metadata.Image) error {
	if !image.Cluster.Secured || a.policy.Authenticates() || a.config.Insecure {
		return nil
	}
	return errors.New("this cluster has logins and ACLs, and this agent would serve it without them: set FIRN_SECRET and FIRN_ADMIN_PASSWORD, or pass --insecure")
}

func (a *Agent) join(ctx context.Context) (err error) {
	a.phase.Store(phaseJoining)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(a.storeEnded(ctx)) }()
	a.member, err = fleet.Join(ctx, fleet.Options{
		Store: a.store, Peers: a.peers, LogDir: a.dir.logs(), Listeners: a.advertised(), Rack: a.config.Rack,
		Static: a.static.Fleet, Secured: a.policy.Authenticates(), DevAgents: a.config.DevAgents, ReplaceAfter: a.config.ReplaceAfter,
		Logger: a.logger, Metrics: a.metrics,
	})
	if err != nil && a.store.Parked() {
		return errParked
	}
	if err != nil {
		return err
	}
	a.onStop(a.member.Close)
	for key, value := range a.member.Image().Cluster.Static {
		if _, given := a.static.Fleet[key]; !given {
			a.logger.Warn("keeping a setting that this agent lacks, since its default could lose data; --set another value to change it", "key", key, "value", value)
		}
	}
	return nil
}

func (a *Agent) openLogs() (err error) {
	a.phase.Store(phaseOpening)
	a.replicas, err = replica.Open(replica.Options{
		Member: a.member, Peers: a.peers, Logger: a.logger, Metrics: a.metrics,
		Tier: tier.Options{
			Dir: a.dir.logs(), Bucket: a.bucket, DiskBudgetBytes: a.config.DiskBudgetBytes,
			AgentID: a.ID(), Era: a.member.Image().Cluster.Era,
			TopicDeleted: (&deletedTopics{member: a.member}).has,
			Logger:       a.logger, Metrics: a.metrics,
		},
	})
	if err != nil {
		return err
	}
	a.onClose(func() error {
		if a.store.Parked() {
			a.replicas.Abandon()
			return nil
		}
		if err := a.replicas.Close(); err != nil {
			return err
		}
		return a.member.MarkClean()
	})
	a.member.OnSweep(a.replicas.Store().SweepTopic)
	return nil
}

var errParked = fmt.Errorf("%w: it was parked", store.ErrNewLife)

// storeEnded returns why the metadata will change no more, or nil if ctx ends first.
func (a *Agent) storeEnded(ctx context.Context) error {
	for {
		changed := a.store.Changed()
		if a.store.Parked() {
			return errParked
		}
		select {
		case <-changed:
		case <-a.store.Done():
			return a.store.Err()
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *Agent) watch() {
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() { cancel(a.storeEnded(ctx)) }()
	select {
	case err := <-a.member.Failed():
		cancel(err)
	case <-ctx.Done():
	}
	a.failed <- context.Cause(ctx)
}

// Failed yields the reason once the agent can no longer serve, and must be closed.
// If that matches store.ErrNewLife, starting again joins the cluster's next life.
func (a *Agent) Failed() <-chan error { return a.failed }

// Stop drains the agent and closes it. If it returns nil, the data folder may be thrown away.
func (a *Agent) Stop(ctx context.Context) error {
	a.phase.Store(phaseDraining)
	a.logger.Info("draining", "agent", a.ID())
	// The pack narrows what is lost should the drain be cut short, but the drain never waits for it.
	packCtx, cancel := context.WithCancel(ctx)
	var packing sync.WaitGroup
	packing.Go(func() { _ = a.replicas.Store().Pack(packCtx) })
	err := a.member.Drain(ctx)
	cancel()
	packing.Wait()
	if err = errors.Join(err, a.Close()); err == nil {
		a.logger.Info("stopped; nothing depends on this agent's disk", "agent", a.ID())
	}
	return err
}

// Close stops the agent without draining. Its logs are put on disk, and the cluster may still need them.
func (a *Agent) Close() error { return a.close() }

func (a *Agent) onClose(closer func() error) { a.closers = append(a.closers, closer) }

func (a *Agent) onStop(stop func()) { a.onClose(func() error { stop(); return nil }) }

func (a *Agent) closeParts() (err error) {
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// ID is the broker id that the controller gave this agent.
func (a *Agent) ID() int32 { return a.member.ID() }

// Address is where clients reach the first listener.
func (a *Agent) Address() string { return a.clientSockets[0].advertised.String() }

// PeerAddress is where other agents reach this one.
func (a *Agent) PeerAddress() string { return a.peerSocket.advertised.String() }

// HTTPAddress is where health and metrics are served.
func (a *Agent) HTTPAddress() string { return a.httpSocket.String() }

// Image is the agent's view of the metadata.
func (a *Agent) Image() *metadata.Image { return a.member.Image() }

// Member is the agent's part in the fleet.
func (a *Agent) Member() *fleet.Member { return a.member }

// Replicas are the partitions that the agent holds.
func (a *Agent) Replicas() *replica.Manager { return a.replicas }

// Metrics gathers what /metrics serves, less consumer lag.
func (a *Agent) Metrics() prometheus.Gatherer { return a.metrics }
