package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"firn/agent/status"
)

func newClusterSafeToStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "safe-to-stop [AGENT]", Short: "Exit 0 only if the cluster can do without an agent now",
		Long: `Exit 0 only if losing an agent now, even without a drain, leaves every partition writable and the
voters a majority. AGENT is an id; without it, the agent at --bootstrap is meant.

SIGTERM loses nothing either way, but where the answer is no, the drain has to move copies first.`,
		Args: cobra.MaximumNArgs(1),
	}
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		if len(args) == 0 && len(c.seeds()) > 1 {
			return errors.New("--bootstrap names several agents: say which one by its id, which `firn cluster status` shows")
		}
		f, err := c.gatherCluster(c.ctx)
		if err != nil {
			return err
		}
		id := append(args, strconv.Itoa(int(f.AnsweredBy)))[0]
		at := slices.IndexFunc(f.Cluster.Agents, func(a status.Agent) bool { return strconv.Itoa(int(a.ID)) == id })
		if at < 0 {
			return fmt.Errorf("there is no agent with the id %q; `firn cluster status` lists them", id)
		}
		agent := f.Cluster.Agents[at]
		if agent.SafeToStop {
			return c.say(agent, "Agent %d is safe to stop.", agent.ID)
		}
		return errors.Join(c.show(agent, func(*page) {}), fmt.Errorf(
			"agent %d is not safe to stop: %s\n`firn cluster wait` returns once all replicas are in sync", agent.ID, strings.Join(agent.StopRisks, "; ")))
	})
}
