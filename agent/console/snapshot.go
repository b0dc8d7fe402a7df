package console

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
	"firn/agent/status"
)

// maxRateGap is the longest time between two snapshots from which a rate is still called current.
const maxRateGap = time.Minute

// snapshot is the fleet with every partition.
type snapshot struct {
	*status.Fleet
	// offsetsPerSecond lacks the topics for which it is not known.
	offsetsPerSecond map[string]float64
}

func (c *Console) takeSnapshot(ctx context.Context) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTime)
	defer cancel()
	f, err := c.Status.Gather(ctx, status.Query{Partitions: true})
	if err != nil {
		return snapshot{}, errBusy
	}
	return snapshot{f, c.rates.advance(f.Topics, time.Now())}, nil
}

// visibleTo is the part of the latest snapshot that the visitor may see.
func (c *Console) visibleTo(v *visit) (snapshot, error) {
	s, err := c.snapshot.get()
	if err == nil {
		s.Fleet = s.Visible(v.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeCluster, auth.ClusterName), v.mayDescribeTopic)
	}
	return s, err
}

// rates follow from one snapshot to the next, so they cost nothing while nobody looks.
type rates struct {
	at   time.Time
	ends map[string]int64
}

func (r *rates) advance(topics []status.Topic, now time.Time) map[string]float64 {
	perSecond, ends, gap := map[string]float64{}, map[string]int64{}, now.Sub(r.at)
	for _, t := range topics {
		if t.Offline+t.Unreported > 0 {
			continue
		}
		var end int64
		for _, p := range t.Partitions {
			end += p.End
		}
		ends[t.Name] = end
		if before, known := r.ends[t.Name]; known && end >= before && gap <= maxRateGap {
			perSecond[t.Name] = float64(end-before) / gap.Seconds()
		}
	}
	r.at, r.ends = now, ends
	return perSecond
}
