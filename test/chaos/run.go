package chaos

import (
	"cmp"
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
	// Duration is how long to go on injecting. At 0, each fault comes once, by itself, and resources are not measured.
	Duration  time.Duration
	Faults    []string // default: all
	Rate      int      // default: DefaultRate
	Plaintext bool     // no TLS and no SASL
	Kafka     bool     // run Apache Kafka in place of Firn
}

const (
	// DefaultRate is about how many records a second the plain producers write. The other writers keep in proportion.
	DefaultRate = 1000

	// A long run is cut into rounds, each checked and then deleted, so that neither the logs nor the history grow.
	minRounds     = 6
	maxRoundTime  = 2 * time.Minute
	shownFindings = 5
)

// run is what lasts from one round to the next.
type run struct {
	Options
	*nemesis
	deck     []fault // what is left of this shuffle
	injected int
	last     *History
}

// Run fails the test unless the cluster keeps its promises.
func Run(t harness.T, o Options) {
	t.Logf("seed %d", o.Seed)
	require.GreaterOrEqual(t, o.Rate, 0, "the rate")
	chosen := o.chosenFaults(t)
	r := &run{Options: o, nemesis: startCluster(t, o, chosen), last: new(History)}
	if o.Duration == 0 {
		r.round(0, chosen, func() bool { return r.injected < len(chosen) })
		return
	}
	r.soak(chosen)
}

// soak ends with a third in which no agent restarts, since a restart would hide what a process has leaked.
func (r *run) soak(chosen []fault) {
	rounds := max(minRounds, int(r.Duration/maxRoundTime))
	firstLongLived, before := rounds-rounds/3, usage{}
	if !r.Kafka {
		before = r.storageUsage()
	}
	began := time.Now()
	for number := 0; number < rounds && !r.t.Failed(); number++ {
		sparing := slices.DeleteFunc(slices.Clone(chosen), func(f fault) bool { return !f.sparesAgents })
		if number == firstLongLived && len(sparing) > 0 && !r.Kafka {
			chosen, r.deck = sparing, nil
		}
		end, injected := began.Add(r.Duration/time.Duration(rounds)*time.Duration(number+1)), r.injected
		r.round(number, chosen, func() bool { return r.injected == injected || time.Now().Before(end) })
		r.last.deleteRecords(r.t, r.cluster)
		if number == firstLongLived && !r.Kafka {
			harness.Sleep(r.t.Context(), restBeforeMeasuring)
			maps.Copy(before, r.processUsage())
		}
	}
	if !r.Kafka && !r.t.Failed() {
		r.requireFlat(before)
		r.requireAgedOut(rounds)
	}
}

// round runs new clients through faults for as long as more says, and checks their history.
func (r *run) round(number int, chosen []fault, more func() bool) {
	t := r.t
	ctx, giveUp := context.WithCancel(t.Context())
	running, stop := context.WithCancel(ctx)
	defer giveUp()
	defer stop()
	w := &workload{options: r.cluster.Options(), rate: cmp.Or(r.Rate, DefaultRate), ctx: ctx, running: running, history: r.last.next()}
	r.clients = w
	w.start(r.Seed, number)
	w.awaitProgress(t)
	for ; more(); r.injected++ {
		require.NoError(t, t.Context().Err(), "interrupted")
		f := r.draw(chosen)
		r.inject(f, r.company(f, chosen))
		if f.takesDisk || r.random.IntN(2) == 0 {
			w.awaitProgress(t)
		}
	}
	r.awaitWhole()
	w.awaitProgress(t)
	stop()
	w.awaitFinish(t)

	h := &w.history
	h.readFinalState(t, r.cluster)
	h.readAging(t, r.cluster, newWriter(r.Seed, number, lastWriter))
	r.report(h)
	t.Logf("seed %d, round %d: %d faults so far; %d writes, %d transactions, %d copying transactions",
		r.Seed, number+1, r.injected, len(h.Writes), len(h.Transactions), w.successes["copying"])
}

func (r *run) report(h *History) {
	for kind, found := range Check(h) {
		r.t.Errorf("%s (%d):\n  %s", kind, len(found), strings.Join(found[:min(len(found), shownFindings)], "\n  "))
	}
	r.last = h
}

