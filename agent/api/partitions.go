package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/replica"
	"firn/metadata"
	"firn/wire/kafkaerr"
)

// topicRef is how a request names a topic: by id in later versions, and by name in earlier ones.
type topicRef struct {
	name string
	id   [16]byte
}

// topicFor finds a topic on which the client may do op. Rights are checked before existence, so that a name gives
// nothing away.
func (c *call) topicFor(op kmsg.ACLOperation, ref topicRef, byID bool) (*metadata.Topic, error) {
	topic := c.image.Topic(ref.name)
	if byID {
		if topic = c.image.TopicByID(ref.id); topic == nil {
			return nil, kerr.UnknownTopicID
		}
		ref.name = topic.Name
	}
	if !c.allowTopic(op, ref.name) {
		return nil, kerr.TopicAuthorizationFailed
	}
	if topic == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	return topic, nil
}

// leaderView finds a partition that this agent leads, waiting a moment for one that is being loaded.
func (c *call) leaderView(topic *metadata.Topic, index, currentLeaderEpoch int32) (*replica.Partition, replica.View, error) {
	p, err := c.Replicas.Find(topic, index)
	if err != nil {
		return nil, replica.View{}, err
	}
	view, err := p.View(currentLeaderEpoch, false)
	if err != nil && p.Unsettled() {
		c.Replicas.Settle(c.ctx, c.req.Received, p)
		view, err = p.View(currentLeaderEpoch, false)
	}
	return p, view, err
}

// confirmLeader comes before an answer that makes a client give up, or give up its position.
func (c *call) confirmLeader(topic string, index int32) error {
	return c.Replicas.ConfirmLeader(c.ctx, c.req.Received, topic, index)
}

// leaderHint is where a client should go instead (KIP-951).
type leaderHint struct {
	id, epoch int32
	listener  metadata.Listener
	rack      *string
}

// hintFor names the partition's leader if err says that the client's idea of it is stale.
func (s *session) hintFor(topicID [16]byte, index int32, err error) (leaderHint, bool) {
	if code := kafkaerr.Code(err); code != kerr.NotLeaderForPartition.Code && code != kerr.FencedLeaderEpoch.Code {
		return leaderHint{}, false
	}
	image := s.Replicas.Image()
	state := image.TopicByID(topicID).Partition(index)
	if state == nil || !image.Agent(state.Leader).Live() {
		return leaderHint{}, false
	}
	leader := image.Agent(state.Leader)
	hint := leaderHint{id: leader.ID, epoch: state.LeaderEpoch}
	if leader.Rack != "" {
		hint.rack = &leader.Rack
	}
	var ok bool
	hint.listener, ok = s.advertised(leader)
	return hint, ok
}
