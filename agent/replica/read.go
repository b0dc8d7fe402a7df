package replica

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/internal/idle"
	"firn/metadata"
	"firn/tier"
	"firn/tier/producer"
	"firn/wire/kafkaerr"
)

// officeTimeout is how long a request waits for a leader that is loading from the bucket or handing over.
const officeTimeout = time.Second

// Find returns this agent's replica of a partition, or the error that sends a client elsewhere.
func (m *Manager) Find(topic *metadata.Topic, index int32) (*Partition, error) {
	if p := m.Local(topic.ID, index); p != nil {
		return p, nil
	}
	id := tier.ID{TopicID: topic.ID, Topic: topic.Name, Index: index}
	if index < 0 || int(index) >= len(topic.Partitions) {
		return nil, kafkaerr.New(kerr.UnknownTopicOrPartition, "there is no partition %s", name(id))
	}
	return nil, notLeader(id)
}

// Leader returns a partition that this agent leads.
func (m *Manager) Leader(topic string, index int32) (*Partition, error) {
	t := m.Image().Topic(topic)
	if t == nil {
		return nil, kafkaerr.New(kerr.UnknownTopicOrPartition, "there is no topic %q", topic)
	}
	p, err := m.Find(t, index)
	if err != nil {
		return nil, err
	}
	if _, err := p.View(-1, false); err != nil {
		m.Hasten(p)
		return nil, err
	}
	return p, nil
}

// Settle waits, until a moment after a request arrived, for a partition whose leader is this agent but takes no
// requests: it is loading from the bucket, or about to name a successor. The client then gets its answer, or the new
// leader, without backing off.
func (m *Manager) Settle(ctx context.Context, arrived time.Time, p *Partition) {
	m.Hasten(p)
	ctx, cancel := context.WithDeadline(ctx, arrived.Add(officeTimeout))
	defer cancel()
	_ = p.await(ctx, func() (bool, error) { return !p.unsettled(), nil })
}

// Unsettled reports whether Settle would wait.
func (p *Partition) Unsettled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unsettled()
}

func (p *Partition) unsettled() bool {
	return !p.removed && !p.parking && p.state.Leader == p.self.ID && (p.lead == nil || p.state.Successor != 0)
}

type wakeup chan struct{}

func (w wakeup) Changed() { idle.Wake(w) }

// await returns once done, which runs under the partition's lock, is true or fails.
func (p *Partition) await(ctx context.Context, done func() (bool, error)) error {
	wake := make(wakeup, 1)
	p.Watch(wake)
	defer p.Unwatch(wake)
	for {
		p.mu.Lock()
		ok, err := done()
		p.mu.Unlock()
		if ok || err != nil {
			return err
		}
		select {
		case <-wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// View is a partition as a reader may see it.
type View struct {
	tier.Offsets
	LeaderEpoch int32
	Leader      bool
	// Behind is set until a new leader's high watermark covers all that it inherited. Till then it may be lower
	// than one that a client has seen.
	Behind bool
}

// Limit is the offset up to which a consumer may read.
func (v View) Limit(readCommitted bool) int64 {
	if readCommitted {
		return v.Stable
	}
	return v.Committed
}

// View checks a client's idea of the leader epoch, unless that is -1, and returns the offsets.
func (p *Partition) View(currentLeaderEpoch int32, followerWillDo bool) (View, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := View{LeaderEpoch: p.state.LeaderEpoch, Leader: p.lead != nil}
	switch {
	case p.removed:
		return v, notLeader(p.id)
	case currentLeaderEpoch != -1 && currentLeaderEpoch < v.LeaderEpoch:
		return v, kafkaerr.New(kerr.FencedLeaderEpoch, "%s is in leader epoch %d", name(p.id), v.LeaderEpoch)
	case currentLeaderEpoch > v.LeaderEpoch:
		return v, kafkaerr.New(kerr.UnknownLeaderEpoch, "this agent knows %s in leader epoch %d", name(p.id), v.LeaderEpoch)
	case !v.Leader && (!followerWillDo || !p.follow.learned):
		return v, notLeader(p.id)
	}
	v.Offsets = p.log.Offsets()
	v.Behind = v.Leader && v.Committed < p.lead.epochStart
	return v, nil
}

// Read returns committed records. A follower serves only what is on its disk, and leaves the rest to the leader.
func (p *Partition) Read(v View, r tier.ReadRequest) (tier.Records, error) {
	if !v.Leader && r.Offset < max(v.LocalStart, v.Start, v.CompactedEnd) {
		return tier.Records{}, notLeader(p.id)
	}
	if !v.Leader && r.Offset > v.Committed {
		return tier.Records{}, kafkaerr.New(kerr.OffsetNotAvailable, "this follower has %s up to %d", name(p.id), v.Committed)
	}
	r.LocalOnly = !v.Leader
	records, err := p.log.Read(r)
	if errors.Is(err, tier.ErrNotLocal) {
		return records, notLeader(p.id)
	}
	return records, err
}

// NearestReplica names a follower in the client's rack that can serve offset from its disk, or returns -1.
func (p *Partition) NearestReplica(rack string, offset int64) int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	image := p.host.Image()
	inRack := func(id int32) bool {
		agent := image.Agent(id)
		return agent.Staying() && agent.Rack == rack
	}
	if o := p.log.Offsets(); p.lead == nil || inRack(p.self.ID) || offset < max(o.ManifestEnd, o.Start) {
		return -1
	}
	for _, f := range p.lead.followers {
		if f.inISR && f.phase == streaming && f.matched >= offset && inRack(f.id) {
			return f.id
		}
	}
	return -1
}

// Topic names the partition's topic.
func (p *Partition) Topic() string { return p.id.Topic }

// Log is the partition's records, for lookups that the caller bounds by a View.
func (p *Partition) Log() *tier.Log { return p.tiered }

// Offsets are the log's.
func (p *Partition) Offsets() tier.Offsets { return p.log.Offsets() }

// Producers describes the idempotent and transactional producers that the log remembers.
func (p *Partition) Producers() []producer.Description { return p.tiered.Producers() }
