package api

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/replica"
	"firn/internal/idle"
	"firn/tier"
)

const (
	// maxFetchPartitions is the most that one connection may fetch at a time.
	maxFetchPartitions = 200_000

	newSessionEpoch = 0
	noSessionEpoch  = -1
)

// fetchSession is the partitions that a connection fetches. It belongs to the connection, so none is ever
// evicted; a client that reconnects starts a new one. A client that uses no session, or gets none, has one with id 0.
//
// Each partition says when it has news, so that a fetch costs nothing for those that have none.
type fetchSession struct {
	id, epoch int32
	byID      bool
	items     map[fetchKey]*fetchItem
	// weight is what the items count for in the agent's room. While that has no place for them, crowdedOut is set.
	weight     int
	claim      fetchClaim
	crowdedOut bool
	round      uint64
	// again are the items that the next fetch must look at, since the last left them with more to give.
	again []*fetchItem
	wake  chan struct{}

	mu   sync.Mutex
	news []*fetchItem
}

type fetchKey struct {
	topic topicRef
	index int32
}

func (k fetchKey) weight() int { return 1 + len(k.topic.name)/nameUnitBytes }

// fetchItem is one partition of a session.
type fetchItem struct {
	fetchKey
	session   *fetchSession
	want      kmsg.FetchRequestTopicPartition
	partition *replica.Partition // the one that it watches
	inNews    atomic.Bool
	// round is the last fetch whose list it was on.
	round     uint64
	forgotten bool

	found fetchResult
	told  fetchOffsets
}

type fetchOffsets struct{ highWatermark, lastStable, logStart int64 }

var noOffsets = fetchOffsets{-1, -1, -1}

// fetchResult is what a look at a partition found.
type fetchResult struct {
	fetchOffsets
	topicID   [16]byte
	records   tier.Records
	err       error
	preferred int32
	diverging kmsg.FetchResponseTopicPartitionDivergingEpoch
	// lookAgain is set until a look, and after one that left records behind; waiting, if they are on their way from the bucket.
	lookAgain, waiting bool
	cold               bool
}

// Changed puts the item on the session's list of news.
func (i *fetchItem) Changed() {
	s := i.session
	if !i.inNews.Swap(true) {
		s.mu.Lock()
		s.news = append(s.news, i)
		s.mu.Unlock()
	}
	idle.Wake(s.wake)
}

func (i *fetchItem) watch(p *replica.Partition) {
	if i.partition == p {
		return
	}
	if i.partition != nil {
		i.partition.Unwatch(i)
	}
	if i.partition = p; p != nil {
		p.Watch(i)
	}
}

func (i *fetchItem) release() {
	if release := i.found.records.Part.Release; release != nil {
		release()
	}
	i.found.records = tier.Records{}
}

func newFetchSession(room *fetchRoom) *fetchSession {
	return &fetchSession{items: map[fetchKey]*fetchItem{}, claim: fetchClaim{room: room}, wake: make(chan struct{}, 1)}
}

func (s *fetchSession) close() {
	if s != nil {
		for _, item := range s.items {
			s.forget(item)
		}
		s.claim.release()
	}
}

func (s *fetchSession) forget(item *fetchItem) {
	item.watch(nil)
	item.forgotten = true
	delete(s.items, item.fetchKey)
	s.weight -= item.weight()
}

