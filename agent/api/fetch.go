package api

import (
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/quota"
	"firn/agent/replica"
	"firn/tier"
)

const (
	fetchSessionVersion = 7
	fetchRackVersion    = 11
	fetchTopicIDVersion = 13

	readCommitted = 1

	// coldGrace is how long an answer with only records from the bucket waits for the other partitions' to arrive.
	coldGrace = 20 * time.Millisecond
)

// fetch waits until there is enough to read. It is woken by the partitions, and never polls.
func (c *call) fetch() {
	var req kmsg.FetchRequest
	if !c.decode(&req) {
		return
	}
	if c.fetches == nil {
		c.fetches = newFetchSession(&c.fetchRoom)
	}
	list, full, err := c.fetches.begin(&req, c.image.Settings().MaxIncrementalFetchSessionCacheSlots)
	answer := fetchAnswer{version: req.Version, err: err, session: c.session, withAborted: req.IsolationLevel == readCommitted}
	if err == nil {
		c.holdToQuota(&req)
		list = c.gather(&req, c.fetches, list)
		answer.sessionID, answer.items = c.fetches.id, list
		if !full {
			answer.items = newsworthy(list)
		}
	}
	bytes := 0
	for _, item := range answer.items {
		bytes += item.found.records.Size
	}
	answer.throttleMs = c.throttle(quota.Fetch, bytes)
	c.req.StageParts(answer.encode()...)
	c.conn.Flush()
	c.fetches.end(list)
	if c.fetches.crowdedOut {
		c.dropFetches()
	}
}

// termsOf is what a fetch needs while it waits. It keeps nothing large of the request alive.
func termsOf(req *kmsg.FetchRequest) kmsg.FetchRequest {
	terms := kmsg.FetchRequest{Version: req.Version, MinBytes: req.MinBytes, MaxBytes: req.MaxBytes, IsolationLevel: req.IsolationLevel}
	if len(req.Rack) <= math.MaxInt16 {
		terms.Rack = req.Rack
	}
	return terms
}

// holdToQuota keeps pauses short, and gives a client that should be pausing no records, even on a new connection.
func (c *call) holdToQuota(req *kmsg.FetchRequest) {
	allowance := c.quotas.Allowance(c.image, quota.Fetch, c.identity.User(), c.req.ClientID, c.req.Received)
	req.MaxBytes, c.overQuota = min(req.MaxBytes, allowance), allowance == 0
	if c.overQuota {
		req.MaxWaitMillis = 0
	}
}

// gather looks at the items until the fetch is satisfied or its time is up.
func (c *call) gather(req *kmsg.FetchRequest, session *fetchSession, list []*fetchItem) []*fetchItem {
	deadline := c.req.Received.Add(time.Duration(req.MaxWaitMillis) * time.Millisecond)
	var timer *time.Timer
	for last := len(session.items) == 0; ; {
		list = session.takeNews(list)
		total := c.look(req, list)
		enough := total.bytes >= int(req.MinBytes) || total.full
		if last || total.urgent || enough && (total.hot || !total.waiting) {
			return list
		}
		wait := time.Until(deadline)
		if enough && wait > coldGrace {
			wait, deadline = coldGrace, time.Now().Add(coldGrace)
		}
		if wait <= 0 {
			return list
		}
		if session.crowdedOut {
			if !enough {
				c.conn.Throttle(min(wait, pollInterval))
			}
			return list
		}
		for _, item := range list {
			item.found.lookAgain = item.found.lookAgain || item.found.records.Size > 0
			item.release()
		}
		if timer == nil {
			*req = termsOf(req)
			c.req.LeaveBudget()
			timer = time.NewTimer(wait)
			defer timer.Stop()
		} else {
			timer.Reset(wait)
		}
		select {
		case <-session.wake:
		case <-timer.C:
			last = true
		case <-c.ctx.Done():
			last = true
		}
		c.image = c.Fleet.Image()
		c.rules = c.Policy.Rules(c.image)
	}
}

// fetchTotal sums up a look at every item.
type fetchTotal struct {
	bytes int
	// full means that a limit left records behind, so waiting would bring no more.
	full, hot, waiting, urgent bool
}

