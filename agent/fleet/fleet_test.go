package fleet_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/fleet"
	"firn/agent/peer"
	"firn/internal/porttest"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
	"firn/tier/bucket/buckettest"
)

const patience = 60 * time.Second

// testAgent is a member on a real store and peer port. It has no logs, so its replicas are always caught up.
type testAgent struct {
	*fleet.Member
	t        *testing.T
	bucket   *buckettest.Faulty
	folder   string
	address  string
	node     *peer.Node
	store    *store.Store
	registry *prometheus.Registry
	// afterCommit, if set, is taken by the next commit that changes something, which then reports a failure.
	afterCommit atomic.Pointer[func()]
	// stopReplicas waits for the stand-in for the replicas to end.
	stopReplicas func()
}

func newAgent(t *testing.T, b *buckettest.Faulty) *testAgent {
	a := &testAgent{t: t, bucket: b, folder: t.TempDir(), address: porttest.Reserve(t)}
	t.Cleanup(a.kill)
	return a
}

func startFleet(t *testing.T, size int) []*testAgent {
	b, agents := buckettest.New(t), make([]*testAgent, size)
	for i := range agents {
		agents[i] = newAgent(t, b)
		require.NoError(t, agents[i].start())
	}
	for _, a := range agents {
		a.eventually("the voters grow", func(*metadata.Image) bool { return size < 3 || len(a.Voters()) == 3 })
	}
	return agents
}

func (a *testAgent) ctx() context.Context {
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	a.t.Cleanup(cancel)
	return ctx
}

func (a *testAgent) start() error {
	listener, err := new(net.ListenConfig).Listen(a.ctx(), "tcp", a.address)
	if err != nil {
		return err
	}
	a.registry = prometheus.NewRegistry()
	logger := slog.New(slog.NewTextHandler(a.t.Output(), nil)).With("on", a.address)
	a.node = peer.New(peer.Options{Listener: listener})
	if a.store, err = store.Open(a.ctx(), store.Options{Dir: filepath.Join(a.folder, "metadata"), Bucket: a.bucket, Peers: a.node, Logger: logger}); err != nil {
		return err
	}
	a.Member, err = fleet.Join(a.ctx(), fleet.Options{Store: lossyStore{a.store, a}, Peers: a.node, LogDir: filepath.Join(a.folder, "logs"), Logger: logger, Metrics: a.registry})
	if err == nil {
		a.startReplicas()
	}
	return err
}

type lossyStore struct {
	*store.Store
	agent *testAgent
}

func (s lossyStore) Commit(ctx context.Context, basis *metadata.Image, records []metadata.Record) (*metadata.Image, error) {
	committed, err := s.Store.Commit(ctx, basis, records)
	if err == nil && len(records) > 0 {
		if then := s.agent.afterCommit.Swap(nil); then != nil {
			(*then)()
			return nil, errors.New("the answer was lost")
		}
	}
	return committed, err
}

func (a *testAgent) kill() {
	if a.node != nil {
		_ = a.node.Close()
	}
	if a.Member != nil {
		a.stopReplicas()
		a.Close()
	}
	if a.store != nil {
		_ = a.store.Close()
	}
	a.node, a.Member, a.store = nil, nil, nil
}

func (a *testAgent) startReplicas() {
	ctx, cancel := context.WithCancel(a.t.Context())
	wake := make(chan *metadata.Image, 1)
	a.Watch(func(img *metadata.Image) {
		select {
		case <-wake:
		default:
		}
		wake <- img
	})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-wake:
			case <-time.After(time.Second):
			case <-ctx.Done():
				return
			}
			for _, event := range a.duties(a.store.Image()) {
				_, _ = a.Submit(ctx, event)
			}
		}
	})
	a.stopReplicas = func() { cancel(); running.Wait() }
}

func (a *testAgent) duties(img *metadata.Image) (events []controller.Event) {
	for t := range img.Topics() {
		for i, p := range t.Partitions {
			var isr []controller.Member
			for _, id := range p.Replicas {
				if slices.Contains(p.ISR, id) || img.MayJoinISR(p, id) {
					isr = append(isr, controller.Member{ID: id, Epoch: img.Agent(id).Epoch})
				}
			}
			switch index := int32(i); {
			case p.Leader != a.ID() || p.Parked:
			case img.Cluster.Parking:
				events = append(events, controller.Uploaded{Agent: a.ID(), AgentEpoch: a.Epoch(), Partitions: []controller.FinalOffset{
					{TopicID: t.ID, Index: index, LeaderEpoch: p.LeaderEpoch, End: 42},
				}})
			case p.Successor != 0:
				events = append(events, controller.HandOver{Agent: a.ID(), AgentEpoch: a.Epoch(), Partitions: []controller.HandOverItem{
					{TopicID: t.ID, Index: index, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, Successor: p.Successor},
				}})
			case len(isr) > len(p.ISR) || len(isr) == 1 && !p.SoleSynced:
				events = append(events, controller.AlterISR{Agent: a.ID(), AgentEpoch: a.Epoch(), Changes: []controller.ISRChange{
					{TopicID: t.ID, Index: index, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: isr, Synced: true},
				}})
			}
		}
	}
	return events
}

