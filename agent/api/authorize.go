package api

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
)

// operationsOmitted fills an authorized-operations field that was not asked for.
const operationsOmitted = math.MinInt32

// The operations that apply to each kind of resource.
var (
	groupOperations = auth.OperationsOf(kmsg.ACLOperationRead, kmsg.ACLOperationDescribe, kmsg.ACLOperationDelete,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
	topicOperations   = groupOperations | auth.OperationsOf(kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationAlter)
	clusterOperations = auth.OperationsOf(kmsg.ACLOperationCreate, kmsg.ACLOperationClusterAction, kmsg.ACLOperationDescribeConfigs,
		kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe)
)

// may is allow without the log line, for filtering a listing and for the first of two ways to be allowed.
func (c *call) may(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return c.rules.Allowed(c.identity, kind, name).Has(op)
}

func (c *call) allow(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if c.may(op, kind, name) {
		return true
	}
	c.refusals.WithLabelValues("denied").Inc()
	c.logRefusal("denied", "api", c.req.Key.Name(), "operation", op, "type", kind, "resource", name[:min(len(name), 255)])
	return false
}

func (c *call) allowTopic(op kmsg.ACLOperation, name string) bool {
	return c.allow(op, kmsg.ACLResourceTypeTopic, name)
}

func (c *call) allowGroup(op kmsg.ACLOperation, name string) bool {
	return c.allow(op, kmsg.ACLResourceTypeGroup, name)
}

func (c *call) allowTransaction(op kmsg.ACLOperation, id string) bool {
	return c.allow(op, kmsg.ACLResourceTypeTransactionalId, id)
}

func (c *call) allowCluster(op kmsg.ACLOperation) bool {
	return c.allow(op, kmsg.ACLResourceTypeCluster, auth.ClusterName)
}

func (c *call) mayCluster(op kmsg.ACLOperation) bool {
	return c.may(op, kmsg.ACLResourceTypeCluster, auth.ClusterName)
}

func (c *call) allowAnyTopic(op kmsg.ACLOperation) bool {
	return c.rules.AllowsSome(c.identity, op, kmsg.ACLResourceTypeTopic)
}

func (c *call) groupOperations(name string) int32 {
	return int32(c.rules.Allowed(c.identity, kmsg.ACLResourceTypeGroup, name) & groupOperations)
}

func (c *call) topicOperations(name string) int32 {
	return int32(c.rules.Allowed(c.identity, kmsg.ACLResourceTypeTopic, name) & topicOperations)
}

// clusterOperations is empty for a client that may not describe the cluster.
func (c *call) clusterOperations() int32 {
	allowed := c.rules.Allowed(c.identity, kmsg.ACLResourceTypeCluster, auth.ClusterName)
	if !allowed.Has(kmsg.ACLOperationDescribe) {
		return 0
	}
	return int32(allowed & clusterOperations)
}
