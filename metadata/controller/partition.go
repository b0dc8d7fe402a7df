package controller

import (
	"cmp"
	"slices"

	"firn/metadata"
)

// draft is a partition being changed. Its slices are shared with an Image: replace them, never write to them.
type draft struct {
	metadata.Partition
	topic *metadata.Topic
	img   *metadata.Image
}

func (p *draft) live(id int32) bool    { return p.img.Agent(id).Live() }
func (p *draft) staying(id int32) bool { return p.img.Agent(id).Staying() }
func (p *draft) inISR(id int32) bool   { return has(p.ISR, id) }

// settle restores the invariants after any change to the partition, its agents or its settings.
func (p *draft) settle() {
	p.dropAbsent()
	if !p.live(p.Leader) || !p.inISR(p.Leader) {
		p.elect()
	}
	if p.Leader == metadata.NoLeader {
		return
	}
	if !p.img.Cluster.Parking {
		p.advanceMove()
	}
	p.chooseSuccessor()
	if p.topic.MayCommit(&p.Partition) {
		p.forgetFormerMembers()
	}
}

func (p *draft) forgetFormerMembers() { p.Electable, p.Damaged, p.Lost = nil, nil, nil }

// setISR makes the leavers electable. If the high watermark can move without them, settle takes that back.
func (p *draft) setISR(isr []int32) {
	if slices.Equal(isr, p.ISR) {
		return
	}
	p.Electable = with(p.Electable, p.ISR...)
	p.ISR, p.SoleSynced = isr, false
	p.forget(isr...)
}

// forget strikes replicas from the lists of former ISR members.
func (p *draft) forget(ids ...int32) {
	p.Electable, p.Damaged = without(p.Electable, ids...), without(p.Damaged, ids...)
	p.Lost = where(p.Lost, func(lost metadata.LostCopy) bool { return !has(ids, lost.Agent) })
}

func (p *draft) setLeader(id int32) {
	p.Leader = id
	p.LeaderEpoch++
	p.Successor, p.Awaiting, p.Reports = 0, nil, nil
	// A new leader may hold records past the end that was uploaded, and go on to commit them.
	p.Parked = p.Parked && id == metadata.NoLeader
}

// dropAbsent takes fenced agents out of the ISR, all but the last member.
func (p *draft) dropAbsent() {
	switch live := count(p.ISR, p.live); {
	case live == len(p.ISR):
	case live > 0:
		p.setISR(where(p.ISR, p.live))
	case p.inISR(p.Leader):
		p.setISR([]int32{p.Leader})
	default:
		p.setISR(p.ISR[:1])
	}
}

// bestOf picks a leader among candidates: in the order of Replicas, and one that is leaving only if there is no other.
func (p *draft) bestOf(candidates []int32) int32 {
	return cmp.Or(
		first(p.Replicas, func(id int32) bool { return has(candidates, id) && p.staying(id) }),
		first(p.Replicas, func(id int32) bool { return has(candidates, id) && p.live(id) }),
	)
}

func (p *draft) elect() {
	if id := p.bestOf(p.ISR); id != 0 {
		p.setLeader(id)
		return
	}
	if id := p.bestOf(p.Electable); id != 0 {
		p.setISR([]int32{id})
		p.setLeader(id)
		return
	}
	if p.Leader != metadata.NoLeader {
		p.setLeader(metadata.NoLeader)
	}
	p.electByReports()
}

// electByReports runs when no whole replica is live. Every live replica is asked how far its log reaches.
func (p *draft) electByReports() {
	p.Reports = where(p.Reports, func(report metadata.LogEnd) bool { return p.live(report.Agent) && has(p.Replicas, report.Agent) })
	p.Awaiting = where(p.Replicas, func(id int32) bool {
		reported := slices.ContainsFunc(p.Reports, func(report metadata.LogEnd) bool { return report.Agent == id })
		return !reported && (p.live(id) || has(p.Damaged, id))
	})
	if len(p.Reports) == 0 || slices.ContainsFunc(p.Awaiting, p.live) {
		return
	}
	if len(p.ISR)+len(p.Electable)+len(p.Lost)+len(p.Awaiting) == 0 {
		p.electIncomplete(p.longestLog())
	} else if p.topic.Settings.UncleanLeaderElectionEnable {
		p.electUnclean(p.longestLog())
	}
}

// longestLog is the agent with the best report, or 0 without reports.
func (p *draft) longestLog() int32 {
	if len(p.Reports) == 0 {
		return 0
	}
	return slices.MaxFunc(p.Reports, func(a, b metadata.LogEnd) int {
		return cmp.Or(cmp.Compare(a.LastEpoch, b.LastEpoch), cmp.Compare(a.End, b.End))
	}).Agent
}

// electIncomplete elects a replica that may lack records which the bucket has.
func (p *draft) electIncomplete(id int32) {
	end := p.Floor
	for _, report := range p.Reports {
		if report.Agent == id {
			end = max(end, report.End)
		}
	}
	// Offsets past the new leader's end will be given out again, and an old DeleteRecords must not cover them.
	p.LogStart = min(p.LogStart, end)
	p.setISR([]int32{id})
	p.setLeader(id)
	p.CheckBucket = true
}

func (p *draft) electUnclean(id int32) {
	p.electIncomplete(id)
	p.forgetFormerMembers()
	p.LossEpoch = p.LeaderEpoch
}

// chooseSuccessor calls off a handover that cannot finish, and starts one where the leader is on its way out.
func (p *draft) chooseSuccessor() {
	fit := func(id int32) bool { return id != p.Leader && p.inISR(id) && p.staying(id) }
	if !fit(p.Successor) {
		p.Successor = 0
	}
	if p.Successor != 0 {
		return
	}
	if !p.staying(p.Leader) {
		p.Successor = first(p.Replicas, fit)
	} else if has(p.Removing, p.Leader) && p.moveIsReady() {
		p.Successor = first(p.target(), fit)
	}
}
