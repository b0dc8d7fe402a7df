package chaos

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

const (
	// restBeforeMeasuring lets idle files and connections close.
	restBeforeMeasuring = 25 * time.Second
	// restLimit covers the slowest tidying: the sweep of packs, every five minutes.
	restLimit = 7 * time.Minute
	mib       = 1 << 20
)

// usage is what the fleet as a whole holds of each resource.
type usage map[string]float64

// An allowance is how much a resource may grow and still count as flat: by a share, and then by an amount.
type allowance struct{ share, amount float64 }

var allowances = map[string]allowance{
	"memory, MiB": {0.25, 32},
	"goroutines":  {0, 40},
	"descriptors": {0, 20},
	// The metadata store's log grows by up to 4 MiB on each voter before it is cut.
	"disks, MiB":          {0, 24},
	"bucket, topics, MiB": {0, 4},
	// The last packs of an agent that was replaced stay for 90 minutes.
	"bucket, the rest, MiB": {0, 16},
}

func (n *nemesis) processUsage() usage {
	u := usage{"memory, MiB": float64(n.cluster.ResidentBytes()) / mib}
	for _, node := range n.cluster.Nodes {
		u["goroutines"] += node.Metric("go_goroutines")
		u["descriptors"] += node.Metric("process_open_fds")
	}
	return u
}

func (n *nemesis) storageUsage() usage {
	size := func(path ...string) float64 { return float64(harness.DirBytes(n.t, filepath.Join(path...))) / mib }
	topics := size(n.firn.Bucket.Dir, "topics")
	u := usage{"bucket, topics, MiB": topics, "bucket, the rest, MiB": size(n.firn.Bucket.Dir) - topics}
	for _, node := range n.cluster.Nodes {
		u["disks, MiB"] += size(node.DataDir)
	}
	return u
}

// growthSince names each resource that is not flat.
func (u usage) growthSince(before usage) (err error) {
	for name, a := range allowances {
		if limit := before[name]*(1+a.share) + a.amount; u[name] > limit {
			err = errors.Join(err, fmt.Errorf("%s: %.1f became %.1f, over %.1f", name, before[name], u[name], limit))
		}
	}
	return err
}

// requireFlat gives a fleet without load time to tidy up, and requires it to come back to what it used before.
func (n *nemesis) requireFlat(before usage) {
	now, err := usage{}, errors.New("interrupted")
	for began := time.Now(); err != nil && time.Since(began) < restLimit && harness.Sleep(n.t.Context(), restBeforeMeasuring); {
		now = n.storageUsage()
		maps.Copy(now, n.processUsage())
		err = now.growthSince(before)
	}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		n.t.Logf("%-22s %7.1f, at the end %7.1f", name, before[name], now[name])
	}
	require.NoError(n.t, err, "not flat")
}
