package group

import (
	"context"
	"iter"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator/coordinatortest"
	"firn/metadata"
)

type fakeCluster struct {
	topics       map[string]Topic
	version      uint64
	era          int64
	recoveredEnd int64
	config       Config
	timing       Timing
}

func (c *fakeCluster) Topic(name string) (Topic, bool) {
	topic, ok := c.topics[name]
	return topic, ok
}

func (c *fakeCluster) TopicByID(id [16]byte) (Topic, bool) {
	for _, topic := range c.topics {
		if topic.ID == id {
			return topic, true
		}
	}
	return Topic{}, false
}

func (c *fakeCluster) Topics() iter.Seq[Topic]            { return maps.Values(c.topics) }
func (c *fakeCluster) TopicsVersion() uint64              { return c.version }
func (c *fakeCluster) Era() int64                         { return c.era }
func (c *fakeCluster) RecoveredEnd([16]byte, int32) int64 { return c.recoveredEnd }
func (c *fakeCluster) Config() *Config                    { return &c.config }
func (c *fakeCluster) Timing(string) Timing               { return c.timing }

// world is a coordinator with one shard, on a log in memory and a clock that runs only when every goroutine waits.
type world struct {
	*Coordinator
	t       require.TestingT
	ctx     context.Context
	log     *coordinatortest.Log
	view    atomic.Pointer[fakeCluster]
	waiting sync.WaitGroup
}

const (
	testGroup        = "g"
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 60 * time.Second
	retention        = 24 * time.Hour
)

func newWorld(t require.TestingT) *world {
	w := &world{t: t, ctx: context.Background(), log: coordinatortest.NewLog(1)}
	w.view.Store(&fakeCluster{
		topics: map[string]Topic{}, era: 1, timing: Timing{SessionTimeout: sessionTimeout, HeartbeatInterval: time.Second},
		config: Config{
			MinSessionTimeout: 6 * time.Second, MaxSessionTimeout: time.Hour, InitialRebalanceDelay: 3 * time.Second,
			MaxClassicMembers: math.MaxInt32, MaxConsumerMembers: math.MaxInt32, Assignors: []string{"uniform", "range"},
			AllowUpgrade: true, AllowDowngrade: true, OffsetRetention: retention, OffsetRetentionCheckInterval: time.Hour,
			CommitTimeout: time.Second, MaxOffsetMetadataBytes: 16, MaxGroups: math.MaxInt32,
		},
	})
	w.setTopic(metadata.OffsetsTopic, 1)
	w.setTopic("a", 4)
	w.Coordinator = New(w.log, func() Cluster { return w.view.Load() }, nil, nil)
	return w
}

func (w *world) stop() {
	w.Close()
	w.waiting.Wait()
	synctest.Wait()
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		defer w.stop()
		w.pass(time.Millisecond)
		test(t, w)
	})
}

func (w *world) change(edit func(*fakeCluster)) {
	next := *w.view.Load()
	next.topics = maps.Clone(next.topics)
	next.version++
	edit(&next)
	w.view.Store(&next)
}

// setTopic makes or grows a topic, or deletes it when partitions is 0.
func (w *world) setTopic(name string, partitions int32) {
	w.change(func(c *fakeCluster) {
		topic, exists := c.topics[name]
		if !exists {
			topic = Topic{Name: name, ID: [16]byte{byte(c.version), byte(c.version >> 8)}}
		}
		topic.Partitions = partitions
		if c.topics[name] = topic; partitions == 0 {
			delete(c.topics, name)
		}
	})
}

func (w *world) topicID(name string) [16]byte { return w.view.Load().topics[name].ID }

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) failOver() {
	w.log.Elect(0, true)
	w.pass(time.Millisecond)
}

// summary is the test group's, or the zero value.
func (w *world) summary() Summary {
	list, err := w.Summaries(w.ctx)
	require.NoError(w.t, err)
	if i := slices.IndexFunc(list, func(s Summary) bool { return s.ID == testGroup }); i >= 0 {
		return list[i]
	}
	return Summary{}
}

func (w *world) requireGroup(kind, state string, members int) {
	s := w.summary()
	require.Equal(w.t, []any{kind, state, members}, []any{s.Type, s.State, s.Members})
}

// later starts a request that may wait, and returns when it has been answered or is waiting.
func later[T any](w *world, request func() T) chan T {
	answer := make(chan T, 1)
	w.waiting.Go(func() { answer <- request() })
	synctest.Wait()
	return answer
}

func (w *world) requireCode(want *kerr.Error, code int16) {
	require.Equal(w.t, want, kerr.TypedErrorForCode(code))
}

func (w *world) offset(topic string, partition int32, at int64) Offset {
	return Offset{Topic: topic, TopicID: w.topicID(topic), Partition: partition, Offset: at}
}

func (w *world) commit(memberID string, generation int32, o Offset) error {
	return w.CommitOffsets(w.ctx, Commit{Group: testGroup, MemberID: memberID, Generation: generation, Version: 9, Offsets: []Offset{o}})[0]
}

func (w *world) fetch(topic string, partition int32, stable bool) Fetched {
	found, err := w.FetchOffsets(w.ctx, Fetch{Group: testGroup, MemberEpoch: -1, RequireStable: stable, Partitions: []Offset{{Topic: topic, Partition: partition}}})
	require.NoError(w.t, err)
	return found[0]
}

func (w *world) committed(topic string, partition int32) int64 {
	return w.fetch(topic, partition, false).Offset.Offset
}
