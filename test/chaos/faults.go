package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// fault is done and undone by inject. None goes beyond what a fleet of three
// promises to survive.
type fault struct {
	name         string
	inject       func(*nemesis)
	condition    condition // in place of inject
	sparesAgents bool      // no agent's process ends
	onKafka      bool      // Kafka survives it too, which shows that the checker cries no wolf
	// The next fault usually strikes while the cluster is still mending. One
	// that takes a disk away waits until every copy is whole, before and after.
	takesDisk bool
}

// A condition lasts until it is ended. Its harsh form is a fault by itself, and its mild one accompanies others.
type condition func(n *nemesis, harsh bool) (end func())

const clockFault = "clock"

var faults = []fault{
	{name: "kill", inject: func(n *nemesis) { n.kill(n.pick(1)) }, onKafka: true},
	{name: "kill-two", inject: func(n *nemesis) { n.kill(n.pick(2)) }, onKafka: true},
	{name: "kill-all", inject: func(n *nemesis) { n.kill(n.cluster.Nodes) }, onKafka: true},
	{name: "pause", inject: (*nemesis).pause, sparesAgents: true, onKafka: true},
	{name: "stop", inject: (*nemesis).stop, onKafka: true},
	{name: "wipe", inject: (*nemesis).wipe, takesDisk: true},
	{name: "isolate", inject: (*nemesis).isolate, sparesAgents: true},
	{name: "one-way", inject: (*nemesis).oneWay, sparesAgents: true},
	{name: "split-pair", inject: (*nemesis).splitPair, sparesAgents: true},
	{name: "delay", condition: (*nemesis).delay, sparesAgents: true},
	{name: "bucket-down", inject: (*nemesis).bucketDown},
	{name: "bucket-hangs", inject: (*nemesis).bucketHangs, sparesAgents: true},
	{name: "park", inject: (*nemesis).park, takesDisk: true},
	{name: "recover", inject: (*nemesis).recoverFleet, takesDisk: true},
	{name: "replace", inject: (*nemesis).replace, takesDisk: true},
	{name: "scale", inject: (*nemesis).scale, takesDisk: true},
	{name: "starve", inject: (*nemesis).starve, sparesAgents: true},
	{name: "bucket-slow", condition: troubledBucket(bucketTrouble{delay: 100 * time.Millisecond}, bucketTrouble{delay: 4 * time.Second}), sparesAgents: true},
	{name: "bucket-throttles", condition: troubledBucket(bucketTrouble{throttled: 0.1}, bucketTrouble{throttled: 0.8}), sparesAgents: true},
	{name: "bucket-drops", condition: troubledBucket(bucketTrouble{unanswered: 0.1}, bucketTrouble{unanswered: 0.8}), sparesAgents: true},
	{name: clockFault, condition: (*nemesis).jumpClocks, sparesAgents: true},
}

// FaultNames lists the faults that a run can inject.
func FaultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

// nemesis holds what faults act on.
type nemesis struct {
	t           harness.T
	random      *rand.Rand
	cluster     *harness.Cluster
	firn        *harness.Firn // nil on Kafka, as are the next two
	minio       *harness.MinIO
	bucketProxy *bucketProxy
	clockBinary string // the build whose clock can be set, if the run needs one
	clients     *workload
}

func (n *nemesis) pick(count int) []*harness.Node {
	nodes := slices.Clone(n.cluster.Nodes)
	n.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	for _, node := range nodes[:count] {
		n.t.Logf("         %s", node.Name)
	}
	return nodes[:count]
}

// hold lasts from less than it takes to notice a fault to well past it.
func (n *nemesis) hold() {
	harness.Sleep(n.t.Context(), time.Duration(200+n.random.IntN(6000))*time.Millisecond)
}

func signalAll(nodes []*harness.Node, signal syscall.Signal) {
	for _, node := range nodes {
		node.Signal(signal)
	}
}

func (n *nemesis) kill(nodes []*harness.Node) {
	signalAll(nodes, syscall.SIGKILL)
	for _, node := range nodes {
		node.Wait()
	}
	n.hold()
	n.cluster.Start()
}

func (n *nemesis) pause() {
	node := n.pick(1)[0]
	node.Pause()
	n.hold()
	node.Resume()
}

// starve gives every agent only short turns on a processor, as an overloaded machine does.
func (n *nemesis) starve() {
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Duration(5+n.random.IntN(15))*time.Second)
	defer cancel()
	var starving sync.WaitGroup
	for _, node := range n.cluster.Nodes {
		starving.Go(func() {
			for harness.Sleep(ctx, 30*time.Millisecond) {
				node.Pause()
				harness.Sleep(ctx, rand.N(1500*time.Millisecond))
				node.Resume()
			}
		})
	}
	starving.Wait()
}

