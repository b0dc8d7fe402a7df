package replica

import (
	"context"
	"time"

	"firn/agent/peer"
	"firn/metadata"
	"firn/tier"
)

const (
	hurryMethod  = "replica.hurry"
	hurryTimeout = 2 * time.Second
)

// authority answers the questions of the tier's background work.
type authority struct{ m *Manager }

// Confirm proves that this agent still leads, before something is deleted for good.
func (a authority) Confirm(ctx context.Context, id tier.ID, leaderEpoch int32) (tier.Config, error) {
	image, err := a.m.member.Confirm(ctx)
	if err != nil {
		return tier.Config{}, err
	}
	topic := image.TopicByID(id.TopicID)
	if topic == nil {
		return tier.Config{}, notLeader(id)
	}
	if state := topic.Partitions[id.Index]; state.Leader != a.m.self.ID || state.LeaderEpoch != leaderEpoch {
		return tier.Config{}, notLeader(id)
	}
	return tierConfig(image, topic), nil
}

// TiersChanged lets followers and waiting readers know.
func (a authority) TiersChanged(id tier.ID) {
	if p := a.m.Local(id.TopicID, id.Index); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.keepTicking()
		p.notify()
	}
}

// NeedRoom asks the leader to upload, since a follower may evict only what is in the bucket.
func (a authority) NeedRoom(id tier.ID) {
	image := a.m.Image()
	topic := image.TopicByID(id.TopicID)
	if topic == nil {
		return
	}
	leader := image.Agent(topic.Partitions[id.Index].Leader)
	if leader == nil {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(a.m.ctx, hurryTimeout)
		defer cancel()
		if _, err := peer.Call[tier.ID, bool](ctx, a.m.peers, leader.PeerAddress, hurryMethod, id); err != nil {
			a.m.logger.Debug("cannot ask a leader to upload", "partition", name(id), "error", err)
		}
	}()
}

func (a authority) topicDeleted(id [16]byte) bool { return a.m.member.Image().TopicByID(id) == nil }

func (m *Manager) hurry(_ context.Context, id tier.ID) (bool, error) {
	p := m.Local(id.TopicID, id.Index)
	if p != nil {
		p.tiered.Hurry()
	}
	return p != nil, nil
}

func tierConfig(image *metadata.Image, topic *metadata.Topic) tier.Config {
	s := topic.Settings
	return tier.Config{
		SegmentBytes: s.SegmentBytes, SegmentMs: s.SegmentMs, SegmentJitterMs: s.SegmentJitterMs,
		IndexIntervalBytes: s.IndexIntervalBytes, FlushMessages: s.FlushMessages, FlushMs: max(1, s.FlushMs),
		Delete: s.Delete, RetentionMs: s.RetentionMs, RetentionBytes: s.RetentionBytes,
		LocalRetentionMs: s.LocalRetentionMs, LocalRetentionBytes: s.LocalRetentionBytes,
		Compact: s.Compact, MinCleanableRatio: s.MinCleanableDirtyRatio, DeleteRetentionMs: s.DeleteRetentionMs,
		MinCompactionLagMs: s.MinCompactionLagMs, MaxCompactionLagMs: s.MaxCompactionLagMs,
		CompressInBucket: s.CompressInBucket,
		ProducerExpiryMs: image.Settings().ProducerIDExpirationMs,
		Pinned:           topic.Internal,
	}
}
