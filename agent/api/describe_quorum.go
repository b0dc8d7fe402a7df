package api

import (
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata/store"
)

// quorumTopic is the name under which Kafka's tools ask about the metadata log.
const quorumTopic = "__cluster_metadata"

// describeQuorum shows the controller as the leader, and metadata revisions as offsets.
// An agent knows only its own revision and a lower bound of the controller's; the others are -1.
func (c *call) describeQuorum(req *kmsg.DescribeQuorumRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	switch {
	case !c.allowCluster(kmsg.ACLOperationDescribe):
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return resp
	case len(req.Topics) != 1 || req.Topics[0].Topic != quorumTopic || len(req.Topics[0].Partitions) != 1 || req.Topics[0].Partitions[0].Partition != 0:
		for _, t := range req.Topics {
			topic := kmsg.DescribeQuorumResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.DescribeQuorumResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	}
	leader, revision, voters := c.image.Cluster.Controller, int64(c.image.Revision), c.Fleet.Voters()
	quorum := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: leader, LeaderEpoch: int32(c.image.Cluster.Life), HighWatermark: revision}
	for _, agent := range c.image.Agents() {
		state := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
		state.ReplicaID, state.LogEndOffset = agent.ID, -1
		if agent.ID == leader || agent.ID == c.Fleet.ID() {
			state.LogEndOffset = revision
		}
		if slices.ContainsFunc(voters, func(v store.Voter) bool { return v.StoreID == agent.StoreID }) {
			quorum.CurrentVoters = append(quorum.CurrentVoters, state)
			host, port, _ := net.SplitHostPort(agent.PeerAddress)
			number, _ := strconv.ParseUint(port, 10, 16)
			resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{
				NodeID: agent.ID, Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "PEER", Host: host, Port: uint16(number)}},
			})
		} else if agent.Live() {
			quorum.Observers = append(quorum.Observers, state)
		}
	}
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: quorumTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{quorum}}}
	return resp
}
