package main

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/agent/agenttest"
	"firn/agent/status"
)

func TestStatusFollowsTheLossOfAnAgentAndItsCommandsEndTheWaits(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{Agents: 3})
	s := shellOn(t, f, 0)
	s.run("topic create single -p 3 -r 1")
	s.run("topic create strict -r 3 -c min.insync.replicas=3")
	s.run("cluster wait --agents 3")
	s.refuses("cluster safe-to-stop", "2 partition(s) have too few copies in sync without it")

	lost := f.Agents[2].ID()
	index := slices.IndexFunc(decode[status.Topic](s, "topic describe single").Partitions, func(p status.Partition) bool { return p.Leader == lost })
	s.pipe("flushed\n").run("produce single -p", strconv.Itoa(index))
	s.run("cluster flush")
	f.Halt(2)
	var cluster status.Cluster
	eventually(t, func() bool {
		cluster = decode[status.Cluster](s, "cluster status")
		return cluster.Offline == 1 && cluster.UnderMinISR == 1
	})
	require.Contains(t, cluster.Problems, "2 of 3 voters are serving")
	require.Contains(t, s.run("cluster status"), "firn topic elect --unclean single")
	s.refuses("cluster safe-to-stop", "the voters have no majority without it")
	s.refuses("cluster flush", "1 partition(s) have no leader")
	s.pipe("refused\n").refuses("produce strict --timeout 1s", "firn cluster status")

	require.Len(t, cluster.Waits, 2)
	for _, wait := range cluster.Waits {
		s.run(strings.TrimPrefix(wait.Command, "firn "))
	}
	s.pipe("accepted\n").run("produce strict")
	require.Equal(t, "flushed\n", s.run("consume single -n 1"))

	f.Restart(2)
	s.run("topic alter single --replicas 3")
	s.run("topic alter strict --replicas 3 --unset min.insync.replicas")
	s.run("cluster wait --agents 3")
	for _, p := range decode[status.Topic](s, "topic describe single").Partitions {
		require.Len(t, p.ISR, 3)
	}
	require.Contains(t, s.run("cluster safe-to-stop", strconv.Itoa(int(lost))), "is safe to stop")
}
