package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/metadata/settings"
	"firn/wire/kafkaerr"
)

func (e Register) decide(d *decision) {
	old := e.predecessor(d.img)
	if old != nil && old.ProcessID == e.ProcessID {
		d.result.Member = Member{old.ID, old.Epoch}
		return
	}
	if old.Live() && !e.TakeOver && (old.DiskID != e.DiskID || old.PeerAddress != e.PeerAddress) {
		d.answer(kafkaerr.New(kerr.DuplicateBrokerRegistration,
			"agent %d at %s still answers, and has the same peer address or a copy of the same data folder; give each agent its own", old.ID, old.PeerAddress))
		return
	}
	agent := metadata.Agent{
		ID: e.chooseID(d.img, old), Epoch: d.img.Cluster.LastAgentEpoch + 1,
		Rack: e.Rack, PeerAddress: e.PeerAddress, Listeners: e.Listeners, StoreID: e.StoreID,
		DiskID: e.DiskID, BootID: e.BootID, Starts: e.Starts, ProcessID: e.ProcessID, SinceMs: d.nowMs,
	}
	d.fenceAll(e.Fence)
	d.write(agent.Record())
	d.editCluster(func(c *metadata.Cluster) {
		c.LastAgentEpoch, c.Static, c.DevAgents = agent.Epoch, settings.Succeed(c.Static, e.Static), e.DevAgents
		c.Secured = c.Secured || e.Secured
		if e.TakeOver {
			c.Controller = agent.ID
		}
	})
	d.result.Member = Member{agent.ID, agent.Epoch}
	d.agentsChanged(func(p *draft) {
		if old != nil && has(p.Replicas, old.ID) {
			e.rejoin(p, old)
		}
	})
}

// predecessor is the agent whose id this one takes: the one with its logs or its metadata store, or else the one at its address.
func (e Register) predecessor(img *metadata.Image) *metadata.Agent {
	matches := slices.Concat(
		where(img.Agents(), func(a *metadata.Agent) bool { return a.DiskID == e.DiskID }),
		where(img.Agents(), func(a *metadata.Agent) bool { return a.StoreID == e.StoreID && e.StoreID != "" }),
		where(img.Agents(), func(a *metadata.Agent) bool { return a.PeerAddress == e.PeerAddress }),
	)
	if len(matches) == 0 {
		return nil
	}
	return matches[0]
}

func (e Register) chooseID(img *metadata.Image, old *metadata.Agent) int32 {
	if old != nil {
		return old.ID
	}
	return img.FreeAgentID(e.Listeners)
}

// rejoin decides what a restarted agent's copy of a partition is still good for.
func (e Register) rejoin(p *draft, old *metadata.Agent) {
	id := old.ID
	// A start counter that did not rise means that the disk was put back to an earlier state.
	sameDisk := e.DiskID == old.DiskID && e.Starts > old.Starts
	nothingDropped := e.CleanStart == old.Starts || e.BootID != "" && e.BootID == old.BootID
	whole := sameDisk && (nothingDropped || p.SoleSynced && p.inISR(id))

	if p.Leader == id {
		p.setLeader(metadata.NoLeader)
	}
	p.Reports = where(p.Reports, func(report metadata.LogEnd) bool { return report.Agent != id })
	if len(p.ISR) > 1 || !whole {
		p.setISR(without(p.ISR, id))
	}
	wasTrusted := has(p.Electable, id) || has(p.Damaged, id)
	switch {
	case slices.Contains(p.Lost, metadata.LostCopy{Agent: id, DiskID: e.DiskID}):
		p.forget(id)
		p.Damaged = with(p.Damaged, id)
	case whole || !wasTrusted:
	case sameDisk:
		p.forget(id)
		p.Damaged = with(p.Damaged, id)
	default:
		lost := metadata.LostCopy{Agent: id}
		if e.DiskID != old.DiskID {
			lost.DiskID = old.DiskID
		}
		p.forget(id)
		p.Lost = append(p.Lost, lost)
	}
}

func (e TakeOver) decide(d *decision) {
	if agent := d.img.Agent(e.Agent); agent == nil || agent.Released {
		d.answer(kafkaerr.New(kerr.StaleBrokerEpoch, "agent %d has left the cluster", e.Agent))
		return
	}
	d.editCluster(func(c *metadata.Cluster) { c.Controller = e.Agent })
	self := Member{e.Agent, d.img.Agent(e.Agent).Epoch}
	Liveness{Fence: e.Fence, Unfence: []Member{self}}.decide(d)
}

func (e Liveness) decide(d *decision) {
	before := d.img
	d.fenceAll(e.Fence)
	for _, member := range e.Unfence {
		if agent := d.registration(member.ID, member.Epoch); agent != nil && agent.Fenced && !agent.Released {
			d.editAgent(agent, func(a *metadata.Agent) { a.Fenced, a.SinceMs = false, d.nowMs })
		}
	}
	if d.img != before {
		d.agentsChanged(unchanged)
	}
}

func (e Drain) decide(d *decision) {
	agent := d.registration(e.Agent, e.AgentEpoch)
	if agent == nil {
		d.answer(staleAgent(e.Agent, e.AgentEpoch))
		return
	}
	if !agent.Draining {
		d.editAgent(agent, func(a *metadata.Agent) { a.Draining, a.DrainingSinceMs = true, d.nowMs })
		d.agentsChanged(unchanged)
	}
}

func (Confirm) decide(*decision) {}

// registration returns nil unless the epoch is the agent's latest.
func (d *decision) registration(id int32, epoch int64) *metadata.Agent {
	if agent := d.img.Agent(id); agent != nil && agent.Epoch == epoch {
		return agent
	}
	return nil
}

func staleAgent(id int32, epoch int64) error {
	return kafkaerr.New(kerr.StaleBrokerEpoch, "registration %d of agent %d has been replaced", epoch, id)
}

func (d *decision) fenceAll(members []Member) {
	for _, member := range members {
		if agent := d.registration(member.ID, member.Epoch); agent.Live() {
			d.fence(agent, false)
		}
	}
}

func (d *decision) fence(agent *metadata.Agent, released bool) {
	d.editAgent(agent, func(a *metadata.Agent) { a.Fenced, a.Released, a.SinceMs = true, released, d.nowMs })
	d.editCluster(func(c *metadata.Cluster) {
		if c.Controller == agent.ID {
			c.Controller = 0
		}
	})
}

// agentsChanged brings the cluster and every partition in line with the agents, in the same decision.
func (d *decision) agentsChanged(change func(*draft)) {
	wasParking := d.img.Cluster.Parking
	staying := len(agentIDs(d.img, (*metadata.Agent).Staying))
	anyLive := slices.ContainsFunc(d.img.Agents(), (*metadata.Agent).Live)
	d.editCluster(func(c *metadata.Cluster) {
		c.GrownCopies = max(c.GrownCopies, min(metadata.SafeCopies, max(staying, c.DevAgents)))
		c.Parking = staying == 0 && (anyLive || wasParking)
	})
	calledOff := wasParking && !d.img.Cluster.Parking
	d.editAll(func(p *draft) {
		change(p)
		if calledOff {
			// The new epoch voids every Seal and Uploaded still on its way.
			p.Parked = false
			p.setLeader(p.Leader)
		}
		p.settle()
		d.fitCopies(p)
	})
}