func (a *testAgent) eventually(what string, met func(*metadata.Image) bool) {
	a.t.Helper()
	require.Eventually(a.t, func() bool { return met(a.Image()) }, patience, 10*time.Millisecond, what)
}

func (a *testAgent) awaitISR(size int) {
	a.t.Helper()
	a.eventually("every partition has a leader and its ISR", func(img *metadata.Image) bool {
		return !slices.ContainsFunc(img.Topic("t").Partitions, func(p *metadata.Partition) bool { return len(p.ISR) != size || p.Leader < 0 })
	})
}

func (a *testAgent) create(name string, copies int16) {
	a.t.Helper()
	result, err := a.Submit(a.ctx(), controller.CreateTopics{Topics: []controller.NewTopic{
		{ID: controller.NewTopicID(), Name: name, Partitions: 3, ReplicationFactor: copies},
	}})
	require.NoError(a.t, errors.Join(err, result.FirstErr()))
}

func together(t *testing.T, agents []*testAgent, work func(*testAgent) error) {
	errs := make([]error, len(agents))
	var running sync.WaitGroup
	for i, a := range agents {
		running.Go(func() { errs[i] = work(a) })
	}
	running.Wait()
	require.NoError(t, errors.Join(errs...))
}

func leave(a *testAgent) error {
	defer a.kill()
	return a.Drain(a.ctx())
}

func TestO3EveryAgentKnowsANewTopicAndWatchersSeeItFirst(t *testing.T) {
	t.Parallel()
	agents := startFleet(t, 3)
	var watched atomic.Bool
	agents[1].Watch(func(img *metadata.Image) { watched.Store(img.Topic("t") != nil) })
	agents[2].create("t", 3)
	require.True(t, watched.Load())
	for _, a := range agents {
		require.NotNil(t, a.Image().Topic("t"))
	}
	result, err := agents[1].Submit(agents[1].ctx(), controller.DeleteTopics{Topics: []controller.TopicRef{{Name: "missing"}, {Name: "t"}}})
	require.NoError(t, err)
	require.ErrorIs(t, result.Err(0), kerr.UnknownTopicOrPartition)
	require.NoError(t, result.Err(1))
}

func TestControllerIsReplacedWhenKilledAndWhenSilent(t *testing.T) {
	t.Parallel()
	agents := startFleet(t, 3)
	agents[0].create("t", 3)
	for _, silent := range []bool{false, true} {
		id := agents[0].Image().Cluster.Controller
		victim, witness := agents[id-1], agents[id%3]
		victim.kill()
		var mute net.Listener
		if silent {
			var err error
			mute, err = new(net.ListenConfig).Listen(victim.ctx(), "tcp", victim.address)
			require.NoError(t, err)
		}
		witness.awaitISR(2)
		witness.create("made-without-"+witness.Image().Agent(id).ProcessID, 1)
		if silent {
			require.NoError(t, mute.Close())
		}
		require.NoError(t, victim.start())
		require.Equal(t, id, victim.ID())
		victim.awaitISR(3)
	}
}

