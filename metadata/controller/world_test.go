package controller_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
)

const replaceAfter = 30 * time.Second

// world is a cluster as the controller sees it, with agents that do at once whatever it asks.
type world struct {
	t         require.TestingT
	img       *metadata.Image
	now       time.Time
	voters    []string
	serial    int
	devAgents int
	parked    bool
	// observe, if set, sees every decision.
	observe func(before *metadata.Image, event controller.Event)
}

func newWorld(t require.TestingT, agents int) *world {
	w := &world{t: t, img: metadata.Empty(), now: time.Unix(1_000_000, 0)}
	w.apply(metadata.Founded("test", 1))
	for range agents {
		w.join("")
	}
	return w
}

func (w *world) apply(records []metadata.Record) {
	next, err := w.img.Apply(records, w.img.Revision+1)
	require.NoError(w.t, err)
	w.img = next
}

func (w *world) decide(event controller.Event) controller.Result {
	before := w.img
	records, result := controller.Decide(w.img, event, w.now)
	if len(records) > 0 {
		w.apply(records)
	}
	if w.observe != nil {
		w.observe(before, event)
	}
	return result
}

func (w *world) must(event controller.Event) controller.Result {
	result := w.decide(event)
	require.NoError(w.t, result.FirstErr())
	return result
}

func (w *world) refusal(event controller.Event) error {
	result := w.decide(event)
	return result.FirstErr()
}

func (w *world) unique(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}

func (w *world) newAgent(rack string) controller.Register {
	return controller.Register{
		PeerAddress: w.unique("host"), Rack: rack, StoreID: w.unique("store"), DiskID: w.unique("disk"),
		BootID: "boot", Starts: 1, ProcessID: w.unique("process"), DevAgents: w.devAgents,
	}
}

func (w *world) join(rack string) int32 {
	registration := w.newAgent(rack)
	if w.voters == nil {
		w.voters = []string{registration.StoreID}
	}
	return w.must(registration).Member.ID
}

type ending int

const (
	killed ending = iota
	stoppedCleanly
	powerLost
	diskWiped
	diskRolledBack
)

func (w *world) nextStart(id int32, how ending) controller.Register {
	old := w.img.Agent(id)
	r := controller.Register{
		PeerAddress: old.PeerAddress, Rack: old.Rack, StoreID: old.StoreID, DiskID: old.DiskID,
		BootID: old.BootID, Starts: old.Starts + 1, ProcessID: w.unique("process"), DevAgents: w.devAgents,
	}
	switch how {
	case killed:
	case stoppedCleanly:
		r.BootID, r.CleanStart = w.unique("boot"), old.Starts
	case powerLost:
		r.BootID = w.unique("boot")
	case diskWiped:
		r.DiskID, r.StoreID, r.Starts = w.unique("disk"), w.unique("store"), 1
	case diskRolledBack:
		r.Starts = old.Starts
	}
	return r
}

func (w *world) restart(id int32, how ending) {
	if how == diskWiped {
		w.fence(id)
	}
	require.Equal(w.t, id, w.must(w.nextStart(id, how)).Member.ID)
}

func (w *world) members(ids ...int32) []controller.Member {
	var members []controller.Member
	for _, id := range ids {
		members = append(members, controller.Member{ID: id, Epoch: w.img.Agent(id).Epoch})
	}
	return members
}

func (w *world) fence(ids ...int32)   { w.must(controller.Liveness{Fence: w.members(ids...)}) }
func (w *world) unfence(ids ...int32) { w.must(controller.Liveness{Unfence: w.members(ids...)}) }

func (w *world) drain(id int32) {
	w.must(controller.Drain{Agent: id, AgentEpoch: w.img.Agent(id).Epoch})
}

func (w *world) newTopic(name string, partitions int32, copies int16) controller.NewTopic {
	w.serial++
	return controller.NewTopic{ID: [16]byte{1, byte(w.serial), byte(w.serial >> 8)}, Name: name, Partitions: partitions, ReplicationFactor: copies}
}

