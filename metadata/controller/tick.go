package controller

import (
	"slices"
	"time"

	"firn/metadata"
)

const (
	// forgetAfter is how long the record of an agent that vanished, and holds nothing, is kept in case it is only cut off.
	forgetAfter = 24 * time.Hour
	// settleTime is how long an agent must have been live before balancing gives it work.
	settleTime = 2 * time.Second
	// shrinkGrace lets agents that are stopped together park without first changing the voters.
	shrinkGrace = 300 * time.Millisecond
)

func (e Tick) decide(d *decision) {
	if d.img.Cluster.Parking {
		d.result.Park = true
		d.eachPartition(func(_ *metadata.Topic, _ int32, p *metadata.Partition) {
			d.result.Park = d.result.Park && (p.Parked || len(p.Replicas) == 0)
		})
		return
	}
	d.pullBackTimes()
	d.repair(e.ReplaceAfter)
	if leaver := nextLeaver(d.img); leaver != nil {
		d.depart(leaver, e.Voters)
	} else {
		d.balance()
		d.forgetAgents(e)
	}
	if d.result.Voters == nil {
		d.result.Voters = d.repairVoters(e)
	}
}

// NextTick is the time before which a Tick on this Image, having decided nothing at now, will decide nothing.
func NextTick(img *metadata.Image, replaceAfter time.Duration, now time.Time) time.Time {
	next := now.Add(forgetAfter)
	for _, agent := range img.Agents() {
		since := time.UnixMilli(agent.SinceMs)
		timers := []time.Time{since.Add(settleTime), time.UnixMilli(agent.DrainingSinceMs).Add(shrinkGrace)}
		if agent.Fenced {
			timers = []time.Time{since.Add(replaceAfter), since.Add(forgetAfter)}
		}
		for _, due := range timers {
			if due.After(now) && due.Before(next) {
				next = due
			}
		}
	}
	return next
}

// pullBackTimes starts over the waits that began under a clock that was ahead, which would otherwise last that much longer.
func (d *decision) pullBackTimes() {
	for _, agent := range d.img.Agents() {
		if max(agent.SinceMs, agent.DrainingSinceMs) > d.nowMs {
			d.editAgent(agent, func(a *metadata.Agent) {
				a.SinceMs, a.DrainingSinceMs = min(a.SinceMs, d.nowMs), min(a.DrainingSinceMs, d.nowMs)
			})
		}
	}
}

func (d *decision) elapsed(sinceMs int64, wait time.Duration) bool {
	return !time.UnixMilli(d.nowMs).Before(time.UnixMilli(sinceMs).Add(wait))
}

func (d *decision) absentFor(agent *metadata.Agent, wait time.Duration) bool {
	return agent == nil || agent.Fenced && d.elapsed(agent.SinceMs, wait)
}

// repair places missing copies, and moves those of agents that have been absent too long.
func (d *decision) repair(replaceAfter time.Duration) {
	gone := func(id int32) bool { return d.absentFor(d.img.Agent(id), replaceAfter) }
	staying := agentIDs(d.img, (*metadata.Agent).Staying)
	d.eachPartition(func(t *metadata.Topic, index int32, p *metadata.Partition) {
		hasSpare := slices.ContainsFunc(staying, func(id int32) bool { return !has(p.Replicas, id) })
		wanted := t.CopiesOf(p)
		if !p.Moving() && len(p.Replicas) <= wanted && (!hasSpare || len(p.Replicas) == wanted && !slices.ContainsFunc(p.Replicas, gone)) {
			return
		}
		d.edit(t, index, func(p *draft) {
			d.fitCopies(p)
			d.heal(p, gone)
		})
	})
}

func (d *decision) heal(p *draft, gone func(int32) bool) {
	if p.Leader == metadata.NoLeader {
		return
	}
	stalled := func(id int32) bool { return !p.inISR(id) && !p.staying(id) }
	if !p.MovingByHand && slices.ContainsFunc(p.Adding, stalled) {
		p.cancelMove()
	}
	for _, id := range where(p.target(), gone) {
		d.placer().replace(p, id)
	}
}

func (d *decision) forgetAgents(e Tick) {
	idle := where(d.img.Agents(), func(a *metadata.Agent) bool {
		expired := d.absentFor(a, forgetAfter) || a.Released && d.absentFor(a, e.ReplaceAfter)
		return expired && !slices.Contains(e.Voters, a.StoreID)
	})
	if len(idle) == 0 {
		return
	}
	d.eachPartition(func(_ *metadata.Topic, _ int32, p *metadata.Partition) {
		idle = slices.DeleteFunc(idle, func(a *metadata.Agent) bool { return has(p.Replicas, a.ID) })
	})
	for _, agent := range idle {
		d.write(agent.Removal())
	}
	d.editCluster(func(c *metadata.Cluster) { c.NoteDeparted(idle) })
}

func (e TopicSwept) decide(d *decision) {
	d.write((&metadata.DeletedTopic{ID: e.TopicID}).Removal())
}
