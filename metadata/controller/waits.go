package controller

import (
	"cmp"
	"fmt"
	"slices"

	"firn/metadata"
)

// WaitKind says why the cluster is waiting.
type WaitKind string

// The kinds of wait.
const (
	// WaitForReplica: a partition has no leader, and no live replica is known to hold all its committed records.
	WaitForReplica WaitKind = "replica"
	// WaitForCopies: too few of a partition's replicas are live for acks=all.
	WaitForCopies WaitKind = "copies"
	// WaitForVoters: the metadata has no quorum. No Image can show this; agents report it themselves.
	WaitForVoters WaitKind = "voters"
	// WaitForSlowVoters: the voters are up, but too slow to agree. It ends by itself, and has no command.
	WaitForSlowVoters WaitKind = "slow_voters"
)

// Wait is a place where Firn stands still rather than risk acknowledged writes.
type Wait struct {
	Kind       WaitKind `json:"kind"`
	Topic      string   `json:"topic,omitempty"`
	Partitions []int32  `json:"partitions,omitempty"`
	// Agents are those whose return would end the wait. It is empty if any new agent would.
	Agents []int32 `json:"agents,omitempty"`
	Reason string  `json:"reason"`
	// Command ends the wait by accepting the loss, or the lower number of copies.
	Command string `json:"command,omitempty"`
}

// Waits lists what the cluster waits for, by topic. It reads every partition.
func Waits(img *metadata.Image) []Wait {
	var waits []Wait
	for t := range img.Topics() {
		waits = append(waits, where([]Wait{waitForReplica(img, t), waitForCopies(img, t)}, func(w Wait) bool { return len(w.Partitions) > 0 })...)
	}
	slices.SortStableFunc(waits, func(a, b Wait) int { return cmp.Compare(a.Topic, b.Topic) })
	return waits
}

func waitForReplica(img *metadata.Image, t *metadata.Topic) Wait {
	w := Wait{Kind: WaitForReplica, Topic: t.Name}
	for index, p := range t.Partitions {
		if p.Leader != metadata.NoLeader || len(p.Replicas) == 0 {
			continue
		}
		w.Partitions = append(w.Partitions, int32(index))
		w.Agents = with(w.Agents, slices.Concat(p.ISR, p.Electable, where(p.Awaiting, func(id int32) bool { return !img.Agent(id).Live() }))...)
		for _, lost := range p.Lost {
			w.Agents = with(w.Agents, lost.Agent)
		}
	}
	if len(w.Agents) == 0 {
		// Only reports from live replicas are outstanding, and they come by themselves.
		return Wait{}
	}
	slices.Sort(w.Agents)
	w.Reason = fmt.Sprintf("%d partition(s) of %s have no leader: waiting for agent(s) %v to return with the disks they had", len(w.Partitions), t.Name, w.Agents)
	w.Command = "firn topic elect --unclean " + t.Name
	return w
}

func waitForCopies(img *metadata.Image, t *metadata.Topic) Wait {
	w := Wait{Kind: WaitForCopies, Topic: t.Name}
	live := func(id int32) bool { return img.Agent(id).Live() }
	followsDefault := t.ReplicationFactor == 0
	for index, p := range t.Partitions {
		if p.Leader != metadata.NoLeader && !img.Cluster.Parking && count(p.Replicas, live) < t.MinISROf(p) {
			w.Partitions = append(w.Partitions, int32(index))
			w.Agents = with(w.Agents, where(p.Replicas, func(id int32) bool { return !live(id) })...)
			followsDefault = followsDefault && p.Copies == 0
		}
	}
	if len(w.Partitions) == 0 {
		return Wait{}
	}
	slices.Sort(w.Agents)
	whom := "another agent to join"
	if len(w.Agents) > 0 {
		whom = fmt.Sprintf("agent(s) %v to return, or %s", w.Agents, whom)
	}
	w.Reason = fmt.Sprintf("%d partition(s) of %s have too few copies to accept acks=all: waiting for %s", len(w.Partitions), t.Name, whom)
	w.Command = lowerCopiesCommand(img, t, followsDefault)
	return w
}

// lowerCopiesCommand is the command after which the live agents are enough for a topic.
func lowerCopiesCommand(img *metadata.Image, t *metadata.Topic, followsDefault bool) string {
	agents := len(agentIDs(img, (*metadata.Agent).Live))
	if followsDefault {
		return fmt.Sprintf("firn cluster set default.replication.factor=%d", agents)
	}
	return fmt.Sprintf("firn topic alter %s --replicas %d", t.Name, agents)
}
