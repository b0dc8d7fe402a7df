package replica

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/tier"
)

const simTopic = "events"

var (
	simTopicID = [16]byte{1}
	errUnknown = errors.New("no answer")
)

// world is a fleet in memory: real partitions and the real controller, and nothing that happens by itself.
type world struct {
	rng    *rand.Rand
	now    time.Time
	images []*metadata.Image // every decision so far
	nodes  []*node
	links  []*simLink
	// pending is what may happen next, in any order.
	pending           []action
	bucket            map[int32][]entry
	packs             []simPack         // parked tails, each named by its position
	truth             map[int32][]entry // all that was ever committed
	writes            int64
	parks, recoveries int
	// alarms, unless nil, collects what otherwise fails the run.
	alarms *[]error
	// syncLies and acksEarly plant bugs, to show that the checks can fail.
	syncLies, acksEarly bool
}

type simPack struct {
	index   int32
	base    int64
	entries []entry
}

// action is a job, a request or an answer. It dies with its process, unless that is nil.
type action struct {
	label string
	owner *process
	run   func()
}

// node is a machine and its disk.
type node struct {
	name                      string
	disk, boot, starts, clean int64
	id                        int32
	logs                      map[int32]*memLog
	process                   *process
	// damagedAt is the first registration epoch that can have made up for lost writes, or 0 if none were lost.
	damagedAt int64
}

// process is one run of an agent, and the host of its partitions.
type process struct {
	w          *world
	node       *node
	self       controller.Member
	seen       int // index of the Image that it has applied
	paused     bool
	dead       bool
	partitions map[int32]*Partition
	ticking    []*Partition
}

// simLink is a connection: in order until it breaks. What it held then may still reach the follower.
type simLink struct {
	from, to        *process
	lane            lane
	frames, answers [][]byte
	broken          bool
}

// violation ends a run.
type violation string

func fail(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func newWorld(seed uint64, agents int, partitions int32, minISR int) *world {
	w := &world{
		rng: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_800_000_000, 0),
		images: []*metadata.Image{metadata.Empty()}, bucket: map[int32][]entry{}, truth: map[int32][]entry{},
	}
	w.commit(metadata.Founded("simulated", 1))
	for i := range agents {
		w.nodes = append(w.nodes, &node{name: fmt.Sprint("node", i), logs: map[int32]*memLog{}})
		w.boot(w.nodes[i])
	}
	w.createTopic(partitions, minISR)
	return w
}

func (w *world) latest() *metadata.Image { return w.images[len(w.images)-1] }

func (w *world) state(index int32) *metadata.Partition {
	return w.latest().Topic(simTopic).Partitions[index]
}

func (w *world) commit(records []metadata.Record) {
	if len(records) == 0 {
		return
	}
	image, err := w.latest().Apply(records, w.latest().Revision+1)
	if err != nil {
		fail("apply: %v", err)
	}
	w.images = append(w.images, image)
}

func (w *world) decide(e controller.Event) controller.Result {
	records, result := controller.Decide(w.latest(), e, w.now)
	w.commit(records)
	return result
}

func (w *world) boot(n *node) {
	n.starts++
	register := controller.Register{
		PeerAddress: n.name + ":9192", StoreID: fmt.Sprint(n.name, "-", n.disk), DiskID: fmt.Sprint(n.name, "-", n.disk),
		BootID: fmt.Sprint(n.name, "-", n.boot), Starts: n.starts, CleanStart: n.clean,
		ProcessID: fmt.Sprint(n.name, "-", len(w.images)), Static: map[string]string{"replica.lag.time.max.ms": "1000"},
	}
	result := w.decide(register)
	if result.FirstErr() != nil {
		w.fence(n.process)
		result = w.decide(register)
	}
	if err := result.FirstErr(); err != nil {
		fail("register: %v", err)
	}
	n.id = result.Member.ID
	n.process = &process{w: w, node: n, self: result.Member, partitions: map[int32]*Partition{}}
	n.process.catchUp(len(w.images) - 1)
}

func (w *world) fence(p *process) { w.decide(controller.Liveness{Fence: []controller.Member{p.self}}) }

func (w *world) unfence(p *process) {
	w.decide(controller.Liveness{Unfence: []controller.Member{p.self}})
}

func (w *world) kill(n *node) {
	n.process.dead = true
	for _, l := range w.links {
		if l.from == n.process || l.to == n.process {
			w.cut(l)
		}
	}
	for _, log := range n.logs {
		log.Follow()
		// The high watermark is checkpointed lazily.
		log.committed = max(log.tiers.ManifestEnd, log.localStart, w.rng.Int64N(log.committed+1))
	}
}