// requireAgedOut requires compaction and retention to finish their work once the load has ended.
func (r *run) requireAgedOut(number int) {
	wr := newWriter(r.Seed, number, lastWriter)
	harness.Sleep(r.t.Context(), time.Until(r.last.Starts[len(r.last.Starts)-1].SeenAt.Add(3*retention)))
	h := r.last.next()
	h.readAging(r.t, r.cluster, wr)
	r.report(&h)
	require.Zero(r.t, overdue(h.AgingFinal, time.Now()), "records that compaction or retention has not removed")
}

func (r *run) draw(chosen []fault) fault {
	if len(r.deck) == 0 {
		r.deck = slices.Clone(chosen)
		r.random.Shuffle(len(r.deck), func(i, j int) { r.deck[i], r.deck[j] = r.deck[j], r.deck[i] })
	}
	f := r.deck[0]
	r.deck = r.deck[1:]
	return f
}

// company picks the conditions that hold, in their mild form, during a fault.
func (r *run) company(f fault, chosen []fault) []fault {
	return slices.DeleteFunc(slices.Clone(chosen), func(other fault) bool {
		return r.Duration == 0 || other.condition == nil || other.name == f.name || r.random.IntN(3) > 0
	})
}

func (o Options) chosenFaults(t harness.T) []fault {
	require.Subset(t, FaultNames(), o.Faults, "unknown fault")
	chosen := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return o.Kafka && !f.onKafka || len(o.Faults) > 0 && !slices.Contains(o.Faults, f.name)
	})
	require.NotEmpty(t, chosen, "none of these faults applies to Kafka")
	return chosen
}

func startCluster(t harness.T, o Options, chosen []fault) *nemesis {
	n := &nemesis{t: t, random: rand.New(rand.NewPCG(o.Seed, 0))}
	settings := []string{"replica.lag.time.max.ms=3000", "group.initial.rebalance.delay.ms=0"}
	if o.Kafka {
		n.cluster = harness.StartKafka(t, harness.KafkaOptions{Nodes: 3, Settings: settings, Secure: !o.Plaintext})
	} else {
		if slices.ContainsFunc(chosen, func(f fault) bool { return f.name == clockFault }) {
			n.clockBinary = buildWithSettableClock(t)
		}
		// The internal topics roll, and so are compacted, many times in a run.
		n.startFirn(o, append(settings, "log.roll.ms=15000"))
	}
	rolling := []string{"segment.bytes=1048576", "segment.ms=3000"}
	for _, topic := range allTopics {
		configs := rolling
		if topic == tieredTopic || topic == ledgerTopic {
			configs = append(configs, "local.retention.ms=1000")
		}
		n.cluster.CreateTopic(topic, partitionsPerTopic, configs...)
	}
	for topic, configs := range agingConfigs {
		n.cluster.CreateTopic(topic, partitionsPerTopic, slices.Concat(rolling, configs)...)
	}
	return n
}

func (n *nemesis) startFirn(o Options, settings []string) {
	n.minio = harness.StartMinIO(n.t)
	n.bucketProxy = startBucketProxy(n.t, n.minio.Address)
	bucket := n.minio.NewBucket([]harness.SDK{harness.AWSSDK, harness.MinIOSDK}[o.Seed%2])
	reroute := strings.NewReplacer(n.minio.Address, n.bucketProxy.address).Replace
	bucket.URL = reroute(bucket.URL)
	for i, variable := range bucket.Env {
		bucket.Env[i] = reroute(variable)
	}
	n.firn = harness.NewFirn(n.t, harness.FirnOptions{
		Agents: 3, Bucket: bucket, Proxied: true, Secure: !o.Plaintext, Settings: settings, Args: []string{"--replace-after", "5s"},
	})
	n.cluster = n.firn.Cluster
	for _, node := range n.cluster.Nodes {
		n.giveClock(node)
	}
	n.cluster.Start()
}

func (n *nemesis) inject(f fault, company []fault) {
	for _, node := range n.cluster.Nodes {
		require.True(n.t, node.Running(), "%s exited by itself", node.Name)
	}
	n.t.Logf("%s %s", time.Now().Format(time.TimeOnly), f.name)
	if f.takesDisk {
		n.awaitWhole()
		defer func() {
			if !n.t.Failed() {
				n.awaitWhole()
			}
		}()
	}
	for _, other := range company {
		n.t.Logf("         with mild %s", other.name)
		defer other.condition(n, false)()
	}
	if f.condition == nil {
		f.inject(n)
		return
	}
	defer f.condition(n, true)()
	n.hold()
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
