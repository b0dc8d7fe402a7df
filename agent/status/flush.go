package status

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

const (
	flushMethod = "status.flush"
	// A round misses the partitions whose leader changes during it.
	flushRounds     = 10
	flushRoundPause = 500 * time.Millisecond
)

// Flush returns once segment objects hold every record that was committed when it was called.
func (s *Service) Flush(ctx context.Context) error {
	goals := flushGoals{}
	var failure error
	for round := 0; ; round++ {
		f, err := s.Gather(ctx, Query{Partitions: true, Confirm: round == 0})
		if err != nil {
			return cmp.Or(failure, err)
		}
		behind, offline := goals.check(f)
		switch {
		case behind > 0 && round == flushRounds:
			return cmp.Or(failure, kafkaerr.New(kerr.LeaderNotAvailable, "%d partition(s) were not flushed, because their leaders are not serving them", behind))
		case behind == 0 && offline > 0:
			return kafkaerr.New(kerr.LeaderNotAvailable, "%d partition(s) have no leader and were not flushed; all others were", offline)
		case behind == 0:
			return nil
		case round > 0:
			time.Sleep(flushRoundPause)
		}
		_, failure = Ask[struct{}](ctx, s, flushMethod, struct{}{})
		if failure != nil {
			failure = fmt.Errorf("the flush did not finish: %w", failure)
		}
	}
}

// flushGoals hold each partition's end when its leader first reported, so that later writes do not prolong a flush.
type flushGoals map[controller.TopicPartition]int64

func (g flushGoals) check(f *Fleet) (behind, offline int) {
	for _, t := range f.Topics {
		for _, p := range t.Partitions {
			id := controller.TopicPartition{Topic: t.Name, Index: p.Index}
			if _, known := g[id]; !known && p.Reported {
				g[id] = p.End
			}
			if p.Leader == metadata.NoLeader {
				offline++
			} else if !p.Reported || p.BucketEnd < min(g[id], p.End) {
				behind++
			}
		}
	}
	return behind, offline
}
