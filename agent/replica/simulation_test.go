package replica

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/metadata"
	"firn/metadata/controller"
)

var (
	seeds   = flag.Uint64("seeds", 150, "how many simulations to run")
	oneSeed = flag.Uint64("seed", 0, "run only this simulation")
)

func TestSimulation(t *testing.T) {
	first, last := uint64(1), *seeds
	if *oneSeed > 0 {
		first, last = *oneSeed, *oneSeed
	}
	var committed, elections, parks, recoveries int
	for seed := first; seed <= last; seed++ {
		w := worldOf(seed)
		require.NoError(t, w.simulate(), "replay with -seed %d", seed)
		committed += len(w.truth[0])
		elections += w.elections()
		parks, recoveries = parks+w.parks, recoveries+w.recoveries
	}
	t.Logf("first partitions: %d records committed, %d elections; %d parks, %d recoveries", committed, elections, parks, recoveries)
}

// elections counts the changes of the first partition's leader epoch.
func (w *world) elections() (count int) {
	var last int32
	for _, image := range w.images {
		if p := image.Topic(simTopic).Partition(0); p != nil && p.LeaderEpoch != last {
			count, last = count+1, p.LeaderEpoch
		}
	}
	return count
}

func TestSimulationFindsPlantedBugs(t *testing.T) {
	for name, plant := range map[string]func(*world){
		"followers answer before they have the bytes": func(w *world) { w.acksEarly = true },
		"fsync does nothing":                          func(w *world) { w.syncLies = true },
	} {
		t.Run(name, func(t *testing.T) {
			for seed := uint64(1); seed <= 500; seed++ {
				w := worldOf(seed)
				plant(w)
				if err := w.simulate(); err != nil {
					require.ErrorContains(t, err, "committed")
					return
				}
			}
			t.Fatal("no simulation noticed")
		})
	}
}

// worldOf has three or four agents, and a topic of three copies that needs one or two in sync.
func worldOf(seed uint64) *world { return newWorld(seed, 3+int(seed%2), 2, 1+int(min(seed%3, 1))) }

func (w *world) createTopic(partitions int32, minISR int) {
	result := w.decide(controller.CreateTopics{Topics: []controller.NewTopic{{
		ID: simTopicID, Name: simTopic, Partitions: partitions, ReplicationFactor: 3,
		Configs: map[string]string{"min.insync.replicas": strconv.Itoa(minISR)},
	}}})
	if err := result.FirstErr(); err != nil {
		fail("create: %v", err)
	}
}

func (w *world) simulate() (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("%s\n%s", r, w.describe())
		default:
			panic(r)
		}
	}()
	calm, parksOften := 10+w.rng.IntN(60), w.rng.IntN(3) == 0
	for range 3000 {
		switch {
		case w.rng.IntN(calm) == 0:
			w.fault()
		case parksOften && w.rng.IntN(300) == 0:
			w.drainAll()
		case parksOften && w.latest().Cluster.Parking && w.rng.IntN(20) == 0:
			w.tickController()
		case w.rng.IntN(5) == 0:
			w.routine()
		default:
			if next := w.enabled(nil); len(next) > 0 {
				next[w.rng.IntN(len(next))]()
			}
		}
		w.check()
	}
	w.heal()
	return nil
}

func (w *world) describe() string {
	var s string
	for index, state := range w.latest().Topic(simTopic).Partitions {
		s += fmt.Sprintf("partition %d, %d committed: %+v\n", index, len(w.truth[int32(index)]), *state)
		for _, n := range w.nodes {
			if log := n.logs[int32(index)]; log != nil {
				s += fmt.Sprintf("  agent %d (dead %t): epoch %d, %+v\n", n.id, n.process.dead, log.LastEpoch(), log.Offsets())
			}
		}
	}
	return s
}

// enabled lists what can happen now, but for the pending actions with a held label.
func (w *world) enabled(held []string) []func() {
	var next []func()
	w.pending = slices.DeleteFunc(w.pending, func(a action) bool { return a.owner != nil && a.owner.dead })
	for i, a := range w.pending {
		if (a.owner == nil || a.owner.runs()) && !slices.Contains(held, a.label) {
			next = append(next, func() {
				w.pending = slices.Delete(w.pending, i, i+1)
				a.run()
			})
		}
	}
	w.links = slices.DeleteFunc(w.links, func(l *simLink) bool { return l.from.dead && (l.to.dead || len(l.frames) == 0) })
	for _, l := range w.links {
		if len(l.frames) > 0 && l.to.runs() {
			next = append(next, func() { w.deliverFrame(l) })
		}
		if len(l.answers) > 0 && l.from.runs() {
			next = append(next, func() { w.deliverAnswer(l) })
		}
	}
	for _, n := range w.nodes {
		if p := n.process; p.runs() && p.seen < len(w.images)-1 {
			next = append(next, func() { p.catchUp(p.seen + 1 + w.rng.IntN(len(w.images)-1-p.seen)) })
		}
	}
	return next
}

