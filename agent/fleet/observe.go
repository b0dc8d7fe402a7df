package fleet

import (
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
)

// logChanges tells the operator what a decision did to the fleet and its partitions.
func (m *Member) logChanges(before, after *metadata.Image) {
	if !m.controls(before) && m.controls(after) {
		m.logger.Info("became the controller", "agent", after.Cluster.Controller)
	}
	for _, agent := range after.Agents() {
		if old := before.Agent(agent.ID); old == nil || old.Epoch != agent.Epoch || stateOf(old) != stateOf(agent) {
			m.logger.Info("agent is "+stateOf(agent), "agent", agent.ID, "address", agent.PeerAddress)
		}
	}
	if before.Cluster.Parking != after.Cluster.Parking {
		m.logger.Info("parking changed", "parking", after.Cluster.Parking)
	}
	changed, _ := after.ChangedTopics(before)
	for _, t := range changed {
		m.noteElections(before.TopicByID(t.ID), t)
	}
}

func (m *Member) noteElections(old, t *metadata.Topic) {
	for index, p := range t.Partitions {
		was := old.Partition(int32(index))
		if was == nil || was.LeaderEpoch == p.LeaderEpoch || p.Leader == metadata.NoLeader {
			continue
		}
		kind := "clean"
		if p.LossEpoch != was.LossEpoch {
			kind = "unclean"
			m.logger.Warn("unclean election: acknowledged records may be lost", "topic", t.Name, "partition", index, "leader", p.Leader)
		}
		m.metrics.elections.WithLabelValues(kind).Inc()
	}
}

var agentStates = []string{"live", "draining", "fenced", "released"}

func stateOf(agent *metadata.Agent) string {
	switch {
	case agent.Released:
		return "released"
	case agent.Fenced:
		return "fenced"
	case agent.Draining:
		return "draining"
	default:
		return "live"
	}
}

var (
	controllerDesc = prometheus.NewDesc("firn_controller_active", "1 on the agent that is the controller.", nil, nil)
	agentsDesc     = prometheus.NewDesc("firn_cluster_agents", "Registered agents, by state.", []string{"state"}, nil)
	partitionsDesc = prometheus.NewDesc("firn_cluster_partitions",
		"Partitions in the cluster: all, offline, under_replicated, under_min_isr and moving.", []string{"state"}, nil)
	waitsDesc = prometheus.NewDesc("firn_cluster_waits",
		"Places where the cluster waits rather than risk acknowledged writes, by kind, with the command that ends such a wait.", []string{"kind", "command"}, nil)
	awaitedDesc = prometheus.NewDesc("firn_cluster_awaited_agent", "1 for each agent whose return would end a wait.", []string{"agent"}, nil)
)

// waitCommands leave out topic names and numbers, which would make the labels unbounded.
var waitCommands = map[controller.WaitKind]string{
	controller.WaitForReplica:    "firn topic elect --unclean TOPIC",
	controller.WaitForCopies:     "firn cluster set default.replication.factor=N, or firn topic alter TOPIC --replicas N",
	controller.WaitForVoters:     "firn cluster recover",
	controller.WaitForSlowVoters: "",
}

// metrics counts decisions as they happen, and reads the rest from the Image when scraped.
type metrics struct {
	member    *Member
	commits   *prometheus.HistogramVec
	elections *prometheus.CounterVec
}

func newMetrics(member *Member, registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	m := &metrics{
		member: member,
		commits: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "firn_controller_commit_seconds", Help: "Time to commit decisions, by result.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 7),
		}, []string{"result"}),
		elections: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_controller_elections_total", Help: "Leaders that this agent elected as controller, by kind.",
		}, []string{"kind"}),
	}
	m.elections.WithLabelValues("unclean")
	if registerer != nil {
		registerer.MustRegister(m)
	}
	return m
}

func (m *metrics) observeCommit(started time.Time, err error) {
	result := "ok"
	if errors.Is(err, store.ErrStale) {
		result = "stale"
	} else if err != nil {
		result = "unknown"
	}
	m.commits.WithLabelValues(result).Observe(time.Since(started).Seconds())
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{controllerDesc, agentsDesc, partitionsDesc, waitsDesc, awaitedDesc} {
		out <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	img := m.member.Image()
	gauge(controllerDesc, oneIf(m.member.controls(img)))
	agents := map[string]int{}
	for _, agent := range img.Agents() {
		agents[stateOf(agent)]++
	}
	for _, state := range agentStates {
		gauge(agentsDesc, agents[state], state)
	}
	for state, total := range countPartitions(img) {
		gauge(partitionsDesc, total, state)
	}
	waits, awaited := map[controller.WaitKind]int{}, map[int32]bool{}
	for _, wait := range m.member.Waits() {
		waits[wait.Kind]++
		for _, id := range wait.Agents {
			awaited[id] = true
		}
	}
	for kind, command := range waitCommands {
		gauge(waitsDesc, waits[kind], string(kind), command)
	}
	for id := range awaited {
		gauge(awaitedDesc, 1, strconv.Itoa(int(id)))
	}
}

func countPartitions(img *metadata.Image) map[string]int {
	var offline, underReplicated, underMinISR, moving int
	for t := range img.Topics() {
		for _, p := range t.Partitions {
			offline += oneIf(p.Leader == metadata.NoLeader)
			underReplicated += oneIf(len(p.ISR) < t.CopiesOf(p))
			underMinISR += oneIf(len(p.ISR) < t.MinISROf(p))
			moving += oneIf(p.Moving())
		}
	}
	return map[string]int{
		"all": img.PartitionCount(), "offline": offline, "under_replicated": underReplicated, "under_min_isr": underMinISR, "moving": moving,
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
