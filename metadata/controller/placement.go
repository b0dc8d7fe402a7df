package controller

import (
	"cmp"
	"slices"

	"firn/metadata"
)

// tally counts by agent, within each topic and over all topics.
type tally struct {
	byTopic map[topicAgent]int
	total   map[int32]int
}

type topicAgent struct {
	topic [16]byte
	agent int32
}

func (c *tally) add(t *metadata.Topic, id int32, delta int) {
	c.byTopic[topicAgent{t.ID, id}] += delta
	c.total[id] += delta
}

func (c *tally) shift(t *metadata.Topic, from, to int32) {
	c.add(t, from, -1)
	c.add(t, to, 1)
}

// compare orders agents by their share of the topic first, since one busy topic must not pile up on one agent.
func (c *tally) compare(t *metadata.Topic, a, b int32) int {
	return cmp.Or(c.byTopic[topicAgent{t.ID, a}]-c.byTopic[topicAgent{t.ID, b}], c.total[a]-c.total[b])
}

// evensOut reports whether shifting one unit makes the spread strictly better, so that balancing always ends.
func (c *tally) evensOut(t *metadata.Topic, from, to int32) bool {
	gap := c.byTopic[topicAgent{t.ID, from}] - c.byTopic[topicAgent{t.ID, to}]
	return gap > 1 || gap == 1 && c.total[from]-c.total[to] > 1
}

// loads is what each agent will hold once every move has finished.
type loads struct {
	img *metadata.Image
	// staying holds the agents that can take copies.
	staying           []int32
	copies, preferred tally
}

// placer counts on first use, so call it only after the decision's changes to agents.
func (d *decision) placer() *loads {
	if d.loads == nil {
		d.loads = &loads{
			img: d.img, staying: agentIDs(d.img, (*metadata.Agent).Staying),
			copies:    tally{map[topicAgent]int{}, map[int32]int{}},
			preferred: tally{map[topicAgent]int{}, map[int32]int{}},
		}
		d.eachPartition(func(t *metadata.Topic, _ int32, p *metadata.Partition) { d.loads.count(t, targetOf(p)) })
	}
	return d.loads
}

func agentIDs(img *metadata.Image, match func(*metadata.Agent) bool) []int32 {
	var ids []int32
	for _, agent := range where(img.Agents(), match) {
		ids = append(ids, agent.ID)
	}
	return ids
}

func (l *loads) count(t *metadata.Topic, replicas []int32) {
	for position, id := range replicas {
		l.copies.add(t, id, 1)
		if position == 0 {
			l.preferred.add(t, id, 1)
		}
	}
}

// rackMates is how many of others share a rack with an agent. Agents without a rack share none.
func rackMates(img *metadata.Image, id int32, others []int32) int {
	agent := img.Agent(id)
	if agent == nil || agent.Rack == "" {
		return 0
	}
	return count(others, func(other int32) bool {
		mate := img.Agent(other)
		return other != id && mate != nil && mate.Rack == agent.Rack
	})
}

// spare picks the best agent to join others, or 0 if there is none. Turn breaks ties.
func (l *loads) spare(t *metadata.Topic, others, excluded []int32, turn int) int32 {
	candidates := where(l.staying, func(id int32) bool { return !has(others, id) && !has(excluded, id) })
	if len(candidates) == 0 {
		return 0
	}
	turn %= len(candidates)
	return slices.MinFunc(slices.Concat(candidates[turn:], candidates[:turn]), func(a, b int32) int {
		return cmp.Or(rackMates(l.img, a, others)-rackMates(l.img, b, others), l.copies.compare(t, a, b))
	})
}

// extend adds replicas until there are copies of them, or no agent is left.
func (l *loads) extend(t *metadata.Topic, replicas []int32, copies int) []int32 {
	if len(replicas) == 0 && len(l.staying) > 0 {
		replicas = []int32{slices.MinFunc(l.staying, func(a, b int32) int { return l.preferred.compare(t, a, b) })}
		l.count(t, replicas)
	}
	for len(replicas) > 0 && len(replicas) < copies {
		// Taking turns spreads a failed leader's partitions over all the other agents.
		id := l.spare(t, replicas, nil, l.preferred.total[replicas[0]])
		if id == 0 {
			break
		}
		l.copies.add(t, id, 1)
		replicas = with(replicas, id)
	}
	return replicas
}

// replace moves a copy to the best spare agent, and reports whether there was one.
func (l *loads) replace(p *draft, id int32) bool {
	to := l.spare(p.topic, without(p.target(), id), []int32{id}, 0)
	if to != 0 {
		l.move(p, id, to)
	}
	return to != 0
}

func (l *loads) move(p *draft, from, to int32) {
	l.copies.shift(p.topic, from, to)
	if p.Replicas[0] == from {
		l.preferred.shift(p.topic, from, to)
	}
	p.substitute(from, to)
}

// fitCopies gives a partition as many replicas as are wanted, as far as there are agents.
func (d *decision) fitCopies(p *draft) {
	wanted := p.topic.CopiesOf(&p.Partition)
	switch {
	case len(p.Replicas) == wanted || p.Moving() || p.MovingByHand || d.img.Cluster.Parking:
	case len(p.Replicas) == 0:
		// After a resume or a recovery everything is in the bucket, so any agent can lead.
		if p.Replicas = d.placer().extend(p.topic, nil, wanted); len(p.Replicas) > 0 {
			p.ISR, p.SoleSynced = p.Replicas[:1], true
		}
	case p.Leader == metadata.NoLeader:
	case len(p.Replicas) < wanted:
		p.Replicas = d.placer().extend(p.topic, p.Replicas, wanted)
	default:
		keep := with(with([]int32{p.Leader}, p.ISR...), where(p.Replicas, p.live)...)
		keep = with(keep, p.Replicas...)[:wanted]
		p.moveTo(where(p.Replicas, func(id int32) bool { return has(keep, id) }))
	}
}