// begin applies a request to the session and lists the items to look at, those that have waited longest first.
func (s *fetchSession) begin(req *kmsg.FetchRequest, slots int) (list []*fetchItem, full bool, err error) {
	byID := req.Version >= fetchTopicIDVersion
	full = req.Version < fetchSessionVersion || req.SessionEpoch == newSessionEpoch || req.SessionEpoch == noSessionEpoch
	switch {
	case full:
		s.id, s.epoch, s.byID, s.again = 0, 1, byID, nil
		if req.Version >= fetchSessionVersion && req.SessionEpoch == newSessionEpoch {
			s.id = 1 + rand.Int32N(math.MaxInt32-1)
		}
	case s.id == 0 || req.SessionID != s.id:
		return nil, false, kerr.FetchSessionIDNotFound
	case req.SessionEpoch != s.epoch:
		return nil, false, kerr.InvalidFetchSessionEpoch
	case byID != s.byID:
		return nil, false, kerr.FetchSessionTopicIDError
	default:
		s.epoch = s.epoch%math.MaxInt32 + 1
	}
	s.round++
	list, s.again = s.enlist(nil, s.again...), nil
	for i := range req.Topics {
		t := &req.Topics[i]
		for j := range t.Partitions {
			item := s.item(fetchKey{topicRef{t.Topic, t.TopicID}, t.Partitions[j].Partition})
			item.want = t.Partitions[j]
			item.want.UnknownTags = kmsg.Tags{} // they point into the request
			list = s.enlist(list, item)
		}
	}
	if !full && len(req.ForgottenTopics) > 0 {
		list = s.forgetNamed(list, req.ForgottenTopics)
	}
	if full && len(s.items) > len(list) {
		for _, item := range s.items {
			if item.round != s.round {
				s.forget(item)
			}
		}
	}
	return list, full, s.settle(full, slots)
}

// settle finds room for the session as it now is. Without any, a full fetch is served with no session, and an
// incremental one is told to start again, as after an eviction from Kafka's cache.
func (s *fetchSession) settle(full bool, slots int) error {
	if len(s.items) > maxFetchPartitions {
		s.crowdedOut = true
		return kerr.InvalidRequest
	}
	s.crowdedOut = !s.claim.cover(s.weight)
	refused := s.id != 0 && (s.crowdedOut || !s.claim.takeSlot(slots))
	if refused || len(s.items) == 0 && !full {
		s.id = 0
	}
	if s.id == 0 {
		s.claim.releaseSlot()
	}
	if refused && !full {
		return kerr.FetchSessionIDNotFound
	}
	return nil
}

func (s *fetchSession) forgetNamed(list []*fetchItem, topics []kmsg.FetchRequestForgottenTopic) []*fetchItem {
	for _, t := range topics {
		for _, index := range t.Partitions {
			if item := s.items[fetchKey{topicRef{t.Topic, t.TopicID}, index}]; item != nil {
				s.forget(item)
			}
		}
	}
	return slices.DeleteFunc(list, func(item *fetchItem) bool { return item.forgotten })
}

func (s *fetchSession) item(key fetchKey) *fetchItem {
	item := s.items[key]
	if item == nil {
		item = &fetchItem{fetchKey: key, session: s, told: noOffsets}
		s.items[key] = item
		s.weight += key.weight()
	}
	return item
}

func (s *fetchSession) enlist(list []*fetchItem, items ...*fetchItem) []*fetchItem {
	for _, item := range items {
		if item.round != s.round && !item.forgotten {
			item.round, item.found = s.round, fetchResult{lookAgain: true}
			list = append(list, item)
		}
	}
	return list
}

// takeNews adds the items that have changed to a list, and marks them to be looked at.
func (s *fetchSession) takeNews(list []*fetchItem) []*fetchItem {
	select {
	case <-s.wake:
	default:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	list = s.enlist(list, s.news...)
	for _, item := range s.news {
		item.inNews.Store(false)
		item.found.lookAgain = true
	}
	clear(s.news)
	s.news = s.news[:0]
	return list
}

// end notes what the next fetch must look at. Items that got no turn come before those that did.
func (s *fetchSession) end(list []*fetchItem) {
	var served []*fetchItem
	for _, item := range list {
		switch found := &item.found; {
		case s.id == 0:
		case found.records.Size > 0:
			served = append(served, item)
		case found.lookAgain || found.urgent() || found.err != nil:
			s.again = append(s.again, item)
		}
		item.told, item.found = item.found.fetchOffsets, fetchResult{}
	}
	s.again = append(s.again, served...)
}
