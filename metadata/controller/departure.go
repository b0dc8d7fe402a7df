package controller

import (
	"cmp"
	"slices"

	"firn/metadata"
)

// nextLeaver is the live agent that has been draining longest, or nil.
func nextLeaver(img *metadata.Image) *metadata.Agent {
	draining := where(img.Agents(), func(a *metadata.Agent) bool { return a.Live() && a.Draining })
	if len(draining) == 0 {
		return nil
	}
	return slices.MinFunc(draining, func(a, b *metadata.Agent) int { return cmp.Compare(a.DrainingSinceMs, b.DrainingSinceMs) })
}

// depart starts the moves that any draining agent needs, takes the first one out of the ISRs
// that can spare it, and releases it once nothing depends on it.
func (d *decision) depart(leaver *metadata.Agent, voters []string) {
	stayingAgents := len(agentIDs(d.img, (*metadata.Agent).Staying))
	needed := false
	d.eachPartition(func(t *metadata.Topic, index int32, p *metadata.Partition) {
		if !slices.ContainsFunc(p.Replicas, func(id int32) bool { return d.img.Agent(id).Draining && DependsOn(p, id) }) {
			return
		}
		d.edit(t, index, func(p *draft) {
			keep := min(t.MinISROf(&p.Partition), stayingAgents)
			d.keepStayingCopies(p, keep)
			p.letGo(leaver.ID, keep)
		})
		needed = needed || DependsOn(d.partition(t, index), leaver.ID)
	})
	if needed {
		return
	}
	if next := d.votersWithout(leaver, voters); next != nil {
		if d.elapsed(leaver.DrainingSinceMs, shrinkGrace) {
			d.result.Voters = next
		}
		return
	}
	d.fence(leaver, true)
	d.editAll(unchanged)
}

// DependsOn reports whether a partition could lose records, or wait for them, if an agent's disk were thrown away.
func DependsOn(p *metadata.Partition, id int32) bool {
	return has(p.ISR, id) || has(p.Electable, id) || has(p.Damaged, id)
}

// keepStayingCopies moves copies until so many of them are on agents that stay. Absent agents give theirs up first.
func (d *decision) keepStayingCopies(p *draft, keep int) {
	if p.Leader == metadata.NoLeader {
		return
	}
	for range keep - count(p.target(), p.staying) {
		id := cmp.Or(
			first(p.target(), func(id int32) bool { return !p.live(id) }),
			first(p.target(), func(id int32) bool { return !p.staying(id) }),
		)
		if id == 0 || !d.placer().replace(p, id) {
			return
		}
	}
}

// letGo takes a leaver out of the ISR once enough staying members are in it,
// and ends its electability once the records no longer rest on one page cache.
func (p *draft) letGo(id int32, keep int) {
	if p.Leader == metadata.NoLeader || p.Leader == id {
		return
	}
	if p.inISR(id) && count(p.ISR, p.staying) >= keep {
		p.setISR(without(p.ISR, id))
	}
	if len(p.ISR) > 1 || p.SoleSynced {
		p.Electable, p.Damaged = without(p.Electable, id), without(p.Damaged, id)
	}
}
