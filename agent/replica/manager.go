package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"firn/agent/fleet"
	"firn/agent/peer"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/tier"
)

// Options are what Open needs.
type Options struct {
	Member *fleet.Member
	Peers  *peer.Node
	// Tier gets its Authority, TopicDeleted and ReplicaCopies from Open.
	Tier    tier.Options
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Manager keeps a Partition for each replica that the metadata places on this agent, and is their host.
type Manager struct {
	member  *fleet.Member
	peers   *peer.Node
	store   *tier.Store
	dir     string
	self    controller.Member
	logger  *slog.Logger
	metrics *metrics

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	current atomic.Pointer[metadata.Image]
	// applying orders the Images, and Close after them.
	applying sync.Mutex
	unopened map[[16]byte]bool // topics with a log that failed to open

	mu     sync.RWMutex
	topics map[[16]byte][]*Partition // nil for a partition that is not here

	links    links
	throttle throttle
	jobs     jobs
	requests requests
	ticker   ticker
	leases   leases
	alarms   alarms

	confirmations confirmations
}

// Open recovers the logs on disk and follows the metadata from then on.
func Open(o Options) (*Manager, error) {
	m := &Manager{
		member: o.Member, peers: o.Peers, logger: o.Logger, dir: o.Tier.Dir,
		self:   controller.Member{ID: o.Member.ID(), Epoch: o.Member.Epoch()},
		topics: map[[16]byte][]*Partition{}, unopened: map[[16]byte]bool{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.current.Store(metadata.Empty())
	m.confirmations.turn = make(chan struct{}, 1)
	o.Tier.Authority, o.Tier.TopicDeleted = authority{m}, authority{m}.topicDeleted
	o.Tier.ReplicaCopies = m.replicaCopies
	store, err := tier.Open(o.Tier)
	if err != nil {
		m.cancel()
		return nil, err
	}
	m.store = store
	m.metrics = newMetrics(o.Metrics, m)
	m.jobs.init(o.Member.Image().PartitionCount())
	m.requests.init(m)
	m.ticker.init(m)
	if err := m.recoverLogs(o.Member.Image()); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	o.Member.Watch(m.apply)
	o.Peers.Handle(replicationService, m.serveLeader)
	peer.Serve(o.Peers, hurryMethod, m.hurry)
	peer.Serve(o.Peers, copyMethod, m.serveCopy)
	peer.Serve(o.Peers, mendBucketMethod, m.serveMendBucket)
	return m, nil
}

// recoverLogs opens the logs that are still this agent's, in parallel, and removes the rest.
func (m *Manager) recoverLogs(image *metadata.Image) error {
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, id := range m.store.Local() {
		group.Go(func() error {
			topic := image.TopicByID(id.TopicID)
			if topic == nil || int(id.Index) >= len(topic.Partitions) || !m.holds(topic.Partitions[id.Index]) {
				return m.store.Remove(id)
			}
			if _, err := m.store.Log(id, tierConfig(image, topic)); err != nil {
				return fmt.Errorf("open the log of %s: %w", name(id), err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (m *Manager) holds(state *metadata.Partition) bool {
	return slices.Contains(state.Replicas, m.self.ID)
}

// Close stops leading and following, and puts every log on disk.
func (m *Manager) Close() error {
	m.stop()
	return m.store.Close()
}

func (m *Manager) stop() {
	m.applying.Lock()
	m.cancel()
	m.applying.Unlock()
	var b Burst
	for _, p := range m.partitions() {
		p.remove(&b)
	}
	b.Flush(time.Now())
	m.links.close()
	m.running.Wait()
}

// Store is the agent's logs.
func (m *Manager) Store() *tier.Store { return m.store }

// Dir is where they are.
func (m *Manager) Dir() string { return m.dir }

// Image is the newest metadata that the partitions may be acting on.
func (m *Manager) Image() *metadata.Image { return m.current.Load() }

// apply brings every partition in line with a new Image.
func (m *Manager) apply(image *metadata.Image) {
	m.applying.Lock()
	defer m.applying.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	previous := m.current.Swap(image)
	m.throttle.configure(image, m.self.ID)
	changed, deleted := image.ChangedTopics(previous)
	// Partitions rest while a follower is fenced, so news of agents concerns all of them.
	everything := previous.Cluster.Parking != image.Cluster.Parking || previous.Settings() != image.Settings() ||
		!slices.Equal(previous.Agents(), image.Agents()) || len(m.unopened) > 0
	if everything {
		changed = slices.Collect(image.Topics())
		m.links.closeStale(image)
	}
	var b Burst
	now := time.Now()
	for _, topic := range deleted {
		for _, p := range m.partitionsOf(topic.ID) {
			m.drop(&b, p)
		}
		m.mu.Lock()
		delete(m.topics, topic.ID)
		m.mu.Unlock()
	}
	clear(m.unopened)
	for _, topic := range changed {
		m.applyTopic(&b, image, topic, everything, now)
	}
	b.Flush(now)
}

func (m *Manager) applyTopic(b *Burst, image *metadata.Image, topic *metadata.Topic, everything bool, now time.Time) {
	partitions := make([]*Partition, len(topic.Partitions))
	copy(partitions, m.partitionsOf(topic.ID))
	config := tierConfig(image, topic)
	for index, state := range topic.Partitions {
		p := partitions[index]
		switch {
		case !m.holds(state):
			m.drop(b, p)
			partitions[index] = nil
			continue
		case p == nil:
			id := tier.ID{TopicID: topic.ID, Topic: topic.Name, Index: int32(index)}
			log, err := m.store.Log(id, config)
			if err != nil {
				m.logger.Error("cannot open a log", "partition", name(id), "error", err)
				m.unopened[topic.ID] = true
				continue
			}
			p = newPartition(id, m.self, m, log)
			p.tiered, partitions[index] = log, p
			log.Configure(config)
		case everything || p.topic.Settings != topic.Settings || p.topic.MinISROf(state) != topic.MinISROf(state):
			p.tiered.Configure(config)
		case p.state == state:
			continue
		}
		if p.state != nil && p.state.LeaderEpoch != state.LeaderEpoch {
			m.jobs.cancel(p)
		}
		p.update(b, topic, image.Cluster.Parking, now)
	}
	m.mu.Lock()
	m.topics[topic.ID] = partitions
	m.mu.Unlock()
}

func (m *Manager) drop(b *Burst, p *Partition) {
	if p == nil {
		return
	}
	p.remove(b)
	m.jobs.cancel(p)
	if err := m.store.Remove(p.id); err != nil {
		m.logger.Error("cannot remove a log", "partition", name(p.id), "error", err)
	}
}

func (m *Manager) partitionsOf(topicID [16]byte) []*Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.topics[topicID]
}

// Local returns this agent's replica of a partition, or nil.
func (m *Manager) Local(topicID [16]byte, index int32) *Partition {
	if partitions := m.partitionsOf(topicID); index >= 0 && int(index) < len(partitions) {
		return partitions[index]
	}
	return nil
}

func (m *Manager) partitions() []*Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var all []*Partition
	for _, partitions := range m.topics {
		for _, p := range partitions {
			if p != nil {
				all = append(all, p)
			}
		}
	}
	return all
}
