package replica

import (
	"context"
	"iter"
	"time"

	"firn/agent/peer"
	"firn/tier"
)

const (
	copyMethod       = "replica.copy"
	mendBucketMethod = "replica.mendBucket"
	copyTimeout      = 10 * time.Second
)

type copyRequest struct {
	ID     tier.ID
	Offset int64
}

// replicaCopies asks each other live replica in turn for its batches from an offset on.
func (m *Manager) replicaCopies(ctx context.Context, id tier.ID, offset int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		image := m.Image()
		state := image.TopicByID(id.TopicID).Partition(id.Index)
		if state == nil {
			return
		}
		for _, other := range state.Replicas {
			agent := image.Agent(other)
			if other == m.self.ID || !agent.Live() {
				continue
			}
			call, cancel := context.WithTimeout(ctx, copyTimeout)
			batches, err := peer.Call[copyRequest, []byte](call, m.peers, agent.PeerAddress, copyMethod, copyRequest{id, offset})
			cancel()
			if err != nil {
				m.logger.Debug("a replica has no copy to repair from", "partition", name(id), "agent", other, "error", err)
			} else if !yield(batches) {
				return
			}
		}
	}
}

func (m *Manager) serveCopy(_ context.Context, r copyRequest) ([]byte, error) {
	p := m.Local(r.ID.TopicID, r.ID.Index)
	if p == nil {
		return nil, notLeader(r.ID)
	}
	return p.tiered.Copy(r.Offset)
}

// MendBucket has a partition's leader replace what it can of the damage in the bucket, and returns how many objects that was.
func (m *Manager) MendBucket(ctx context.Context, id tier.ID) (int, error) {
	image := m.Image()
	state := image.TopicByID(id.TopicID).Partition(id.Index)
	if state == nil || !image.Agent(state.Leader).Live() {
		return 0, notLeader(id)
	}
	return peer.Call[tier.ID, int](ctx, m.peers, image.Agent(state.Leader).PeerAddress, mendBucketMethod, id)
}

func (m *Manager) serveMendBucket(ctx context.Context, id tier.ID) (int, error) {
	p := m.Local(id.TopicID, id.Index)
	if p == nil {
		return 0, notLeader(id)
	}
	return p.tiered.MendBucket(ctx)
}
