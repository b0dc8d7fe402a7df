package controller

import (
	"slices"

	"firn/metadata"
)

// Balancing is paced by how much may be under way at once, over the whole cluster.
const (
	maxBalancingMoves     = 16
	maxBalancingHandovers = 64
	maxReordersPerTick    = 1024
)

// balancer spreads copies, then preferred leaders, and hands leaderships to the preferred leaders.
type balancer struct {
	*decision
	settled []int32
	// What may still be started in this tick.
	moves, handovers, reorders int
}

func (d *decision) balance() {
	b := balancer{decision: d, moves: maxBalancingMoves, handovers: maxBalancingHandovers, reorders: maxReordersPerTick}
	b.settled = agentIDs(d.img, func(a *metadata.Agent) bool { return a.Staying() && d.elapsed(a.SinceMs, settleTime) })
	if len(b.settled) < 2 {
		return
	}
	d.eachPartition(func(_ *metadata.Topic, _ int32, p *metadata.Partition) {
		if p.Moving() && !p.MovingByHand {
			b.moves--
		}
		if p.Successor != 0 {
			b.handovers--
		}
	})
	d.eachPartition(b.visit)
}

func (b *balancer) visit(t *metadata.Topic, index int32, p *metadata.Partition) {
	if p.Leader == metadata.NoLeader || p.Moving() || p.Successor != 0 {
		return
	}
	free := !p.ByHand && count(p.Replicas, func(id int32) bool { return has(b.settled, id) }) == len(p.Replicas)
	if free && b.moves > 0 && len(p.ISR) == len(p.Replicas) && b.spreadCopies(t, index, p) {
		b.moves--
		return
	}
	if !b.img.Settings().AutoLeaderRebalanceEnable {
		return
	}
	if free && b.reorders > 0 && b.spreadPreference(t, index, p) {
		b.reorders--
		p = b.partition(t, index)
	}
	if preferred := p.Replicas[0]; b.handovers > 0 && preferred != p.Leader && has(p.ISR, preferred) && has(b.settled, preferred) {
		b.handovers--
		b.edit(t, index, func(p *draft) { p.Successor = preferred })
	}
}

// spreadCopies starts a move that puts a copy in a rack of its own, or evens the load without crowding a rack.
func (b *balancer) spreadCopies(t *metadata.Topic, index int32, p *metadata.Partition) bool {
	if len(b.settled) <= len(p.Replicas) {
		return false
	}
	l := b.placer()
	for _, from := range slices.Backward(p.Replicas) {
		others := without(p.Replicas, from)
		to := l.spare(t, others, with(without(l.staying, b.settled...), from), 0)
		crowding := rackMates(b.img, to, others) - rackMates(b.img, from, others)
		if to != 0 && (crowding < 0 || crowding == 0 && l.copies.evensOut(t, from, to)) {
			b.edit(t, index, func(p *draft) { l.move(p, from, to) })
			return true
		}
	}
	return false
}

// spreadPreference makes another replica the preferred leader, if that evens the leaders.
func (b *balancer) spreadPreference(t *metadata.Topic, index int32, p *metadata.Partition) bool {
	preferred := &b.placer().preferred
	from := p.Replicas[0]
	to := slices.MinFunc(p.Replicas, func(x, y int32) int { return preferred.compare(t, x, y) })
	if !preferred.evensOut(t, from, to) {
		return false
	}
	preferred.shift(t, from, to)
	b.edit(t, index, func(p *draft) { p.Replicas = with([]int32{to}, p.Replicas...) })
	return true
}
