package controller_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"firn/metadata"
	"firn/metadata/controller"
)

type partitionName struct {
	topic string
	index int
}

// ledger tracks, apart from the controller, which agents hold every committed record of each partition.
// It assumes the worst: a write is committed whenever the leader may, and a power loss drops all that was not fsynced.
type ledger struct {
	*world
	holders map[partitionName]map[int32]bool
	// fsynced is the holder, if any, that keeps its records through a power loss.
	fsynced map[partitionName]int32
}

func (l *ledger) each(img *metadata.Image, visit func(partitionName, *metadata.Topic, *metadata.Partition)) {
	for t := range img.Topics() {
		for index, p := range t.Partitions {
			visit(partitionName{t.Name, index}, t, p)
		}
	}
}

func (l *ledger) restart(id int32, how ending) {
	if how == diskWiped {
		l.fence(id)
	}
	for name, holders := range l.holders {
		if how == diskWiped || how == diskRolledBack || how == powerLost && l.fsynced[name] != id {
			delete(holders, id)
		}
	}
	l.must(l.nextStart(id, how))
}

func (l *ledger) check(before *metadata.Image, event controller.Event) {
	l.each(l.img, func(name partitionName, t *metadata.Topic, p *metadata.Partition) {
		old := before.Topic(name.topic).Partition(int32(name.index))
		checkShape(l.t, l.img, old, p)
		proposal, proposed := event.(controller.AlterISR)
		switch {
		case old == nil || p.CheckBucket && old.Leader == metadata.NoLeader && p.Leader != metadata.NoLeader && !l.holders[name][p.Leader]:
			require.True(l.t, old == nil || p.LossEpoch > old.LossEpoch || len(old.Lost) == 0 && len(old.ISR)+len(old.Electable) <= 1 || old.CheckBucket,
				"%v: gave up on a whole replica without the operator: %+v", name, old)
			l.holders[name] = setOf(p.ISR)
		case proposed && proposal.Changes[0].TopicID == t.ID && int(proposal.Changes[0].Index) == name.index:
			// The leader vouches that every member that it proposes has caught up.
			for _, member := range proposal.Changes[0].ISR {
				l.holders[name][member.ID] = true
			}
		}
		for _, id := range slices.Concat(p.ISR, p.Electable) {
			require.True(l.t, l.holders[name][id], "%v: agent %d is trusted but lacks committed records: %+v", name, id, p)
		}
		if p.Leader != metadata.NoLeader && t.MayCommit(p) {
			l.holders[name] = setOf(p.ISR)
		}
		maps.DeleteFunc(l.holders[name], func(id int32, _ bool) bool { return !slices.Contains(p.Replicas, id) })
		if l.fsynced[name] = 0; p.SoleSynced {
			l.fsynced[name] = p.ISR[0]
		}
	})
}

func setOf(ids []int32) map[int32]bool {
	set := map[int32]bool{}
	for _, id := range ids {
		set[id] = true
	}
	return set
}

func checkShape(t require.TestingT, img *metadata.Image, old, p *metadata.Partition) {
	if old == p {
		return
	}
	require.Len(t, setOf(p.Replicas), len(p.Replicas))
	require.Subset(t, p.Replicas, slices.Concat(p.ISR, p.Electable, p.Damaged, p.Adding, p.Removing, p.Awaiting))
	require.NotZero(t, len(p.ISR)+len(p.Electable)+len(p.Damaged)+len(p.Lost), "nobody is accountable for the records")
	require.True(t, !p.SoleSynced || len(p.ISR) == 1)
	if p.Leader != metadata.NoLeader {
		require.Contains(t, p.ISR, p.Leader)
		require.True(t, img.Agent(p.Leader).Live())
	}
	if p.Successor != 0 {
		require.Contains(t, p.ISR, p.Successor)
	}
	for _, id := range p.Replicas {
		require.False(t, img.Agent(id).Released && controller.DependsOn(p, id))
	}
	if old != nil {
		require.True(t, p.LeaderEpoch > old.LeaderEpoch || p.LeaderEpoch == old.LeaderEpoch && p.Leader == old.Leader)
		require.True(t, p.PartitionEpoch > old.PartitionEpoch || len(p.Reports) > len(old.Reports))
	}
}

