package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/status"
	"firn/internal/idle"
)

const (
	waitInterval = 500 * time.Millisecond
	// lookTime outlasts an agent's own patience with the controller and with a silent peer.
	lookTime = 20 * time.Second
)

func newClusterWaitCommand() *cobra.Command {
	var agents int
	cmd := &cobra.Command{
		Use: "wait [--agents N]", Short: "Wait until the cluster is healthy, with every replica in sync",
		Long: `Wait until "firn cluster status" finds no problem: every replica is in sync, every voter serves, and the
bucket keeps up. It also waits for an agent that is not listening yet. Run it between the steps of a rolling restart.`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().IntVar(&agents, "agents", 1, "also wait until `N` agents serve")
	return clientCommand(cmd, pace{timeout: 10 * time.Minute, patient: true}, func(c *client, _ []string) error {
		cluster, err := c.awaitHealth(agents)
		if err != nil {
			return err
		}
		return c.say(cluster, "Healthy: %d agent(s) serve, and all replicas of %d partition(s) are in sync.", servingAgents(cluster), cluster.PartitionCount)
	})
}

func (c *client) awaitHealth(agents int) (*status.Cluster, error) {
	var obstacle atomic.Value
	obstacle.Store("no answer from " + clean(c.bootstrap))
	defer c.progress(func() string { return fmt.Sprint("waiting: ", obstacle.Load()) })()
	for {
		ctx, cancel := context.WithTimeout(c.ctx, lookTime)
		f, err := c.gatherCluster(ctx)
		cancel()
		switch {
		case errors.Is(err, kerr.ClusterAuthorizationFailed):
			return nil, err
		case errors.Is(err, kerr.SaslAuthenticationFailed):
			return nil, c.explainUnreachable(err)
		case errors.Is(err, kerr.RequestTimedOut), c.ctx.Err() != nil:
		case err != nil:
			obstacle.Store(strings.ReplaceAll(c.explainUnreachable(err).Error(), "\n", "; "))
		case len(f.Cluster.Problems) > 0:
			obstacle.Store(strings.Join(f.Cluster.Problems, "; "))
		case servingAgents(f.Cluster) < agents:
			obstacle.Store(fmt.Sprintf("%d of %d agents serve", servingAgents(f.Cluster), agents))
		default:
			return f.Cluster, nil
		}
		if !idle.Sleep(c.ctx, waitInterval) {
			return nil, fmt.Errorf("the cluster is not healthy yet: %s\nsee `firn cluster status`, or raise --timeout", obstacle.Load())
		}
	}
}

func servingAgents(cluster *status.Cluster) (count int) {
	for _, a := range cluster.Agents {
		if a.State == status.Serving {
			count++
		}
	}
	return count
}
