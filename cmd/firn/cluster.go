package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/status"
)

func newClusterCommand() *cobra.Command {
	return parentCommand("cluster", "Work on a cluster as a whole",
		newClusterStatusCommand(), newClusterWaitCommand(), newClusterSafeToStopCommand(), newClusterSetCommand(),
		newClusterFlushCommand(), newClusterVerifyCommand(), newClusterCACommand(), newClusterRecoverCommand())
}

// gatherCluster asks for a view that the controller has confirmed.
func (c *client) gatherCluster(ctx context.Context) (*status.Fleet, error) {
	response, err := ask(ctx, c.kafka.SeedBrokers(), status.Request{Gather: &status.Query{Confirm: true}})
	if err != nil {
		return nil, err
	}
	if response.Fleet.Cluster == nil {
		return nil, refusal(kerr.ClusterAuthorizationFailed, "this takes the operation describe on the cluster")
	}
	return response.Fleet, nil
}
