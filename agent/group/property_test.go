package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"firn/agent/coordinator"
	"firn/wire/batch"
)

// records is the log, whole or with only the last record of each key.
func (w *world) records(compacted bool) []coordinator.Record {
	var records []coordinator.Record
	for _, b := range w.log.Batches(0) {
		require.NoError(w.t, b.Records(func(r batch.Record) error {
			if compacted {
				records = slices.DeleteFunc(records, func(old coordinator.Record) bool { return string(old.Key) == string(r.Key) })
			}
			records = append(records, coordinator.Record{Key: r.Key, Value: r.Value})
			return nil
		}))
	}
	return records
}

func (w *world) replayed(compacted bool) *shard {
	s := newShard(w.cluster, w.logger, nil)
	for _, record := range w.records(compacted) {
		require.NoError(w.t, s.Replay(record, -1))
	}
	return s
}

// durableState is all that must survive an election.
func durableState(s *shard) string {
	g := s.groups[testGroup]
	if g == nil || g.consumer == nil {
		return ""
	}
	c := g.consumer
	text := fmt.Sprintln(c.epoch, c.topicsHash, c.targetEpoch, c.targetMs)
	for _, m := range inOrder(c.members) {
		text += fmt.Sprintln(m.id, orEmpty(m.instanceID), m.subscription, m.progress, c.targets[m.id].sorted(), c.topicsOf(m))
	}
	return text + fmt.Sprint(len(c.regexes))
}

func (w *world) liveState() (state string, members map[string]*consumerMember) {
	state, err := do(w.ctx, w.Coordinator, testGroup, func(s *shard, _ *coordinator.Op) (string, error) {
		if g := s.groups[testGroup]; g != nil && g.consumer != nil {
			members = maps.Clone(g.consumer.members)
		}
		return durableState(s), nil
	})
	require.NoError(w.t, err)
	return state, members
}

// beat is a heartbeat from a client that, once fenced, drops everything and will join again.
func (c *consumerClient) beat() {
	err := c.heartbeat()
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.FencedMemberEpoch) {
		c.epoch, c.owned = 0, nil
	} else {
		require.NoError(c.w.t, err)
	}
}

func disturb(t *rapid.T, w *world, c *consumerClient, members map[string]*consumerMember) {
	topic := rapid.SampledFrom([]string{"a", "b", "c"})
	switch rapid.IntRange(0, 14).Draw(t, "step") {
	case 0:
		_, _ = c.send(c.epoch)
	case 1:
		if members[c.id] != nil && c.instanceID != nil {
			c.leave(awayEpoch)
		} else if members[c.id] != nil {
			c.leave(leavingEpoch)
		}
	case 2:
		c.topics = append([]string{}, rapid.SliceOfN(topic, 0, 3).Draw(t, "topics")...)
	case 3:
		c.regex = rapid.SampledFrom([]string{"", "[ab]", "c"}).Draw(t, "regex")
	case 4:
		name := topic.Draw(t, "grown")
		w.setTopic(name, w.view.Load().topics[name].Partitions+2)
	case 5:
		w.setTopic(topic.Draw(t, "deleted"), 0)
	case 6:
		w.pass(millis(rapid.Int32Range(0, 7000).Draw(t, "pause")))
	case 7:
		w.failOver()
	case 8:
		c.assignor = rapid.SampledFrom([]string{"range", "uniform"}).Draw(t, "assignor")
	default:
		c.beat()
	}
}

