package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

// anyEpoch skips the check of a partition epoch.
const anyEpoch int32 = -1

// sender is the agent that an event came from, and the partition state that it acted on.
type sender struct {
	Member
	partitionID
	leaderEpoch, partitionEpoch int32
}

// fromReplica runs a change if the sender's view is current. A change that fails must have changed nothing.
func (d *decision) fromReplica(s sender, change func(*draft) error) (err error) {
	t := d.img.TopicByID(s.topic)
	p := d.partition(t, s.index)
	switch {
	case d.registration(s.ID, s.Epoch) == nil:
		return staleAgent(s.ID, s.Epoch)
	case p == nil:
		return kafkaerr.New(kerr.UnknownTopicID, "the partition no longer exists")
	case s.leaderEpoch != anyEpoch && (p.Leader != s.ID || p.LeaderEpoch != s.leaderEpoch):
		return kafkaerr.New(kerr.FencedLeaderEpoch, "agent %d does not lead %s-%d in epoch %d", s.ID, t.Name, s.index, s.leaderEpoch)
	case s.partitionEpoch != anyEpoch && p.PartitionEpoch != s.partitionEpoch:
		return kafkaerr.New(kerr.InvalidUpdateVersion, "%s-%d has changed since epoch %d", t.Name, s.index, s.partitionEpoch)
	}
	d.edit(t, s.index, func(p *draft) { err = change(p) })
	return err
}

func (e AlterISR) decide(d *decision) {
	for _, c := range e.Changes {
		s := sender{Member{e.Agent, e.AgentEpoch}, partitionID{c.TopicID, c.Index}, c.LeaderEpoch, c.PartitionEpoch}
		d.answer(d.fromReplica(s, func(p *draft) error { return d.alterISR(p, c) }))
	}
}

func (d *decision) alterISR(p *draft, c ISRChange) error {
	var isr []int32
	for _, member := range c.ISR {
		if d.registration(member.ID, member.Epoch) == nil || !p.inISR(member.ID) && !d.img.MayJoinISR(&p.Partition, member.ID) {
			return kafkaerr.New(kerr.IneligibleReplica, "agent %d has restarted, is absent or is leaving", member.ID)
		}
		isr = with(isr, member.ID)
	}
	if !has(isr, p.Leader) {
		return kafkaerr.New(kerr.InvalidRequest, "the ISR must hold the leader")
	}
	p.setISR(isr)
	p.SoleSynced = len(isr) == 1 && (p.SoleSynced || c.Synced)
	p.CheckBucket = false
	// Even a proposal that changes nothing voids the leader's earlier ones.
	p.PartitionEpoch++
	return nil
}

func (e HandOver) decide(d *decision) {
	for _, item := range e.Partitions {
		s := sender{Member{e.Agent, e.AgentEpoch}, partitionID{item.TopicID, item.Index}, item.LeaderEpoch, item.PartitionEpoch}
		d.answer(d.fromReplica(s, func(p *draft) error {
			if p.Successor == 0 || p.Successor != item.Successor {
				return kafkaerr.New(kerr.InvalidRequest, "agent %d is not the successor", item.Successor)
			}
			p.setLeader(p.Successor)
			return nil
		}))
	}
}

func (e ReportLog) decide(d *decision) {
	for _, log := range e.Logs {
		s := sender{Member{e.Agent, e.AgentEpoch}, partitionID{log.TopicID, log.Index}, anyEpoch, log.PartitionEpoch}
		d.answer(d.fromReplica(s, func(p *draft) error {
			if has(p.Awaiting, e.Agent) {
				p.Reports = append(slices.Clip(p.Reports), metadata.LogEnd{Agent: e.Agent, LastEpoch: log.LastEpoch, End: log.End})
			}
			return nil
		}))
	}
}

func (e Disown) decide(d *decision) {
	for _, log := range e.Logs {
		s := sender{Member{e.Agent, e.AgentEpoch}, partitionID{log.TopicID, log.Index}, anyEpoch, log.PartitionEpoch}
		d.answer(d.fromReplica(s, func(p *draft) error {
			p.setISR(without(p.ISR, e.Agent))
			if has(p.Electable, e.Agent) {
				p.forget(e.Agent)
				p.Damaged = with(p.Damaged, e.Agent)
			}
			// This voids any proposal to admit the replica.
			p.PartitionEpoch++
			return nil
		}))
	}
}

func (e Seal) decide(d *decision) {
	d.fromParkingLeader(Member{e.Agent, e.AgentEpoch}, e.Partitions, func(p *draft, _ FinalOffset) {
		p.setISR([]int32{p.Leader})
		p.SoleSynced = true
		p.forgetFormerMembers()
	})
}

func (e Uploaded) decide(d *decision) {
	d.fromParkingLeader(Member{e.Agent, e.AgentEpoch}, e.Partitions, func(p *draft, final FinalOffset) {
		if p.Parked = true; final.End > p.Floor {
			p.Floor, p.Tail = final.End, final.Tail
		}
	})
}

func (d *decision) fromParkingLeader(member Member, finals []FinalOffset, change func(*draft, FinalOffset)) {
	for _, final := range finals {
		s := sender{member, partitionID{final.TopicID, final.Index}, final.LeaderEpoch, anyEpoch}
		d.answer(d.fromReplica(s, func(p *draft) error {
			if !d.img.Cluster.Parking {
				return kafkaerr.New(kerr.InvalidRequest, "the cluster is not parking")
			}
			change(p, final)
			return nil
		}))
	}
}

func (e DeleteRecords) decide(d *decision) {
	for _, start := range e.Partitions {
		t := d.img.TopicByID(start.TopicID)
		switch p := d.partition(t, start.Index); {
		case p == nil:
			d.answer(kerr.UnknownTopicOrPartition)
		case p.LeaderEpoch != start.LeaderEpoch:
			d.answer(kerr.NotLeaderForPartition)
		default:
			d.edit(t, start.Index, func(p *draft) { p.LogStart = max(p.LogStart, start.Offset) })
			d.answer(nil)
		}
	}
}
