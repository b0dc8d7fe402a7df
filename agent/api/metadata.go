package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

func (c *call) metadata(req *kmsg.MetadataRequest) kmsg.Response {
	resp := kmsg.NewPtrMetadataResponse()
	byID := func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != [16]byte{} }
	unnamed := func(t kmsg.MetadataRequestTopic) bool { return t.Topic == nil || byID(t) }
	switch {
	case req.Topics == nil || req.Version == 0 && len(req.Topics) == 0:
		resp.Topics = c.metadataOfAll()
	case req.Version >= 12 && slices.ContainsFunc(req.Topics, byID):
		resp.Topics = c.metadataByID(slices.DeleteFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return !byID(t) }))
	case slices.ContainsFunc(req.Topics, unnamed):
		for _, t := range req.Topics {
			resp.Topics = append(resp.Topics, topicFailure(new(orZero(t.Topic)), t.TopicID, kerr.InvalidRequest))
		}
		return resp
	default:
		resp.Topics = c.metadataByName(req.Topics, req.Version < 4 || req.AllowAutoTopicCreation)
	}
	if req.IncludeTopicAuthorizedOperations {
		for i, t := range resp.Topics {
			if t.Topic != nil && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
				resp.Topics[i].AuthorizedOperations = c.topicOperations(*t.Topic)
			}
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.clusterOperations()
	}
	for _, agent := range c.image.Agents() {
		if l, ok := c.advertised(agent); ok {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: agent.ID, Host: l.Host, Port: l.Port, Rack: rackOf(agent)})
		}
	}
	resp.ClusterID, resp.ControllerID = &c.image.Cluster.ID, c.adminTarget()
	return resp
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func rackOf(agent *metadata.Agent) *string {
	if agent.Rack == "" {
		return nil
	}
	return &agent.Rack
}

// adminTarget is the agent that clients are told is the controller. Any agent takes admin requests.
func (c *call) adminTarget() int32 {
	for _, id := range []int32{c.image.Cluster.Controller, c.Fleet.ID()} {
		if _, ok := c.advertised(c.image.Agent(id)); ok {
			return id
		}
	}
	return -1
}

func topicFailure(name *string, id [16]byte, err error) kmsg.MetadataResponseTopic {
	return kmsg.MetadataResponseTopic{Topic: name, TopicID: id, ErrorCode: kafkaerr.Code(err), AuthorizedOperations: operationsOmitted}
}

func (c *call) metadataOfAll() (topics []kmsg.MetadataResponseTopic) {
	unreachable := c.unreachableAgents()
	for t := range c.image.Topics() {
		if c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, t.Name) {
			topics = append(topics, c.metadataOf(t, unreachable))
		}
	}
	return topics
}

func (c *call) metadataByID(asked []kmsg.MetadataRequestTopic) (topics []kmsg.MetadataResponseTopic) {
	asked, _ = distinctBy(asked, func(t kmsg.MetadataRequestTopic) [16]byte { return t.TopicID })
	unreachable := c.unreachableAgents()
	for _, a := range asked {
		switch t := c.image.TopicByID(a.TopicID); {
		case t == nil:
			topics = append(topics, topicFailure(nil, a.TopicID, kerr.UnknownTopicID))
		case !c.allowTopic(kmsg.ACLOperationDescribe, t.Name):
			topics = append(topics, topicFailure(nil, a.TopicID, kerr.TopicAuthorizationFailed))
		default:
			topics = append(topics, c.metadataOf(t, unreachable))
		}
	}
	return topics
}