func TestAnAdministratorsChangeSucceedsThoughTheControllersAnswerIsLost(t *testing.T) {
	t.Parallel()
	a := startFleet(t, 1)[0]
	a.create("t", 1)
	submit := func(event controller.Event, meanwhile func()) controller.Result {
		a.afterCommit.Store(&meanwhile)
		result, err := a.Submit(a.ctx(), event)
		require.NoError(t, err, "%T", event)
		require.Nil(t, a.afterCommit.Load())
		return result
	}
	acl := metadata.ACL{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "t", PatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ada", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	}
	for _, event := range []controller.Event{
		controller.CreatePartitions{Topics: []controller.NewPartitions{{Name: "t", Count: 9}}},
		controller.AlterUsers{Changes: []controller.UserChange{{Name: "ada", Mechanism: metadata.ScramSHA256, Credential: &metadata.Credential{Iterations: 4096}}}},
		controller.AlterUsers{Changes: []controller.UserChange{{Name: "ada", Mechanism: metadata.ScramSHA256}}},
		controller.CreateACLs{ACLs: []metadata.ACL{acl}},
	} {
		result := submit(event, func() {})
		require.NoError(t, result.FirstErr(), "%T", event)
	}
	result := submit(controller.DeleteACLs{Filters: []controller.ACLFilter{{
		ResourceType: acl.ResourceType, PatternType: acl.PatternType, Operation: acl.Operation, Permission: acl.Permission,
	}}}, func() {})
	require.Equal(t, [][]metadata.ACL{{acl}}, result.ACLs)

	deleted, remade := a.Image().Topic("t").ID, controller.NewTopicID()
	result = submit(controller.DeleteTopics{Topics: []controller.TopicRef{{Name: "t"}, {Name: "missing"}}}, func() {
		img := a.store.Image()
		records, _ := controller.Decide(img, controller.CreateTopics{Topics: []controller.NewTopic{{ID: remade, Name: "t", Partitions: 1, ReplicationFactor: 1}}}, time.Now())
		_, _ = a.store.Commit(t.Context(), img, records)
	})
	require.NoError(t, result.Err(0))
	require.Equal(t, deleted, result.Topics[0].ID)
	require.ErrorIs(t, result.Err(1), kerr.UnknownTopicOrPartition)
	require.NotNil(t, a.Image().TopicByID(remade), "the repeat deleted a new topic of the same name")
}

func TestWholeFleetRestartsAtNewAddresses(t *testing.T) {
	t.Parallel()
	agents := startFleet(t, 3)
	agents[0].create("t", 3)
	for _, a := range agents {
		_ = a.node.Close()
	}
	for _, a := range agents {
		a.kill()
		a.address = porttest.Reserve(t)
	}
	together(t, agents, (*testAgent).start)
	for i, a := range agents {
		require.EqualValues(t, i+1, a.ID())
		a.awaitISR(3)
	}
}

func TestEmptyDiskTakesTheIDAndGetsAVoteOfItsOwn(t *testing.T) {
	t.Parallel()
	agents := startFleet(t, 3)
	agents[0].create("t", 3)
	a := agents[0]
	a.kill()
	a.folder = t.TempDir()
	t.Cleanup(a.kill)
	require.NoError(t, a.start())
	require.EqualValues(t, 1, a.ID())
	a.awaitISR(3)
	a.eventually("the new store votes", func(*metadata.Image) bool { return slices.Contains(a.Voters(), a.store.Self()) })
}

func TestFleetShrinksToOneParksAndResumes(t *testing.T) {
	t.Parallel()
	agents := startFleet(t, 3)
	agents[0].create("t", -1)
	for _, a := range agents {
		require.NoError(t, leave(a))
	}
	for i := range agents {
		agents[i] = newAgent(t, agents[i].bucket)
		require.NoError(t, agents[i].start())
	}
	agents[0].awaitISR(3)
	require.EqualValues(t, 42, agents[0].Image().Topic("t").Partitions[0].Floor)
	together(t, agents, leave)
}

func TestDeletedLogsAreWaitedForAndBlockAPark(t *testing.T) {
	t.Parallel()
	a := startFleet(t, 1)[0]
	a.create("t", 1)
	a.kill()
	require.NoError(t, a.start())
	require.Empty(t, a.Waits())

	a.kill()
	require.NoError(t, os.RemoveAll(filepath.Join(a.folder, "logs")))
	require.NoError(t, a.start())
	require.Equal(t, []int32{1}, a.Waits()[0].Agents)
	families, err := a.registry.Gather()
	require.NoError(t, err)
	var page strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&page, family)
		require.NoError(t, err)
	}
	require.Contains(t, page.String(), `firn_cluster_waits{command="firn topic elect --unclean TOPIC",kind="replica"} 1`)
	require.Contains(t, page.String(), `firn_cluster_awaited_agent{agent="1"} 1`)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	require.ErrorContains(t, a.Drain(ctx), "have no leader")
}

func TestDeletedTopicIsSweptOnlyOnceTheBucketRecordsThat(t *testing.T) {
	t.Parallel()
	a := startFleet(t, 1)[0]
	var snapshotAtSweep atomic.Uint64
	a.OnSweep(func(context.Context, [16]byte) error {
		snapshotAtSweep.Store(a.store.SnapshotRevision())
		return nil
	})
	a.create("t", 1)
	beforeDeletion := a.Image().Revision
	_, err := a.Submit(a.ctx(), controller.DeleteTopics{Topics: []controller.TopicRef{{Name: "t"}}})
	require.NoError(t, err)
	a.eventually("the note is dropped", func(img *metadata.Image) bool { return slices.Collect(img.DeletedTopics()) == nil })
	require.Greater(t, snapshotAtSweep.Load(), beforeDeletion)
}
