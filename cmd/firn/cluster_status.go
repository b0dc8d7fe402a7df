package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"firn/agent/status"
)

// maxShownWaits keeps the page short when every topic waits for the same agent.
const maxShownWaits = 20

func newClusterStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the agents, what is not yet in the bucket, and what is wrong", Args: cobra.NoArgs}
	return clientCommand(cmd, quick, func(c *client, _ []string) error {
		f, err := c.gatherCluster(c.ctx)
		if err != nil {
			return err
		}
		return c.show(f.Cluster, func(p *page) {
			p.row("Cluster:", f.Cluster.ID)
			p.row("Bucket:", f.Cluster.Bucket)
			p.row("Partitions:", fmt.Sprintf("%d in %d topic(s), %d moving", f.Cluster.PartitionCount, len(f.Topics), f.Cluster.Moving))
			describeSizes(p, f.Cluster.Sizes)
			p.line("")
			describeAgents(p, f.Cluster)
			p.line("")
			describeProblems(p, f.Cluster)
		})
	})
}

func describeAgents(p *page, cluster *status.Cluster) {
	p.row("AGENT", "ADDRESS", "RACK", "STATE", "ROLE", "LEADS", "REPLICAS", "DISK", "BUCKET LAG", "SAFE TO STOP")
	for _, a := range cluster.Agents {
		var role, disk, lag string
		if a.ID == cluster.Controller {
			role = "controller"
		} else if a.Voter {
			role = "voter"
		}
		if a.State == status.Serving || a.State == status.Draining {
			disk, lag = formatBytes(a.DiskBytes)+" of "+formatBytes(a.DiskLimitBytes), fmt.Sprintf("%ds", a.UnsavedAgeMs/1000)
		}
		p.row(a.ID, a.Address, a.Rack, a.State, role, a.Leaders, a.Replicas, disk, lag, yesOrNo(a.SafeToStop))
	}
}

func describeProblems(p *page, cluster *status.Cluster) {
	if len(cluster.Problems) == 0 {
		p.line("Healthy.")
	}
	for _, problem := range cluster.Problems {
		p.line("Problem: %s", problem)
	}
	for i, wait := range cluster.Waits {
		if i == maxShownWaits {
			p.line("%d more waits are listed by --json.", len(cluster.Waits)-i)
			break
		}
		p.line("Waiting: %s", wait.Reason)
		if wait.Command != "" {
			p.line("  To accept the loss or the risk instead: %s", wait.Command)
		}
	}
}