func TestNoPartitionHasTwoOwnersAndReplayGivesTheSameGroup(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t)
			defer w.stop()
			interval := millis(rapid.SampledFrom([]int32{0, 1000}).Draw(t, "interval"))
			w.change(func(c *fakeCluster) { c.timing.AssignmentInterval = interval })
			clients := []*consumerClient{w.consumerClient("1", "a"), w.consumerClient("2", "a"), w.consumerClient("3", "a", "b"), w.consumerClient("4", "a")}
			clients[3].instanceID = new("pod")
			check := func() assignment {
				state, members := w.liveState()
				require.Equal(t, state, durableState(w.replayed(true)))
				owned := assignment{}
				for _, c := range clients {
					if members[c.id] == nil {
						// The client's own session timer makes it let go.
						c.owned = nil
					}
					require.False(t, c.owned.overlaps(owned), "client %s shares a partition", c.id)
					maps.Copy(owned, c.owned)
				}
				return owned
			}
			for range 40 {
				_, members := w.liveState()
				disturb(t, w, clients[rapid.IntRange(0, 3).Draw(t, "client")], members)
				check()
			}
			for range 7 {
				w.pass(time.Second)
				for _, c := range clients {
					c.beat()
				}
			}
			w.requireGroup(typeConsumer, stateStable, 4)
			state, _ := w.liveState()
			require.Equal(t, state, durableState(w.replayed(false)))
			wanted := 0
			for name, topic := range w.view.Load().topics {
				if slices.ContainsFunc(clients, func(c *consumerClient) bool {
					regex, _ := compileRegex(c.regex)
					return slices.Contains(c.topics, name) || regex.MatchString(name)
				}) {
					wanted += int(topic.Partitions)
				}
			}
			require.Len(t, check(), wanted)
		})
	})
}

func drawTopics(t *rapid.T, members int, alike bool) []subscribedTopic {
	var topics []subscribedTopic
	for i := range rapid.IntRange(1, 5).Draw(t, "topics") {
		topic := subscribedTopic{Topic: Topic{ID: [16]byte{byte(i)}, Partitions: rapid.Int32Range(1, 20).Draw(t, "partitions")}}
		for member := range members {
			if alike || rapid.Bool().Draw(t, "subscribed") {
				topic.members = append(topic.members, member)
			}
		}
		if len(topic.members) > 0 {
			topics = append(topics, topic)
		}
	}
	return topics
}

func TestAssignorsGiveEachPartitionToOneSubscriberAndBalance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.IntRange(1, 8).Draw(t, "members")
		previous := assignRange(drawTopics(t, members, false), make([]assignment, members))
		topics := drawTopics(t, members, rapid.Bool().Draw(t, "alike"))
		for name, assign := range assignors {
			result, total := assign(topics, previous), 0
			for _, topic := range topics {
				total += int(topic.Partitions)
				for index := range topic.Partitions {
					owner := slices.IndexFunc(result, func(a assignment) bool { return a.has(partitionID{topic.ID, index}) })
					require.Contains(t, topic.members, owner)
					for _, rival := range topic.members {
						require.False(t, name == "uniform" && len(result[owner]) > len(result[rival])+1, "unbalanced")
					}
				}
			}
			for _, a := range result {
				total -= len(a)
			}
			require.Zero(t, total)
			require.Equal(t, result, assign(topics, result))
		}
	})
}

func TestUniformMovesOnlyWhatANewcomerGets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.IntRange(1, 8).Draw(t, "members")
		topics := drawTopics(t, members, true)
		before := assignUniform(topics, make([]assignment, members))
		for i := range topics {
			topics[i].members = append(topics[i].members, members)
		}
		for i, after := range assignUniform(topics, append(before, nil))[:members] {
			require.True(t, after.within(before[i]))
		}
	})
}

func TestNewerRecordsAreRefusedByName(t *testing.T) {
	s := newShard(nil, nil, nil)
	require.ErrorContains(t, s.Replay(coordinator.Record{Key: groupKey(99, "g")}, -1), "record type 99")
	require.ErrorContains(t, s.Replay(coordinator.Record{Key: groupKey(consumerGroupRecord, "g"), Value: []byte{0, 1, 0}}, -1), "version 1")
}

func FuzzReplay(f *testing.F) {
	c := newConsumerGroup(nil, &group{id: "g"})
	c.members["m"] = &consumerMember{
		identity{id: "m"}, subscription{topics: []string{"a"}, protocols: protocols{{Name: "range"}}}, progress{assigned: assignment{{index: 1}: 2}},
	}
	c.regexes["a.*"] = &regexMatch{topics: []string{"a"}}
	for _, record := range append(c.snapshot(), newClassicGroup(nil, "g").record(), offset{era: 2}.record("g", topicPartition{"a", 1})) {
		f.Add(record.Key, record.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		s := newShard(nil, nil, nil)
		if s.Replay(coordinator.Record{Key: key, Value: value}, -1) == nil {
			require.NoError(t, s.Replay(coordinator.Record{Key: key}, -1), "what can be stored can be erased")
		}
	})
}