// powerOff loses some or all of what was not fsynced.
func (w *world) powerOff(n *node, keepSome bool) {
	w.kill(n)
	n.boot++
	n.damagedAt = w.latest().Cluster.LastAgentEpoch + 1
	for index := range int32(len(w.latest().Topic(simTopic).Partitions)) {
		if log := n.logs[index]; log != nil {
			end := max(log.durable, log.localStart)
			if keepSome {
				end += w.rng.Int64N(log.end() - end + 1)
			}
			_ = log.Truncate(end)
		}
	}
}

func (w *world) wipe(n *node) {
	w.kill(n)
	n.disk++
	n.starts, n.clean, n.id, n.logs = 0, 0, 0, map[int32]*memLog{}
	n.damagedAt = w.latest().Cluster.LastAgentEpoch + 1
}

func (w *world) cut(l *simLink) {
	if l.broken {
		return
	}
	l.broken, l.answers = true, nil
	l.frames = l.frames[:w.rng.IntN(len(l.frames)+1)]
	w.later("link lost", l.from, func() {
		for _, p := range l.from.sorted() {
			p.linkLost(l.to.self.ID, w.now)
		}
		l.from = &process{self: l.from.self, dead: true}
	})
}

func (w *world) later(label string, owner *process, run func()) {
	w.pending = append(w.pending, action{label, owner, run})
}

func (w *world) processOf(id int32) *process {
	for _, n := range w.nodes {
		if n.process.self.ID == id && !n.process.dead {
			return n.process
		}
	}
	return nil
}

func (p *process) runs() bool { return !p.dead && !p.paused }

func (p *process) sorted() []*Partition {
	var all []*Partition
	for _, partition := range p.partitions {
		all = append(all, partition)
	}
	slices.SortFunc(all, func(a, b *Partition) int { return int(a.id.Index - b.id.Index) })
	return all
}

func (p *process) with(fn func(*Burst)) {
	var b Burst
	fn(&b)
	b.Flush(p.w.now)
}

// catchUp applies a later Image, skipping those between.
func (p *process) catchUp(to int) {
	p.seen = max(p.seen, to)
	topic := p.Image().Topic(simTopic)
	if topic == nil {
		return
	}
	p.with(func(b *Burst) {
		for i, state := range topic.Partitions {
			index := int32(i)
			partition := p.partitions[index]
			if !slices.Contains(state.Replicas, p.self.ID) {
				if partition != nil {
					partition.remove(b)
				}
				delete(p.partitions, index)
				delete(p.node.logs, index)
				continue
			}
			if partition == nil {
				if p.node.logs[index] == nil {
					p.node.logs[index] = newMemLog()
				}
				partition = newPartition(tier.ID{TopicID: simTopicID, Topic: simTopic, Index: index}, p.self, p, p.node.logs[index])
				p.partitions[index] = partition
			}
			partition.update(b, topic, p.Image().Cluster.Parking, p.w.now)
		}
	})
}

func (p *process) tick() {
	ticking := p.ticking
	p.ticking = nil
	p.with(func(b *Burst) {
		for _, partition := range ticking {
			if partition.tick(b, p.w.now) {
				p.ticking = append(p.ticking, partition)
			}
		}
	})
}

func (p *process) Image() *metadata.Image          { return p.w.images[p.seen] }
func (p *process) activate(partition *Partition)   { p.ticking = append(p.ticking, partition) }
func (p *process) suspect(int32, time.Time)        {}
func (p *process) leading(*Partition, int32, bool) {}
func (p *process) alarm(partition *Partition, err error) {
	if p.w.alarms != nil {
		*p.w.alarms = append(*p.w.alarms, err)
		return
	}
	fail("agent %d raised an alarm about %s: %v", p.self.ID, name(partition.id), err)
}

func (p *process) link(to int32, ln lane) *simLink {
	for _, l := range p.w.links {
		if l.from == p && l.to.self.ID == to && l.lane == ln {
			return l
		}
	}
	return nil
}

func (p *process) ready(_ *Partition, to int32, ln lane) bool {
	l := p.link(to, ln)
	if l != nil {
		return !l.broken && len(l.frames) < 8
	}
	if peer := p.w.processOf(to); peer != nil {
		p.w.links = append(p.w.links, &simLink{from: p, to: peer, lane: ln})
	}
	return false
}

func (p *process) send(_ *Burst, _ *Partition, to int32, ln lane, m *message) {
	if l := p.link(to, ln); l != nil && !l.broken {
		l.frames = append(l.frames, append(m.appendHeader(nil)[4:], m.payload.Bytes...))
	}
}

func parsed(frame []byte) *message {
	m := new(message)
	if err := m.parse(frame); err != nil {
		fail("parse: %v", err)
	}
	return m
}