func (n *nemesis) drain(nodes ...*harness.Node) {
	signalAll(nodes, syscall.SIGTERM)
	for _, node := range nodes {
		if code := node.Wait(); n.firn != nil {
			require.Zero(n.t, code, "exit code of %s after SIGTERM", node.Name)
		}
	}
}

func (n *nemesis) stop() {
	n.drain(n.pick(1)...)
	n.hold()
	n.cluster.Start()
}

func (n *nemesis) wipe() {
	node := n.pick(1)[0]
	node.Kill()
	node.Wipe()
	n.hold()
	node.Start()
}

// mend ends a network fault: what was held back either arrives late or is lost.
func (n *nemesis) mend() {
	n.hold()
	n.heal()
}

func (n *nemesis) heal() {
	if n.random.IntN(2) == 0 {
		n.firn.ResetLinks()
	}
	n.firn.Heal()
}

func (n *nemesis) isolate() {
	n.firn.Isolate(n.pick(1)[0])
	n.mend()
}

// oneWay makes one agent deaf or mute.
func (n *nemesis) oneWay() {
	node, deaf := n.pick(1)[0], n.random.IntN(2) == 0
	for _, other := range n.cluster.Nodes {
		switch {
		case other == node:
		case deaf:
			n.firn.Cut(other, node)
		default:
			n.firn.Cut(node, other)
		}
	}
	n.mend()
}

// splitPair parts two agents that the third still reaches.
func (n *nemesis) splitPair() {
	pair := n.pick(2)
	n.firn.Cut(pair[0], pair[1])
	n.firn.Cut(pair[1], pair[0])
	n.mend()
}

func (n *nemesis) delay(harsh bool) (end func()) {
	mostMs := 40
	if harsh {
		mostMs = 400
	}
	for _, from := range n.cluster.Nodes {
		for _, to := range n.cluster.Nodes {
			n.firn.Delay(from, to, time.Duration(n.random.IntN(mostMs))*time.Millisecond)
		}
	}
	return n.heal
}

// bucketDown also crashes an agent, since failover and restarts need no bucket.
func (n *nemesis) bucketDown() {
	n.minio.Kill()
	n.hold()
	n.kill(n.pick(1))
	n.minio.Start()
}

// bucketHangs leaves requests in doubt across a change of leaders.
func (n *nemesis) bucketHangs() {
	n.minio.Pause()
	n.hold()
	n.pause()
	n.minio.Resume()
}

// park stops the whole fleet, throws its disks away, and resumes from the bucket.
func (n *nemesis) park() {
	n.drain(n.cluster.Nodes...)
	for _, node := range n.cluster.Nodes {
		node.Wipe()
	}
	n.cluster.Start()
}

// recoverFleet loses every agent and disk. The writers rest first, for as long as a recovery may lose, so that
// the checker can still demand every record. They then write on into the outage.
func (n *nemesis) recoverFleet() {
	const recoveryLoss = 10 * time.Second
	n.clients.resting.Store(true)
	harness.Sleep(n.t.Context(), time.Second)
	new(History).awaitStableEnds(n.t, n.cluster)
	for quiet := -1; quiet != n.clients.activity() && n.t.Context().Err() == nil; harness.Sleep(n.t.Context(), recoveryLoss) {
		quiet = n.clients.activity()
	}
	signalAll(n.cluster.Nodes, syscall.SIGKILL)
	for _, node := range n.cluster.Nodes {
		node.Wait()
		node.Wipe()
		if n.random.IntN(2) == 0 {
			node.Launch()
		}
	}
	n.clients.resting.Store(false)
	n.firn.Recover("--yes").Output(n.t)
	n.cluster.Start()
}

// retire takes an agent out for good. The first stays, as the clients' way in.
func (n *nemesis) retire() *harness.Node {
	i := 1 + n.random.IntN(len(n.cluster.Nodes)-1)
	node := n.cluster.Nodes[i]
	n.t.Logf("         %s", node.Name)
	n.cluster.Nodes = slices.Delete(n.cluster.Nodes, i, i+1)
	return node
}

func (n *nemesis) replace() {
	node := n.retire()
	node.Kill()
	node.Wipe()
	n.giveClock(n.firn.AddAgent()).Start()
}

func (n *nemesis) scale() {
	n.giveClock(n.firn.AddAgent()).Start()
	n.hold()
	node := n.retire()
	n.drain(node)
	node.Wipe()
}