// routine is what a fleet does on a good day.
func (w *world) routine() {
	n := w.nodes[w.rng.IntN(len(w.nodes))]
	p, index := n.process, int32(w.rng.IntN(len(w.latest().Topic(simTopic).Partitions)))
	switch choice := w.rng.IntN(20); {
	case choice < 1:
		w.tickController()
	case choice < 3:
		w.revive(n)
	case !p.runs():
	case choice < 12:
		w.write(p, index, choice < 11)
	case choice < 13 && p.partitions[index] != nil:
		w.upload(p.partitions[index])
		n.logs[index].localStart = max(n.logs[index].localStart, w.rng.Int64N(n.logs[index].tiers.ManifestEnd+1))
	default:
		w.now = w.now.Add(time.Duration(w.rng.IntN(60)) * time.Millisecond)
		p.tick()
	}
}

// revive takes a node one step towards health.
func (w *world) revive(n *node) {
	switch p, agent := n.process, w.latest().Agent(n.process.self.ID); {
	case p.dead:
		w.boot(n)
	case p.paused:
		p.paused = false
	case agent == nil || agent.Epoch != p.self.Epoch:
		w.kill(n)
	case agent.Released:
		w.kill(n)
		n.clean = n.starts
		for _, log := range n.logs {
			log.synced, log.durable = log.end(), log.end()
		}
	case agent.Fenced:
		w.unfence(p)
	}
}

func (w *world) tickController() {
	if !w.decide(controller.Tick{ReplaceAfter: 2 * time.Second}).Park {
		return
	}
	w.parks++
	for i, state := range w.latest().Topic(simTopic).Partitions {
		index := int32(i)
		stored := w.stored(index, state.Tail)
		if len(stored) < len(w.truth[index]) {
			fail("parked with %d of %d committed records in the bucket", len(stored), len(w.truth[index]))
		}
		if leader := w.processOf(state.Leader); leader != nil && leader.node.logs[index].end() > int64(len(stored)) {
			fail("parked with records that only the leader's disk has")
		}
	}
	w.resume()
}

// resume throws every disk away, and begins the next life.
func (w *world) resume() {
	for _, n := range w.nodes {
		w.wipe(n)
		n.damagedAt = 0 // the next life counts on no old disk
	}
	w.pending = nil
	w.commit(w.latest().Resumed())
}

// recoverFleet loses every agent and disk, at any step of anything, and goes on from the bucket and a snapshot that is
// behind. What the bucket lacked is forgiven.
func (w *world) recoverFleet() {
	w.recoveries++
	at, lost := len(w.images)-1, w.latest()
	for behind := w.rng.IntN(20); behind > 0 && w.images[at-1].Cluster.Life == lost.Cluster.Life && w.images[at-1].Topic(simTopic) != nil; behind-- {
		at--
	}
	for position, pack := range w.packs {
		w.bucket[pack.index] = w.stored(pack.index, metadata.ParkedTail{Position: int64(position), End: pack.base + int64(len(pack.entries))})
	}
	w.packs = nil
	w.images = append(w.images, w.images[at])
	w.commit(w.latest().Recovered(lost.Cluster.Era + 1))
	w.commit(w.latest().RecoveredTo(func(_ [16]byte, index int32) int64 { return int64(len(w.bucket[index])) }))
	for i, state := range lost.Topic(simTopic).Partitions {
		index := int32(i)
		recovered := w.bucket[index]
		if int64(len(recovered)) < state.Floor || len(recovered) > len(w.truth[index]) || !slices.Equal(recovered, w.truth[index][:len(recovered)]) {
			fail("partition %d was recovered without its parked records, or with some that were not committed", index)
		}
		if w.state(index).LeaderEpoch <= state.LeaderEpoch {
			fail("partition %d will use a leader epoch of the lost fleet again", index)
		}
		w.truth[index] = slices.Clone(recovered)
	}
	w.resume()
}

func (w *world) fault() {
	n := w.nodes[w.rng.IntN(len(w.nodes))]
	p, topic := n.process, w.latest().Topic(simTopic)
	// More damage at once than this may lose acknowledged writes.
	unharmed := w.unharmed()
	draining := slices.ContainsFunc(w.latest().Agents(), func(a *metadata.Agent) bool { return a.Draining })
	switch choice := w.rng.IntN(24); {
	case choice < 5 && len(w.links) > 0:
		w.cut(w.links[w.rng.IntN(len(w.links))])
	case choice < 9:
		w.fence(p)
	case p.dead:
		w.fence(p)
	case choice < 12:
		p.paused = true
	case choice < 15:
		w.kill(n)
	case choice < 18 && unharmed:
		w.powerOff(n, choice == 17)
	case choice < 20 && unharmed && !draining && topic.MinISR > 1 && w.othersHold(p.self.ID):
		w.wipe(n)
	case choice == 20 && unharmed:
		w.decide(controller.Drain{Agent: p.self.ID, AgentEpoch: p.self.Epoch})
	case choice == 21 && w.rng.IntN(3) == 0:
		w.drainAll()
	case choice == 23 && w.rng.IntN(6) == 0:
		w.recoverFleet()
	case choice == 22:
		w.now = w.now.Add(1500 * time.Millisecond)
	}
}

