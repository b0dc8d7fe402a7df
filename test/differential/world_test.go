package differential_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// world is what a client has learnt from one broker in one episode. Requests
// are made from it, since each broker hands out its own ids.
type world struct {
	*broker
	prefix string
	// alone says that no other episode is running, so this one may use what has no name of its own.
	alone bool
	// exchange and random are those of the step under way.
	*exchange
	random *rand.Rand

	topicIDs  map[string][16]byte
	aliases   map[string]string // for the ids that the broker made up
	members   map[string]*member
	producers map[string]*producer
	sessions  map[string]*fetchSessions // by user
	// truncated says that DeleteRecords has moved a log's start.
	truncated bool
	// learn, if a request sets it, gets the answer.
	learn func(kmsg.Response)
}

func newWorld(b *broker, seed int) *world {
	w := &world{
		broker: b, prefix: fmt.Sprintf("e%d-", seed), topicIDs: map[string][16]byte{}, aliases: map[string]string{},
		members: map[string]*member{}, producers: map[string]*producer{}, alone: themeOf(seed).alone,
		sessions: map[string]*fetchSessions{admin: {}, guest: {}, client: {}},
	}
	config := func(name, value string) []kmsg.CreateTopicsRequestTopicConfig {
		return []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: &value}}
	}
	special := [][]kmsg.CreateTopicsRequestTopicConfig{
		config("cleanup.policy", "compact"), config("message.timestamp.type", "LogAppendTime"), config("max.message.bytes", "200"),
		config("compression.type", "gzip"), config("compression.type", "uncompressed"), config("compression.type", "zstd"),
		config("max.decompressed.message.bytes", "100"), config("cleanup.policy", "delete"),
	}
	b.admin(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: timeoutMs, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: w.name("a"), NumPartitions: 2, ReplicationFactor: 1},
		{Topic: w.name("b"), NumPartitions: 1, ReplicationFactor: 1, Configs: special[seed/len(themes)%len(special)]},
	}})
	w.refreshTopics()
	return w
}

const timeoutMs = 60_000

func (w *world) name(suffix string) string { return w.prefix + suffix }

func (w *world) refreshTopics() {
	w.awaitMetadata(w.name("barrier"))
	for _, t := range w.admin(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Topics {
		w.topicIDs[*t.Topic], w.aliases[fmt.Sprint(t.TopicID)] = t.TopicID, "id of "+*t.Topic
	}
}

func (w *world) alias(kind string, id any) {
	if key := fmt.Sprint(kind, id); w.aliases[key] == "" {
		count := 1
		for _, alias := range w.aliases {
			if strings.HasPrefix(alias, kind) {
				count++
			}
		}
		w.aliases[key] = fmt.Sprint(kind, count)
	}
}

func (w *world) end() {
	if w.alone {
		w.admin(&kmsg.DeleteGroupsRequest{Groups: []string{""}})
		w.restoreDefaults()
		defer w.awaitMetadata(w.name("barrier"))
	}
	maps.DeleteFunc(w.topicIDs, func(name string, _ [16]byte) bool { return !strings.HasPrefix(name, w.prefix) })
	w.admin(&kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: timeoutMs, TopicNames: slices.Collect(maps.Keys(w.topicIDs))})
}

// step makes a request, sends it, and waits until its effects are visible.
func (w *world) step(e *exchange, seed uint64) {
	w.random, w.exchange, w.learn = rand.New(rand.NewPCG(seed, 0)), e, nil
	request := makers[e.key](w)
	request.SetVersion(e.version)
	if w.truncated {
		e.remark += " after DeleteRecords"
	}
	response, retried := w.send(request)
	if response == nil {
		w.sessions[e.user].abandon()
		e.request, e.answer = w.tree(request), &node{value: hangsUp}
		return
	}
	if w.learn != nil {
		w.learn(response)
	}
	if e.user != guest {
		w.settle(request, response)
	}
	if e.request, e.answer = w.tree(request), w.tree(response); retried {
		e.answer.children[".Retried"] = e.answer.children[".ErrorCode"]
	}
}

