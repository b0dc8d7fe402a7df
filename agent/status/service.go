package status

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"firn/agent/fleet"
	"firn/agent/peer"
	"firn/agent/replica"
	"firn/metadata"
	"firn/tier/bucket"
)

const (
	reportMethod = "status.report"
	// answerTime is how long an agent, or the controller, may take before it counts as silent.
	answerTime = 5 * time.Second
	// Each gathering holds every partition in memory, and each verified partition is read at full speed.
	maxGatherings    = 2
	maxVerifications = 4
)

// Options are the parts of an agent that the service reads.
type Options struct {
	Member   *fleet.Member
	Replicas *replica.Manager
	Peers    *peer.Node
	Bucket   bucket.Bucket
	Logger   *slog.Logger
}

// Service answers for the whole fleet from any one agent. It checks no permissions.
type Service struct {
	Options
	gathering, verifying *semaphore.Weighted
}

// New returns a service that also answers the other agents. It has nothing to close.
func New(o Options) *Service {
	s := &Service{Options: o, gathering: semaphore.NewWeighted(maxGatherings), verifying: semaphore.NewWeighted(maxVerifications)}
	peer.Serve(o.Peers, reportMethod, s.report)
	peer.Serve(o.Peers, flushMethod, func(ctx context.Context, _ struct{}) (struct{}, error) { return struct{}{}, o.Replicas.Flush(ctx) })
	return s
}

// Query says what to gather. The zero value is the cluster and every topic, without partitions.
type Query struct {
	// Topics, unless empty, limits the answer to those of them that exist.
	Topics     []string `json:"topics,omitempty"`
	Partitions bool     `json:"partitions,omitempty"`
	// Confirm first catches up with the controller. If that fails, it is a problem and nobody is safe to stop.
	Confirm bool `json:"confirm,omitempty"`
}

// Gather asks every live agent. One that does not answer is marked Silent; the only error is that of ctx.
func (s *Service) Gather(ctx context.Context, q Query) (*Fleet, error) {
	if err := s.gathering.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.gathering.Release(1)
	v := view{self: s.Member.ID(), bucket: s.Bucket.String()}
	if q.Confirm {
		confirming, cancel := context.WithTimeout(ctx, answerTime)
		_, err := s.Member.Confirm(confirming)
		cancel()
		v.unconfirmed = err != nil
	}
	v.image = s.Member.Image()
	asking, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	v.reports, _ = callLive[report](asking, s.Peers, v.image, reportMethod, q.Topics)
	if len(q.Topics) == 0 {
		v.waits = s.Member.Waits()
		for _, voter := range s.Member.Voters() {
			v.voters = append(v.voters, voter.StoreID)
		}
	}
	return v.fleet(q), ctx.Err()
}

// Ask is callLive for the agents that are live now.
func Ask[Resp any](ctx context.Context, s *Service, method string, request any) (answers map[int32]*Resp, failure error) {
	return callLive[Resp](ctx, s.Peers, s.Member.Image(), method, request)
}

// callLive calls all live agents at once, and returns the answers by agent id with one of the failures.
func callLive[Resp any](ctx context.Context, peers *peer.Node, img *metadata.Image, method string, request any) (answers map[int32]*Resp, failure error) {
	answers = map[int32]*Resp{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, agent := range img.Agents() {
		if !agent.Live() {
			continue
		}
		calls.Go(func() {
			answer, err := peer.Call[any, Resp](ctx, peers, agent.PeerAddress, method, request)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failure = fmt.Errorf("agent %d: %w", agent.ID, err)
			} else {
				answers[agent.ID] = &answer
			}
		})
	}
	calls.Wait()
	return answers, failure
}

// report is what one agent says of itself, with its replicas by topic name.
type report struct {
	Disk
	Topics map[string][]replicaReport
}

type replicaReport struct {
	Index       int32 `json:"i"`
	DiskBytes   int64 `json:"d,omitempty"`
	BucketBytes int64 `json:"b,omitempty"`
	// Led is nil on a follower.
	Led *Span `json:"l,omitempty"`
}

func (s *Service) report(_ context.Context, topics []string) (report, error) {
	store, img := s.Replicas.Store(), s.Member.Image()
	usage := store.Usage()
	r := report{
		Disk:   Disk{DiskBytes: usage.UsedBytes, DiskLimitBytes: usage.LimitBytes, UnsavedAgeMs: store.UnsavedAge().Milliseconds()},
		Topics: map[string][]replicaReport{},
	}
	wanted := setOf(topics)
	for _, p := range s.Replicas.Status() {
		if len(wanted) > 0 && !wanted[p.Topic] || img.TopicByID(p.TopicID) == nil {
			continue
		}
		entry := replicaReport{Index: p.Index, DiskBytes: p.DiskBytes, BucketBytes: p.BucketBytes}
		if p.Leader {
			within := func(offset int64) int64 { return min(max(offset, p.Start), p.Committed) }
			entry.Led = &Span{
				Start: p.Start, DiskStart: within(p.LocalStart), BucketEnd: within(p.ManifestEnd),
				SavedEnd: within(max(p.ManifestEnd, p.PackedEnd)), End: p.Committed,
			}
		}
		r.Topics[p.Topic] = append(r.Topics[p.Topic], entry)
	}
	return r, nil
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
