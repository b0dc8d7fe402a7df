package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/coordinator"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

// The kinds of key that have a coordinator.
const (
	groupKey       = 0
	transactionKey = 1
)

// findCoordinator makes the coordinator's topic on first need, and unlike Kafka answers that same request.
func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.FindCoordinatorResponse)
	keys := req.CoordinatorKeys
	if req.Version < 4 {
		keys = []string{req.CoordinatorKey}
	}
	var creation error
	for _, key := range keys {
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		topic, err := c.coordinatorTopic(req.CoordinatorType, key)
		if err == nil && creation == nil && c.image.Topic(topic) == nil {
			creation = c.createInternalTopic(topic)
		}
		if err == nil {
			err = creation
		}
		if err == nil {
			err = c.locateCoordinator(c.image.Topic(topic), &found)
		}
		found.ErrorCode, found.ErrorMessage = kafkaerr.Code(err), kafkaerr.Message(err)
		resp.Coordinators = append(resp.Coordinators, found)
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = found.ErrorCode, found.ErrorMessage, found.NodeID, found.Host, found.Port
	}
	return resp
}

func (c *call) coordinatorTopic(kind int8, key string) (string, error) {
	switch {
	case kind == groupKey && !c.allowGroup(kmsg.ACLOperationDescribe, key):
		return "", kerr.GroupAuthorizationFailed
	case kind == groupKey:
		return metadata.OffsetsTopic, nil
	case kind == transactionKey && !c.allowTransaction(kmsg.ACLOperationDescribe, key):
		return "", kerr.TransactionalIDAuthorizationFailed
	case kind == transactionKey:
		return metadata.TransactionsTopic, nil
	}
	return "", kafkaerr.New(kerr.InvalidRequest, "only groups and transactional ids have coordinators, not keys of type %d", kind)
}

func (c *call) createInternalTopic(name string) error {
	result, err := c.submit(0, controller.EnsureInternalTopic{Name: name, ID: controller.NewTopicID()})
	if err == nil {
		err = result.FirstErr()
	}
	if c.image = c.Fleet.Image(); c.image.Topic(name) == nil {
		return kafkaerr.New(kerr.CoordinatorNotAvailable, "%s cannot be created yet: %v", name, err)
	}
	return nil
}

func (c *call) locateCoordinator(topic *metadata.Topic, found *kmsg.FindCoordinatorResponseCoordinator) error {
	index := coordinator.PartitionFor(found.Key, int32(len(topic.Partitions)))
	agent := c.image.Agent(topic.Partitions[index].Leader)
	if listener, ok := c.advertised(agent); ok {
		found.NodeID, found.Host, found.Port = agent.ID, listener.Host, listener.Port
		return nil
	}
	return kafkaerr.New(kerr.CoordinatorNotAvailable, "%s-%d has no leader on this listener just now; try again", topic.Name, index)
}