// send asks again, as a producer would, when it is told to wait until its predecessor's transaction is aborted.
func (w *world) send(request kmsg.Request) (_ kmsg.Response, retried bool) {
	response := w.do(w.user, request)
	if r, ok := response.(*kmsg.InitProducerIDResponse); !ok || r.ErrorCode != kerr.ConcurrentTransactions.Code {
		return response, false
	}
	w.awaitMarkers(w.name("t"), w.name("u"))
	return w.do(w.user, request), true
}

func (w *world) settle(request kmsg.Request, response kmsg.Response) {
	switch key := w.key; {
	case key == kmsg.EndTxn || key == kmsg.InitProducerID:
		w.awaitMarkers(w.name("t"), w.name("u"))
		time.Sleep(2 * time.Millisecond) // so that no two appends share a timestamp
	case key == kmsg.Produce || key == kmsg.WriteTxnMarkers:
		time.Sleep(2 * time.Millisecond)
	case key == kmsg.Metadata:
		w.awaitCreation(response.(*kmsg.MetadataResponse), request.(*kmsg.MetadataRequest))
	case key == kmsg.CreateTopics:
		w.refreshTopics()
	case slices.Contains(controllerKeys, key) && w.tree(response).holdsOutcome(true):
		w.awaitMetadata(w.name("barrier"))
	}
}

// awaitCreation makes the topics that a Metadata request may have started to create.
func (w *world) awaitCreation(response *kmsg.MetadataResponse, request *kmsg.MetadataRequest) {
	mayCreate := request.Version < 4 || request.AllowAutoTopicCreation
	for _, t := range response.Topics {
		if t.ErrorCode == kerr.UnknownTopicOrPartition.Code && mayCreate && t.Topic != nil {
			w.admin(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: timeoutMs, Topics: []kmsg.CreateTopicsRequestTopic{
				{Topic: *t.Topic, NumPartitions: -1, ReplicationFactor: -1},
			}})
		}
	}
	if mayCreate && len(request.Topics) > 0 && w.user == admin {
		w.refreshTopics()
	}
}

// oneOf picks evenly.
func oneOf[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// mostly picks the usual value seven times in eight.
func mostly[T any](w *world, usual T, odd ...T) T {
	if choice := oneOf(w, odd...); w.random.IntN(8) == 0 {
		return choice
	}
	return usual
}

// some makes a list, usually of one item.
func some[T any](w *world, item func() T) []T {
	items := make([]T, mostly(w, oneOf(w, 1, 1, 1, 2), 0, 3))
	for i := range items {
		items[i] = item()
	}
	return items
}

// someOrAll is some, or the null that stands for everything.
func someOrAll[T any](w *world, item func() T) []T {
	return oneOf(w, some(w, item), some(w, item), nil)
}

// distinct is some without two items of one key, where Kafka's answer to a repeat is an accident.
func distinct[T any, K comparable](w *world, key func() K, item func(K) T) []T {
	items, seen := []T{}, map[K]bool{}
	for _, k := range some(w, key) {
		if !seen[k] {
			items, seen[k] = append(items, item(k)), true
		}
	}
	return items
}

func (w *world) flip() bool   { return oneOf(w, true, false) }
func (w *world) rarely() bool { return mostly(w, false, true) }

func (w *world) topic() string {
	return mostly(w, w.name(oneOf(w, "a", "a", "b")), w.name("c"), w.name("c"), w.name("bad name"), "")
}

// topicID is the topic's last known id, or one that no topic has.
func (w *world) topicID(name string) [16]byte {
	if id, known := w.topicIDs[name]; known {
		return id
	}
	var id [16]byte
	copy(id[:], name+"?")
	return id
}

func (w *world) partition() int32 { return mostly(w, oneOf[int32](w, 0, 0, 0, 1), 7, -1) }

func (w *world) partitions() []int32 {
	return atLeastOne(distinct(w, w.partition, func(p int32) int32 { return p }), 0)
}

func atLeastOne[T any](items []T, fallback T) []T {
	if len(items) == 0 {
		return []T{fallback}
	}
	return items
}

// perPartition makes an item for each of some partitions.
func perPartition[T any](w *world, item func(int32) T) (items []T) {
	for _, p := range w.partitions() {
		items = append(items, item(p))
	}
	return items
}

// perTopic makes an item for each of some topics.
func perTopic[T any](w *world, item func(string) T) []T { return distinct(w, w.topic, item) }