func (c *call) look(req *kmsg.FetchRequest, list []*fetchItem) (total fetchTotal) {
	room := min(int(req.MaxBytes), c.image.Settings().FetchMaxBytes)
	for _, item := range list {
		if item.found.lookAgain {
			item.found = fetchResult{fetchOffsets: noOffsets, preferred: -1}
			item.found.diverging.Default()
			item.found.err = c.read(req, item, room-total.bytes, total.bytes == 0 && !c.overQuota)
		}
		found := &item.found
		total.bytes += found.records.Size
		total.hot = total.hot || found.records.Size > 0 && !found.cold
		total.full = total.full || found.records.Size > 0 && found.lookAgain
		total.waiting = total.waiting || found.waiting
		total.urgent = total.urgent || found.urgent()
	}
	return total
}

// urgent reports whether the client must hear of this at once.
func (r *fetchResult) urgent() bool {
	return r.err != nil && !r.waiting || r.preferred >= 0 || r.diverging.EndOffset >= 0
}

// read fills in what one item finds. Only the first to find anything may exceed the limits, so that a batch
// larger than they are can be read.
func (c *call) read(req *kmsg.FetchRequest, item *fetchItem, room int, first bool) error {
	found, want := &item.found, &item.want
	view, err := c.locate(req, item)
	if err != nil {
		return err
	}
	if view.Leader && (want.FetchOffset > view.End || want.LastFetchedEpoch > view.LeaderEpoch) {
		if err := c.confirmLeader(item.partition.Topic(), item.index); err != nil {
			return err
		}
	}
	if want.LastFetchedEpoch >= 0 && view.Leader {
		epoch, end := item.partition.Log().EndOfEpoch(want.LastFetchedEpoch)
		if end < 0 {
			return kerr.OffsetOutOfRange
		}
		if want.FetchOffset >= view.Start && (epoch < want.LastFetchedEpoch || end < want.FetchOffset) {
			found.diverging.Epoch, found.diverging.EndOffset = epoch, end
		}
	}
	if req.Rack != "" && view.Leader && c.image.Settings().ReplicaSelectorClass != "" {
		found.preferred = item.partition.NearestReplica(req.Rack, want.FetchOffset)
	}
	limit := view.Limit(req.IsolationLevel == readCommitted)
	if !found.urgent() {
		found.records, err = item.partition.Read(view, tier.ReadRequest{
			Offset: want.FetchOffset, Limit: limit, MaxBytes: max(0, min(int(want.PartitionMaxBytes), room)),
			AtLeastOne: first, WithAborted: req.IsolationLevel == readCommitted, Wake: item.session.wake,
		})
		if found.waiting = errors.Is(err, tier.ErrPending); err != nil && !found.waiting {
			return err
		}
	}
	found.fetchOffsets = fetchOffsets{highWatermark: view.Committed, lastStable: view.Stable, logStart: view.Start}
	found.lookAgain = max(want.FetchOffset, found.records.Next) < limit
	found.cold = found.records.Part.File == nil
	return nil
}

// locate finds an item's partition and watches it, before looking, so that no change goes unnoticed.
func (c *call) locate(req *kmsg.FetchRequest, item *fetchItem) (view replica.View, err error) {
	topic, err := c.topicFor(kmsg.ACLOperationRead, item.topic, req.Version >= fetchTopicIDVersion)
	if err != nil {
		return view, err
	}
	item.found.topicID = topic.ID
	p, err := c.Replicas.Find(topic, item.index)
	item.watch(p)
	if err != nil {
		return view, err
	}
	view, err = p.View(max(item.want.CurrentLeaderEpoch, -1), req.Version >= fetchRackVersion)
	if errors.Is(err, kerr.NotLeaderForPartition) && p.Unsettled() {
		c.Replicas.Hasten(p)
		item.found.waiting, item.found.lookAgain = true, true
	}
	return view, err
}

// newsworthy picks what an incremental answer holds.
func newsworthy(list []*fetchItem) []*fetchItem {
	items := make([]*fetchItem, 0, len(list))
	for _, item := range list {
		if found := &item.found; found.records.Size > 0 || found.err != nil || found.urgent() || found.fetchOffsets != item.told {
			items = append(items, item)
		}
	}
	return items
}
