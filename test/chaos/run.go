package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// Options describes a run. The seed fixes the faults, their victims and their
// lengths; real processes add timing of their own.
type Options struct {
	Seed uint64
	// Duration is how long to go on injecting. At 0, each fault comes once.
	Duration time.Duration
	Faults   []string // default: all
	Kafka    bool     // run Apache Kafka in place of Firn
}

const shownFindings = 5

// Run fails the test unless the cluster keeps its promises.
func Run(t harness.T, o Options) {
	t.Logf("seed %d", o.Seed)
	chosen := o.chosenFaults(t)
	n := startCluster(t, o)
	ctx, giveUp := context.WithCancel(t.Context())
	running, stop := context.WithCancel(ctx)
	w := &workload{options: n.cluster.Options(), ctx: ctx, running: running}
	n.clients = w
	defer giveUp()
	defer stop()
	w.start(o.Seed)
	w.awaitProgress(t)

	injected, began := 0, time.Now()
	for ; time.Since(began) < o.Duration || o.Duration == 0 && injected < len(chosen); injected++ {
		require.NoError(t, t.Context().Err(), "interrupted")
		if injected%len(chosen) == 0 {
			n.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		}
		f := chosen[injected%len(chosen)]
		t.Logf("%s %s", time.Now().Format(time.TimeOnly), f.name)
		n.inject(f)
		if f.takesDisk || n.random.IntN(2) == 0 {
			w.awaitProgress(t)
		}
	}
	n.awaitWhole()
	w.awaitProgress(t)
	stop()
	w.awaitFinish(t)

	h := &w.history
	h.readFinalState(t, n.cluster)
	findings := Check(h)
	for kind, found := range findings {
		t.Errorf("%s (%d):\n  %s", kind, len(found), strings.Join(found[:min(len(found), shownFindings)], "\n  "))
	}
	t.Logf("seed %d: %d faults, %d writes, %d transactions, %d copying transactions; %d kinds of finding",
		o.Seed, injected, len(h.Writes), len(h.Transactions), w.successes["copying"], len(findings))
}

func (o Options) chosenFaults(t harness.T) []fault {
	require.Subset(t, FaultNames(), o.Faults, "unknown fault")
	chosen := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return o.Kafka && !f.onKafka || len(o.Faults) > 0 && !slices.Contains(o.Faults, f.name)
	})
	require.NotEmpty(t, chosen, "none of these faults applies to Kafka")
	return chosen
}

func startCluster(t harness.T, o Options) *nemesis {
	n := &nemesis{t: t, random: rand.New(rand.NewPCG(o.Seed, 0))}
	settings := []string{"replica.lag.time.max.ms=3000", "group.initial.rebalance.delay.ms=0"}
	if o.Kafka {
		n.cluster = harness.StartKafka(t, harness.KafkaOptions{Nodes: 3, Settings: settings})
	} else {
		n.minio = harness.StartMinIO(t)
		sdk := []harness.SDK{harness.AWSSDK, harness.MinIOSDK}[o.Seed%2]
		n.firn = harness.StartFirn(t, harness.FirnOptions{
			Agents: 3, Bucket: n.minio.NewBucket(sdk), Proxied: true, Settings: settings, Args: []string{"--replace-after", "5s"},
		})
		n.cluster = n.firn.Cluster
	}
	for _, topic := range allTopics {
		configs := []string{"segment.bytes=1048576", "segment.ms=3000"}
		if topic == tieredTopic || topic == ledgerTopic {
			configs = append(configs, "local.retention.ms=1000")
		}
		n.cluster.CreateTopic(topic, partitionsPerTopic, configs...)
	}
	return n
}

func (n *nemesis) inject(f fault) {
	for _, node := range n.cluster.Nodes {
		require.True(n.t, node.Running(), "%s exited by itself", node.Name)
	}
	if f.takesDisk {
		n.awaitWhole()
	}
	f.inject(n)
	if f.takesDisk {
		n.awaitWhole()
	}
}

func (n *nemesis) awaitWhole() {
	if n.firn != nil {
		n.firn.WaitVoters()
	}
	n.cluster.WaitInSync()
}

// awaitFinish is bounded because a producer with a write in doubt ignores its context.
func (w *workload) awaitFinish(t harness.T) {
	finished := make(chan struct{})
	go func() {
		w.clients.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-w.ctx.Done():
		require.FailNow(t, "interrupted")
	case <-time.After(harness.Patience):
		require.FailNow(t, "a client is stuck, though every fault has ended")
	}
}

// awaitProgress waits until every activity has succeeded once more. It gives up
// on one whose client has failed, which Check reports.
func (w *workload) awaitProgress(t harness.T) {
	var before map[string]int
	w.note(func(*History) { before = maps.Clone(w.successes) })
	harness.Eventually(t, "clients get on again", func(context.Context) (err error) {
		w.note(func(h *History) {
			for activity, count := range before {
				if w.successes[activity] == count && len(h.Complaints) == 0 {
					err = fmt.Errorf("stuck: %s", activity)
				}
			}
		})
		return err
	})
}