func (w *world) unharmed() bool {
	return !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.damagedAt > 0 })
}

func (w *world) drainAll() {
	if !w.unharmed() {
		return
	}
	for _, n := range w.nodes {
		w.decide(controller.Drain{Agent: n.process.self.ID, AgentEpoch: n.process.self.Epoch})
	}
}

func holders(state *metadata.Partition) []int32 { return slices.Concat(state.ISR, state.Electable) }

func (w *world) othersHold(id int32) bool {
	return !slices.ContainsFunc(w.latest().Topic(simTopic).Partitions, func(state *metadata.Partition) bool {
		return !slices.ContainsFunc(holders(state), func(other int32) bool { return other != id })
	})
}

// check holds the fleet to what it has committed.
func (w *world) check() {
	image := w.latest()
	whole := true
	for i, state := range image.Topic(simTopic).Partitions {
		index := int32(i)
		for _, n := range w.nodes {
			if log := n.logs[index]; log != nil {
				w.checkCommitted(index, n, log)
			}
		}
		for _, n := range w.nodes {
			log, known := n.logs[index], n.damagedAt <= n.process.self.Epoch
			if log != nil && known && slices.Contains(holders(state), n.id) && !state.CheckBucket {
				w.checkHolds(index, n, log)
			}
		}
		whole = whole && len(state.ISR) >= 3
	}
	for _, n := range w.nodes {
		if whole && n.damagedAt <= n.process.self.Epoch {
			n.damagedAt = 0
		}
	}
}

func (w *world) checkCommitted(index int32, n *node, log *memLog) {
	truth := w.truth[index]
	shared := min(int64(len(truth)), log.committed)
	if !slices.Equal(truth[:shared], log.entries[:shared]) {
		fail("agent %d has committed other records in partition %d than were committed before", n.id, index)
	}
	w.truth[index] = append(truth, log.entries[shared:log.committed]...)
}

// checkHolds requires an electable replica to have all that is committed, unless a park has put that in the bucket.
func (w *world) checkHolds(index int32, n *node, log *memLog) {
	truth := w.truth[index]
	if int64(len(truth)) <= w.state(index).Floor {
		return
	}
	if log.end() < int64(len(truth)) || !slices.Equal(log.entries[:len(truth)], truth) {
		fail("agent %d can be elected for partition %d and lacks committed records", n.id, index)
	}
}

// settle runs the fleet for a while with no faults, holding back the actions with the given labels.
func (w *world) settle(d time.Duration, held ...string) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(tickInterval) {
		for _, n := range w.nodes {
			if n.process.runs() {
				n.process.tick()
			}
		}
		for steps := 0; ; steps++ {
			next := w.enabled(held)
			if len(next) == 0 {
				break
			}
			if steps > 10_000 {
				fail("the fleet is busy for ever with no time passing")
			}
			next[w.rng.IntN(len(next))]()
			w.check()
		}
	}
}

// heal ends the faults. The fleet must then take writes, agree, and fall silent.
func (w *world) heal() {
	for range 60 {
		for _, n := range w.nodes {
			w.revive(n)
		}
		w.tickController()
		w.settle(500 * time.Millisecond)
		if w.healthy() {
			break
		}
	}
	if !w.healthy() {
		fail("the fleet does not heal")
	}
	for i, state := range w.latest().Topic(simTopic).Partitions {
		last := w.write(w.processOf(state.Leader), int32(i), true)
		w.settle(200 * time.Millisecond)
		if !last.done || last.err != nil {
			fail("a healed fleet does not take a write: %v", last.err)
		}
		for _, id := range state.Replicas {
			log := w.processOf(id).node.logs[int32(i)]
			if !slices.Equal(log.entries, w.truth[int32(i)]) || log.committed != log.end() {
				fail("agent %d differs from what is committed in partition %d", id, i)
			}
		}
	}
	for _, n := range w.nodes {
		if len(n.process.ticking) > 0 {
			fail("agent %d keeps ticking an idle partition", n.id)
		}
	}
}

func (w *world) healthy() bool {
	for _, n := range w.nodes {
		if !n.process.runs() || !w.latest().Agent(n.id).Staying() {
			return false
		}
	}
	return !slices.ContainsFunc(w.latest().Topic(simTopic).Partitions, func(state *metadata.Partition) bool {
		return state.Leader < 0 || state.Successor != 0 || len(state.ISR) != 3 || len(state.Replicas) != 3
	})
}
