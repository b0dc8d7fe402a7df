package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

func (c *call) describeCluster(req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.EndpointType != brokerEndpoint {
		kind := kerr.UnsupportedEndpointType
		if req.EndpointType == controllerEndpoint {
			kind = kerr.MismatchedEndpointType
		}
		resp.ErrorCode, resp.ErrorMessage = codeAndMessage(kafkaerr.New(kind, "This is a broker endpoint: use --bootstrap-server."))
		return resp
	}
	resp.ClusterID, resp.ControllerID = c.image.Cluster.ID, c.adminTarget()
	for _, agent := range c.image.Agents() {
		for _, l := range agent.Listeners {
			if l.Name == c.listener.Name && (agent.Live() || req.IncludeFencedBrokers) {
				resp.Brokers = append(resp.Brokers,
					kmsg.DescribeClusterResponseBroker{NodeID: agent.ID, Host: l.Host, Port: l.Port, Rack: rackOf(agent), IsFenced: !agent.Live()})
			}
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.clusterOperations()
	}
	return resp
}
