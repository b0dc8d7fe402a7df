package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"firn/agent/replica"
	"firn/tier"
	"firn/wire/kafkaerr"
)

// The timestamps that ask for something else than a time.
const (
	latestOffset          = -1
	earliestOffset        = -2
	maxTimestampOffset    = -3
	earliestLocalOffset   = -4
	latestTieredOffset    = -5
	earliestPendingOffset = -6
)

// specialSince gives the version of ListOffsets that brought each of them.
var specialSince = map[int64]int16{
	latestOffset: 1, earliestOffset: 1, maxTimestampOffset: 7, earliestLocalOffset: 8, latestTieredOffset: 9, earliestPendingOffset: 11,
}

const (
	// parallelSearches bounds the searches by time of one request, each of which may read the bucket.
	parallelSearches     = 16
	defaultSearchTimeout = 30 * time.Second
)

var notFound = tier.Found{Offset: -1, TimestampMs: -1, LeaderEpoch: -1}

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	timeout := defaultSearchTimeout
	if req.Version >= 10 && req.TimeoutMillis > 0 {
		timeout = time.Duration(req.TimeoutMillis) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	asked := map[fetchKey]int{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			asked[fetchKey{topicRef{name: t.Topic}, p.Partition}]++
		}
	}
	var searches errgroup.Group
	searches.SetLimit(parallelSearches)
	resp := &kmsg.ListOffsetsResponse{Topics: make([]kmsg.ListOffsetsResponseTopic, len(req.Topics))}
	for i, t := range req.Topics {
		results := make([]kmsg.ListOffsetsResponseTopicPartition, len(t.Partitions))
		resp.Topics[i] = kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: results}
		topic, topicErr := c.topicFor(kmsg.ACLOperationDescribe, topicRef{name: t.Topic}, false)
		for j, want := range t.Partitions {
			answer := func(found tier.Found, err error) {
				results[j] = offsetResult(req.Version, want.Partition, found, err)
			}
			since, special := specialSince[want.Timestamp]
			switch {
			case errors.Is(topicErr, kerr.TopicAuthorizationFailed):
				answer(notFound, topicErr)
				continue
			case asked[fetchKey{topicRef{name: t.Topic}, want.Partition}] > 1:
				answer(notFound, kerr.InvalidRequest)
				continue
			case want.Timestamp < 0 && (!special || req.Version < since):
				answer(notFound, kerr.UnsupportedVersion)
				continue
			case topicErr != nil:
				answer(notFound, topicErr)
				continue
			}
			p, view, err := c.leaderView(topic, want.Partition, want.CurrentLeaderEpoch)
			limit := view.Limit(req.IsolationLevel == readCommitted)
			switch {
			case err != nil:
				answer(notFound, err)
			case special && want.Timestamp != maxTimestampOffset:
				answer(landmark(p, view, want.Timestamp, limit))
			default:
				searches.Go(func() error {
					answer(search(ctx, p, view, want.Timestamp, limit))
					return nil
				})
			}
		}
	}
	_ = searches.Wait()
	return resp
}

func offsetResult(version int16, index int32, found tier.Found, err error) kmsg.ListOffsetsResponseTopicPartition {
	code := kafkaerr.Code(err)
	if code == kerr.OffsetNotAvailable.Code && version < 5 {
		code = kerr.LeaderNotAvailable.Code
	}
	return kmsg.ListOffsetsResponseTopicPartition{
		Partition: index, ErrorCode: code, Offset: found.Offset, Timestamp: found.TimestampMs, LeaderEpoch: found.LeaderEpoch,
	}
}

// landmark answers for an edge of the log or of one of its tiers.
func landmark(p *replica.Partition, view replica.View, which, limit int64) (tier.Found, error) {
	var offset int64
	switch which {
	case latestOffset:
		if view.Behind {
			return notFound, kerr.OffsetNotAvailable
		}
		return tier.Found{Offset: limit, TimestampMs: -1, LeaderEpoch: view.LeaderEpoch}, nil
	case earliestOffset:
		offset = view.Start
	case earliestLocalOffset:
		offset = max(view.Start, view.LocalStart, view.CompactedEnd)
	case latestTieredOffset:
		if offset = view.ManifestEnd - 1; offset < 0 {
			return notFound, nil
		}
	default:
		offset = max(view.Start, view.ManifestEnd)
	}
	return tier.Found{Offset: offset, TimestampMs: -1, LeaderEpoch: p.Log().EpochAt(offset)}, nil
}

func search(ctx context.Context, p *replica.Partition, view replica.View, timestampMs, limit int64) (found tier.Found, err error) {
	var ok bool
	if timestampMs == maxTimestampOffset {
		found, ok, err = p.Log().MaxTimestamp(ctx, limit)
	} else {
		found, ok, err = p.Log().FindTime(ctx, timestampMs, limit)
	}
	switch {
	case err != nil:
		return notFound, err
	case view.Behind && (!ok || timestampMs == maxTimestampOffset):
		// The answer may lie in records that are committed, though this leader does not know it yet.
		return notFound, kerr.OffsetNotAvailable
	case !ok:
		return notFound, nil
	default:
		return found, nil
	}
}