func (l *ledger) actions(topics []string) map[string]func(*rapid.T) {
	agent := func(t *rapid.T) int32 {
		return l.img.Agents()[rapid.IntRange(0, len(l.img.Agents())-1).Draw(t, "agent")].ID
	}
	partition := func(t *rapid.T) (string, int32) {
		return rapid.SampledFrom(topics).Draw(t, "topic"), rapid.Int32Range(0, 1).Draw(t, "index")
	}
	return map[string]func(*rapid.T){
		"fence":   func(t *rapid.T) { l.fence(agent(t)) },
		"unfence": func(t *rapid.T) { l.unfence(agent(t)) },
		"drain":   func(t *rapid.T) { l.drain(agent(t)) },
		"restart": func(t *rapid.T) { l.restart(agent(t), ending(rapid.IntRange(0, int(diskRolledBack)).Draw(t, "how"))) },
		"join": func(t *rapid.T) {
			if len(l.img.Agents()) < 6 {
				l.join(rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "rack"))
			}
		},
		"tick": func(t *rapid.T) {
			l.now = l.now.Add(rapid.SampledFrom([]time.Duration{0, time.Second, replaceAfter}).Draw(t, "pause"))
			l.tick()
		},
		"serve":  func(t *rapid.T) { l.serve(partition(t)) },
		"settle": func(*rapid.T) { l.settle() },
		"shrink": func(t *rapid.T) {
			name, index := partition(t)
			if p := l.img.Topic(name).Partitions[index]; p.Leader != metadata.NoLeader {
				slow := agent(t)
				isr := slices.DeleteFunc(slices.Clone(p.ISR), func(id int32) bool { return id == slow && id != p.Leader })
				l.must(l.proposal(l.img.Topic(name), index, isr, false))
			}
		},
		"reassign": func(t *rapid.T) {
			name, index := partition(t)
			r := controller.Reassignment{Topic: name, Index: index}
			for range rapid.IntRange(0, 3).Draw(t, "copies") {
				r.Replicas = append(r.Replicas, agent(t))
			}
			l.decide(controller.Reassign{Partitions: []controller.Reassignment{r}})
		},
		"configure": func(t *rapid.T) {
			key := rapid.SampledFrom([]string{"min.insync.replicas", "default.replication.factor"}).Draw(t, "key")
			l.must(setConfig("", key, rapid.SampledFrom([]string{"1", "2", "3"}).Draw(t, "value")))
		},
	}
}

func TestNoHistoryTrustsAnIncompleteReplicaAndEveryOneHeals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := &ledger{world: newWorld(t, 3), holders: map[partitionName]map[int32]bool{}, fsynced: map[partitionName]int32{}}
		l.observe = l.check
		l.create("default", 2, -1)
		l.create("single", 2, 1)
		t.Repeat(l.actions([]string{"default", "single"}))

		for range 3 {
			l.join("")
		}
		for range 2 {
			l.settle()
			l.decide(controller.ElectLeaders{Unclean: true, All: true})
			l.now = l.now.Add(replaceAfter)
		}
		l.settle()
		l.each(l.img, func(name partitionName, topic *metadata.Topic, p *metadata.Partition) {
			require.Len(t, p.Replicas, topic.CopiesOf(p), "%v: %+v", name, p)
			require.ElementsMatch(t, p.Replicas, p.ISR, "%v: %+v", name, p)
			require.Equal(t, p.Replicas[0], p.Leader, "%v: %+v", name, p)
		})
		require.Empty(t, controller.Waits(l.img))
		require.Len(t, l.voters, 3)
		require.False(t, slices.ContainsFunc(l.img.Agents(), func(a *metadata.Agent) bool { return a.Live() && a.Draining }))
	})
}
