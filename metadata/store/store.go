// Package store keeps the cluster's metadata in an embedded JetStream KV, follows it into an Image on every agent,
// and ties it to the bucket through cluster.json and snapshots.
package store

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"firn/internal/idle"
	"firn/metadata"
	"firn/tier/bucket"
)

var (
	// ErrStale means that nothing was written, because the basis is no longer the latest Image.
	ErrStale = errors.New("the metadata changed meanwhile")
	// ErrNewLife means that the cluster was parked or recovered. The agent may start again, as a member of its next life.
	ErrNewLife = errors.New("this life of the cluster has ended")
	// ErrClosed is the cause of a store's end after Close.
	ErrClosed = errors.New("the metadata store is closed")
)

// Peers carries the KV's traffic between agents. A *peer.Node is one.
type Peers interface {
	Address() string
	SetCluster(cluster string)
	Tokens() []string
	Handle(service string, fn func(net.Conn))
	Dial(ctx context.Context, address, service string) (net.Conn, error)
}

// Options configure Open.
type Options struct {
	Dir     string // the store's own folder
	Bucket  bucket.Bucket
	Peers   Peers
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	// MayResume, if set, can refuse to resume a cluster, which then stays parked.
	MayResume func(*metadata.Image) error

	restartWait time.Duration
}

// Store is one agent's part in the KV: always a follower, and sometimes a voter.
type Store struct {
	dir     string
	bucket  bucket.Bucket
	peers   Peers
	logger  *slog.Logger
	metrics *metrics
	storeID string

	restartWait time.Duration
	// resumedFrom is the snapshot that this agent resumed the cluster from, until the follower has made the seed of it.
	resumedFrom *metadata.Image

	ctx     context.Context // ends, with the cause, on Close or on a fatal error
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	hosts   hosts

	image      atomic.Pointer[metadata.Image]
	lastLeader atomic.Pointer[time.Time] // when the KV's leader last answered
	writing    chan struct{}             // holds a token while a write is in flight
	catchUp    chan struct{}
	pollBucket chan struct{}
	askPeers   chan struct{}

	mu         sync.Mutex
	local      local
	saved      bool // local is on disk
	mark       mark
	changed    chan struct{}
	heard      map[string]string    // store id -> the address it last gave us, which may be newer than cluster.json's
	answeredAt map[string]time.Time // store id -> when it last exchanged news
	session    *session
	pending    *write
	candidate  *generation // prepared, and not yet named by a fence
	current    bool        // the Image has reached the end of the KV at least once
	fenced     bool        // the last entry was a park's fence
	parked     bool
	leading    bool
	log        logSize

	candidateExpiry  time.Time
	contentRevision  uint64 // of the last entry that changed anything
	snapshotRevision uint64
}

// Image is the latest state that this agent has seen.
func (s *Store) Image() *metadata.Image { return s.image.Load() }

// Changed is closed at the next change of anything that the store reports. Get it before reading.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *Store) notifyLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// await returns once condition, which runs under the lock, holds.
func (s *Store) await(ctx context.Context, condition func() bool) error {
	for {
		s.mu.Lock()
		changed, holds := s.changed, condition()
		s.mu.Unlock()
		if holds {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.ctx.Done():
			return s.Err()
		}
	}
}

func (s *Store) state() local {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.local
}

// Self is this agent as a voter, whether or not it is one now.
func (s *Store) Self() Voter { return Voter{StoreID: s.storeID, Address: s.peers.Address()} }

// Voters are those of the current generation, each at its latest known address.
func (s *Store) Voters() []Voter {
	voters := slices.Clone(s.state().Cluster.Generation.Voters)
	for i := range voters {
		voters[i].Address = s.addressOf(voters[i])
	}
	return voters
}

// Parked reports whether cluster.json has said that this life of the cluster is parked.
func (s *Store) Parked() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.parked
}

// Lead says whether this agent is the controller, which is the one to write snapshots.
func (s *Store) Lead(leading bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leading != leading {
		s.leading = leading
		s.notifyLocked()
	}
}

// SnapshotRevision is that of the newest snapshot that this agent has put in the bucket.
func (s *Store) SnapshotRevision() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshotRevision
}

// Done is closed when the store stops following the KV. Err then says why.
func (s *Store) Done() <-chan struct{} { return s.ctx.Done() }

// Err is nil until Done is closed.
func (s *Store) Err() error { return context.Cause(s.ctx) }

// Close stops following, and stops voting.
func (s *Store) Close() error {
	s.stop(ErrClosed)
	s.peers.Handle(gossipService, nil)
	s.workers.Wait()
	s.closeHosts()
	// A handler that is still running checks ctx under the lock, so none writes to the folder after this.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session = nil
	return nil
}

// saveLocked goes on after a failure: the KV and the bucket hold the truth, and tidy tries again.
func (s *Store) saveLocked() {
	s.metrics.describe(s.local)
	if s.ctx.Err() != nil {
		s.saved = false
		return
	}
	err := s.local.save(s.dir)
	if s.saved = err == nil; !s.saved {
		s.logger.Error("cannot save the cluster's voters; check the data folder's disk", "error", err)
	}
}

// adopt takes a descriptor from the bucket or from another agent, if it is news about this life.
func (s *Store) adopt(d descriptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.tag() == s.local.Cluster.tag() && d.follows(s.local.Cluster) {
		s.adoptLocked(d)
	}
}

func (s *Store) adoptLocked(d descriptor) {
	s.local.Cluster = d
	s.parked = s.parked || d.State == stateParked
	s.saveLocked()
	s.notifyLocked()
	idle.Wake(s.catchUp)
	idle.Wake(s.pollBucket)
}