func (w *world) deliverFrame(l *simLink) {
	m := parsed(l.frames[0])
	l.frames = l.frames[1:]
	switch partition := l.to.partitions[m.index]; {
	case w.acksEarly && m.kind == kindAppend && len(m.payload.Bytes) > 0:
		m.at.end += int64(len(m.payload.Bytes) / len(batchOf(0)))
		m.answer(kindAccepted)
	case partition == nil:
		m.answer(kindRefused)
	case !partition.obey(l.from.self.ID, m, w.now):
		return
	}
	if !l.broken {
		l.answers = append(l.answers, m.appendHeader(nil)[4:])
	}
}

func (w *world) deliverAnswer(l *simLink) {
	m := parsed(l.answers[0])
	l.answers = l.answers[1:]
	if partition := l.from.partitions[m.index]; partition != nil {
		l.from.with(func(b *Burst) { partition.hear(b, l.to.self.ID, l.to.self.Epoch, m, w.now) })
	}
}

func (p *process) start(partition *Partition, j job) {
	w, log, epoch := p.w, partition.log.(*memLog), partition.state.LeaderEpoch
	index, tail := partition.id.Index, partition.state.Tail
	w.later("job", p, func() {
		switch j {
		case jobPack:
			parked := w.pack(index, log)
			w.later("job done", p, func() { p.with(func(b *Burst) { partition.packed(b, parked, epoch, nil, w.now) }) })
			return
		case jobSync:
			log.synced = log.end()
			if !w.syncLies {
				log.durable = log.synced
			}
		case jobRestore:
			log.restore(w.bucket[index])
			log.unpark(w.stored(index, tail))
		default:
			w.upload(partition)
		}
		w.later("job done", p, func() { p.with(func(b *Burst) { partition.finished(b, j, epoch, nil, w.now) }) })
	})
}

// pack parks what a log has committed past its manifest.
func (w *world) pack(index int32, log *memLog) tier.ParkedTail {
	base := min(log.tiers.ManifestEnd, log.committed)
	w.packs = append(w.packs, simPack{index, base, slices.Clone(log.entries[base:log.committed])})
	return tier.ParkedTail{Position: int64(len(w.packs) - 1), End: log.committed}
}

// stored is a partition's manifest, continued by a parked tail if that joins on.
func (w *world) stored(index int32, tail metadata.ParkedTail) []entry {
	manifest := w.bucket[index]
	end := int64(len(manifest))
	if tail.End <= end || w.packs[tail.Position].base > end {
		return manifest
	}
	pack := w.packs[tail.Position]
	return slices.Concat(manifest, pack.entries[end-pack.base:])
}

// upload puts what a leader has committed in the bucket.
func (w *world) upload(p *Partition) {
	log := p.log.(*memLog)
	if p.lead == nil {
		return
	}
	if log.committed > int64(len(w.bucket[p.id.Index])) {
		w.bucket[p.id.Index] = slices.Clone(log.entries[:log.committed])
	}
	log.tiers.ManifestEnd = max(log.tiers.ManifestEnd, log.committed)
	p.keepTicking()
}

// ask sends a request that outlives its process. The process may give up on it, before or after it is decided.
func (p *process) ask(partition *Partition, r request) {
	w, told := p.w, false
	tell := func(err error) {
		if !told {
			told = true
			p.with(func(b *Burst) { partition.answered(b, r, err, w.now) })
		}
	}
	w.later("request", nil, func() {
		result := w.decide(event(p.self, []request{r}))
		decided := len(w.images) - 1
		w.later("answer", p, func() {
			p.catchUp(decided)
			tell(result.Err(0))
		})
	})
	if w.rng.IntN(8) == 0 {
		w.later("give up", p, func() { tell(errUnknown) })
	}
}

// simWrite is a client's acks=all write.
type simWrite struct {
	w      *world
	index  int32
	value  int64
	offset int64
	done   bool
	err    error
}

func (s *simWrite) Done(err error) Flusher {
	if s.done {
		fail("write %d was answered twice", s.value)
	}
	s.done, s.err = true, err
	if err == nil {
		s.w.check()
		if truth := s.w.truth[s.index]; s.offset >= int64(len(truth)) || truth[s.offset].value != s.value {
			fail("write %d was acknowledged at offset %d, where it is not committed", s.value, s.offset)
		}
	}
	return nil
}

func (w *world) write(p *process, index int32, acksAll bool) *simWrite {
	w.writes++
	s := &simWrite{w: w, index: index, value: w.writes}
	partition := p.partitions[index]
	if partition == nil {
		s.done, s.err = true, errUnknown
		return s
	}
	a := Append{Batch: batchOf(s.value), LeaderEpoch: -1, Deadline: w.now.Add(5 * time.Second)}
	if acksAll {
		a.Waiter = s
	}
	p.with(func(b *Burst) {
		written, _, err := partition.Append(b, a, w.now)
		s.offset, s.done, s.err = written.Base, err != nil, err
	})
	return s
}