func (w *world) create(name string, partitions int32, copies int16) {
	w.must(controller.CreateTopics{Topics: []controller.NewTopic{w.newTopic(name, partitions, copies)}})
}

func setConfig(topic, key, value string) controller.AlterConfigs {
	return controller.AlterConfigs{Resources: []controller.ConfigResource{{
		Cluster: topic == "", Topic: topic,
		Changes: []controller.ConfigChange{{Key: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}},
	}}}
}

// p is the first partition of the topic "t".
func (w *world) p() *metadata.Partition { return w.img.Topic("t").Partitions[0] }

func (w *world) proposal(t *metadata.Topic, index int32, isr []int32, synced bool) controller.AlterISR {
	p := t.Partitions[index]
	return controller.AlterISR{Agent: p.Leader, AgentEpoch: w.img.Agent(p.Leader).Epoch, Changes: []controller.ISRChange{{
		TopicID: t.ID, Index: index, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: w.members(isr...), Synced: synced,
	}}}
}

func (w *world) report(t *metadata.Topic, index, id, lastEpoch int32, end int64) {
	w.must(controller.ReportLog{Agent: id, AgentEpoch: w.img.Agent(id).Epoch, Logs: []controller.LogReport{{
		TopicID: t.ID, Index: index, PartitionEpoch: t.Partitions[index].PartitionEpoch, LastEpoch: lastEpoch, End: end,
	}}})
}

func (w *world) tick() {
	result := w.must(controller.Tick{ReplaceAfter: replaceAfter, Voters: w.voters})
	w.parked = result.Park
	if result.Voters != nil {
		w.voters = nil
		for _, id := range result.Voters {
			w.voters = append(w.voters, w.img.Agent(id).StoreID)
		}
	}
}

// serve takes the next step that the replicas of a partition owe the controller.
func (w *world) serve(name string, index int32) {
	t := w.img.Topic(name)
	p := t.Partitions[index]
	if p.Leader == metadata.NoLeader {
		for _, id := range p.Awaiting {
			if w.img.Agent(id).Live() && slices.Contains(w.img.Topic(name).Partitions[index].Awaiting, id) {
				w.report(w.img.Topic(name), index, id, 0, 0)
			}
		}
		return
	}
	epoch := w.img.Agent(p.Leader).Epoch
	isr := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return !slices.Contains(p.ISR, id) && !w.img.MayJoinISR(p, id) })
	switch {
	case p.Successor != 0:
		w.must(controller.HandOver{Agent: p.Leader, AgentEpoch: epoch, Partitions: []controller.HandOverItem{{
			TopicID: t.ID, Index: index, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, Successor: p.Successor,
		}}})
	case w.img.Cluster.Parking:
		w.must(controller.Uploaded{Agent: p.Leader, AgentEpoch: epoch, Partitions: []controller.FinalOffset{{
			TopicID: t.ID, Index: index, LeaderEpoch: p.LeaderEpoch, End: 42,
		}}})
	case len(isr) > len(p.ISR) || len(isr) == 1 && !p.SoleSynced || p.CheckBucket:
		w.must(w.proposal(t, index, isr, len(isr) == 1))
	}
}

// settle lets a few seconds pass, and runs the cluster until nothing more happens.
func (w *world) settle() {
	w.now = w.now.Add(3 * time.Second)
	for range 500 {
		before, voters := w.img, w.voters
		w.tick()
		for t := range w.img.Topics() {
			for index := range int32(len(t.Partitions)) {
				w.serve(t.Name, index)
			}
		}
		if w.img == before && slices.Equal(voters, w.voters) {
			return
		}
	}
	require.Fail(w.t, "the cluster never came to rest")
}

func (w *world) resume() {
	require.True(w.t, w.parked)
	w.apply(w.img.Resumed())
	w.voters, w.parked = nil, false
}

func (w *world) spread(name string) (leaders, copies map[int32]int) {
	leaders, copies = map[int32]int{}, map[int32]int{}
	for _, p := range w.img.Topic(name).Partitions {
		leaders[p.Leader]++
		for _, id := range p.Replicas {
			copies[id]++
		}
	}
	return leaders, copies
}