func (c *call) metadataByName(asked []kmsg.MetadataRequestTopic, create bool) (topics []kmsg.MetadataResponseTopic) {
	asked, _ = distinctBy(asked, func(t kmsg.MetadataRequestTopic) string { return *t.Topic })
	create = create && c.image.Settings().AutoCreateTopicsEnable
	errs := make([]error, len(asked))
	var missing []int
	for i, a := range asked {
		switch name := *a.Topic; {
		case !c.allowTopic(kmsg.ACLOperationDescribe, name):
			errs[i] = kerr.TopicAuthorizationFailed
		case c.image.Topic(name) != nil:
		case create && !c.allowCreation(name):
			errs[i] = kerr.TopicAuthorizationFailed
		case controller.CheckTopicName(name) != nil:
			errs[i] = kerr.InvalidTopicException
		case create:
			missing = append(missing, i)
		}
	}
	if len(missing) > 0 {
		c.autoCreate(asked, missing, errs)
	}
	unreachable := c.unreachableAgents()
	for i, a := range asked {
		switch t := c.image.Topic(*a.Topic); {
		case errs[i] != nil:
			topics = append(topics, topicFailure(a.Topic, [16]byte{}, errs[i]))
		case t == nil:
			topics = append(topics, topicFailure(a.Topic, [16]byte{}, kerr.UnknownTopicOrPartition))
			topics[i].IsInternal = metadata.IsInternal(*a.Topic)
		default:
			topics = append(topics, c.metadataOf(t, unreachable))
		}
	}
	return topics
}

// autoCreate waits for the topics, unlike Kafka, which spares the client a retry. It moves the call to a newer Image.
func (c *call) autoCreate(asked []kmsg.MetadataRequestTopic, missing []int, errs []error) {
	var p proposal[controller.NewTopic]
	for _, i := range missing {
		p.add(controller.NewTopic{ID: controller.NewTopicID(), Name: *asked[i].Topic, Partitions: -1, ReplicationFactor: -1}, nil)
	}
	p.submit(c, 0, controller.CreateTopics{Topics: p.accepted})
	for n, i := range missing {
		// With the default factor, INVALID_REPLICATION_FACTOR means that every agent is stopping. franz-go would not retry it.
		if err := p.errs[n]; errors.Is(err, kerr.RequestTimedOut) || errors.Is(err, kerr.InvalidReplicationFactor) {
			errs[i] = kerr.LeaderNotAvailable
		} else if !errors.Is(err, kerr.TopicAlreadyExists) {
			errs[i] = err
		}
	}
	c.image = c.Fleet.Image()
}

// unreachableAgents lists the agents that this call's client cannot connect to. It is nearly always empty.
func (c *call) unreachableAgents() (ids []int32) {
	for _, agent := range c.image.Agents() {
		if _, ok := c.advertised(agent); !ok {
			ids = append(ids, agent.ID)
		}
	}
	return ids
}

// offlineReplicas allocates nothing while every replica is reachable.
func (c *call) offlineReplicas(p *metadata.Partition, unreachable []int32) (offline []int32) {
	for _, id := range p.Replicas {
		if slices.Contains(unreachable, id) || c.image.Agent(id) == nil {
			offline = append(offline, id)
		}
	}
	return offline
}

// metadataOf shares its replica lists with the Image.
func (c *call) metadataOf(t *metadata.Topic, unreachable []int32) kmsg.MetadataResponseTopic {
	c.list(len(t.Partitions))
	partitions := make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, p := range t.Partitions {
		out := &partitions[i]
		out.Partition, out.Leader, out.LeaderEpoch = int32(i), p.Leader, p.LeaderEpoch
		out.Replicas, out.ISR, out.OfflineReplicas = p.Replicas, p.ISR, c.offlineReplicas(p, unreachable)
		if c.req.Version == 0 && len(out.OfflineReplicas) > 0 {
			offline := func(id int32) bool { return slices.Contains(out.OfflineReplicas, id) }
			out.Replicas, out.ISR = slices.DeleteFunc(slices.Clone(p.Replicas), offline), slices.DeleteFunc(slices.Clone(p.ISR), offline)
			out.ErrorCode = kerr.ReplicaNotAvailable.Code
		}
		if p.Leader == metadata.NoLeader || slices.Contains(out.OfflineReplicas, p.Leader) {
			out.Leader, out.ErrorCode = metadata.NoLeader, kerr.LeaderNotAvailable.Code
			if c.req.Version >= 6 && c.image.Agent(p.Leader).Live() {
				out.ErrorCode = kerr.ListenerNotFound.Code
			}
		}
	}
	return kmsg.MetadataResponseTopic{
		Topic: &t.Name, TopicID: t.ID, IsInternal: t.Internal, Partitions: partitions, AuthorizedOperations: operationsOmitted,
	}
}
