package controller

import (
	"slices"

	"firn/metadata"
)

// The mover serves reassignments, healing, draining and balancing alike: it adds replicas,
// waits until they are in the ISR, hands over the leadership, and only then removes the old ones.

func targetOf(p *metadata.Partition) []int32 { return without(p.Replicas, p.Removing...) }

func (p *draft) target() []int32 { return targetOf(&p.Partition) }

// moveTo starts a move, or redirects the one under way.
func (p *draft) moveTo(target []int32) {
	// A replica that an earlier move added may already hold committed records, so it leaves like any other.
	discarded := where(p.Adding, func(id int32) bool { return !has(target, id) && !p.countedOn(id) })
	current := without(p.Replicas, discarded...)
	p.Adding = where(target, func(id int32) bool { return !has(current, id) || has(p.Adding, id) })
	p.Removing = without(current, target...)
	p.Replicas = slices.Concat(target, p.Removing)
}

// countedOn reports whether a replica is in the ISR, or is a former member that an election would wait for.
func (p *draft) countedOn(id int32) bool {
	return p.inISR(id) || has(p.Electable, id) || has(p.Damaged, id) ||
		slices.ContainsFunc(p.Lost, func(lost metadata.LostCopy) bool { return lost.Agent == id })
}

// substitute moves one copy, keeping its place in the order of preference.
func (p *draft) substitute(from, to int32) {
	target := slices.Clone(p.target())
	target[slices.Index(target, from)] = to
	p.moveTo(target)
}

// moveIsReady reports whether the replicas being removed are no longer needed.
func (p *draft) moveIsReady() bool {
	if !p.AddingDone() {
		return false
	}
	minISR := min(p.topic.MinISROf(&p.Partition), len(p.target()))
	if p.MovingByHand {
		minISR = p.topic.MinISRFor(len(p.target()))
	}
	leaving := count(p.Removing, p.inISR)
	return leaving == 0 || len(p.ISR)-leaving >= minISR
}

func (p *draft) advanceMove() {
	if !p.Moving() && !p.MovingByHand {
		return
	}
	if !p.moveIsReady() || has(p.Removing, p.Leader) {
		return
	}
	p.setISR(without(p.ISR, p.Removing...))
	// The old copies are deleted next, so a member that is left alone must have fsynced first.
	if len(p.Removing) > 0 && len(p.ISR) == 1 && !p.SoleSynced {
		return
	}
	p.forget(p.Removing...)
	p.Replicas = p.target()
	p.Adding, p.Removing = nil, nil
	if p.MovingByHand {
		p.Copies, p.ByHand, p.MovingByHand = len(p.Replicas), true, false
	}
}

// cancelMove goes back to the replicas that the move started from.
func (p *draft) cancelMove() {
	p.MovingByHand = false
	p.moveTo(without(p.Replicas, p.Adding...))
}
