package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
)

func (c *call) alterPartitionReassignments(req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	refusal := refuseUnless(c.allowCluster(kmsg.ACLOperationAlter), kerr.ClusterAuthorizationFailed)
	var p proposal[controller.Reassignment]
	for _, t := range req.Topics {
		for _, partition := range t.Partitions {
			p.add(controller.Reassignment{Topic: t.Topic, Index: partition.Partition, Replicas: partition.Replicas}, refusal)
		}
	}
	p.submit(c, req.TimeoutMillis, controller.Reassign{Partitions: p.accepted, KeepReplicationFactor: !req.AllowReplicationFactorChange})

	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	if refusal == nil && len(req.Topics) > 0 {
		resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	}
	resp.ErrorCode, resp.ErrorMessage = codeAndMessage(refusal)
	errs := p.errs
	for _, t := range req.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for i, partition := range t.Partitions {
			out := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: partition.Partition}
			out.ErrorCode, out.ErrorMessage = codeAndMessage(errs[i])
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics, errs = append(resp.Topics, topic), errs[len(t.Partitions):]
	}
	return resp
}

func (c *call) listPartitionReassignments(req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	if !c.allowCluster(kmsg.ACLOperationDescribe) {
		resp.ErrorCode, resp.ErrorMessage = codeAndMessage(kerr.ClusterAuthorizationFailed)
		for _, t := range req.Topics {
			topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: index})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	}
	add := func(t *metadata.Topic, index int32) {
		p := t.Partition(index)
		if p == nil || !p.Moving() {
			return
		}
		c.list(1)
		if len(resp.Topics) == 0 || resp.Topics[len(resp.Topics)-1].Topic != t.Name {
			resp.Topics = append(resp.Topics, kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
			Partition: index, Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
		})
	}
	if req.Topics == nil {
		for t := range c.image.Topics() {
			for index := range t.Partitions {
				add(t, int32(index))
			}
		}
	}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			add(c.image.Topic(t.Topic), index)
		}
	}
	return resp
}
