package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"firn/internal/durable"
	"firn/tier/bucket"
)

const (
	descriptorKey    = "cluster.json"
	descriptorFormat = 1
)

// The states of a cluster.
const (
	stateRunning    = "running"
	stateParked     = "parked"
	stateRecovering = "recovering"
)

// Voter is an agent that holds a copy of the KV. An emptied disk gets a new StoreID, and so has no vote.
type Voter struct {
	StoreID string `json:"storeId"`
	Address string `json:"address"`
}

// generation is one JetStream cluster, whose voters never change.
type generation struct {
	Number int64 `json:"number"`
	// ID is random, since several attempts may be prepared under one number before a fence names one.
	ID     string  `json:"id"`
	Voters []Voter `json:"voters"`
	// SeedRevision is the revision it starts from. Its entry at stream sequence n has revision SeedRevision+n.
	SeedRevision uint64 `json:"seedRevision"`
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

func (g generation) seat(storeID string) int {
	return slices.IndexFunc(g.Voters, func(v Voter) bool { return v.StoreID == storeID })
}

func (g generation) hasVoter(storeID string) bool { return g.seat(storeID) >= 0 }

func (g generation) hasExactly(voters []Voter) bool {
	return len(voters) == len(g.Voters) && !slices.ContainsFunc(voters, func(v Voter) bool { return !g.hasVoter(v.StoreID) })
}

func addressesOf(voters []Voter) string {
	addresses := make([]string, len(voters))
	for i, voter := range voters {
		addresses[i] = voter.Address
	}
	return strings.Join(addresses, ", ")
}

// descriptor is the content of cluster.json.
type descriptor struct {
	Format     int        `json:"format"`
	ClusterID  string     `json:"clusterId"`
	Era        int64      `json:"era"`
	Life       int64      `json:"life"` // rises at each resume and recovery
	State      string     `json:"state"`
	Generation generation `json:"generation"`
	// Previous is the generation whose fence named this one. It is nil for the first of a life.
	Previous *generation `json:"previous,omitempty"`
	// Snapshot is the key of the snapshot that this life began from or, once parked, that the next will.
	Snapshot string `json:"snapshot,omitempty"`
	// Notice is set by a recovery that is about to begin. A live fleet vetoes it by clearing it.
	Notice string `json:"notice,omitempty"`
	// LostEra is the era being recovered, while the state is recovering.
	LostEra int64 `json:"lostEra,omitempty"`
	// Counter and Writer make every body unique.
	Counter int64  `json:"counter"`
	Writer  string `json:"writer"`
}

// tag keeps agents of different clusters, and of different lives of one, from talking to each other.
func (d descriptor) tag() string { return fmt.Sprintf("%s/%d", d.ClusterID, d.Life) }

// follows compares two descriptors of one life.
func (d descriptor) follows(other descriptor) bool {
	if d.Generation.Number != other.Generation.Number {
		return d.Generation.Number > other.Generation.Number
	}
	return d.State == stateParked && other.State != stateParked
}

// fencedBy returns the descriptor after a fence that names next.
func (d descriptor) fencedBy(next generation) descriptor {
	d.Previous, d.Generation = new(d.Generation), next
	return d
}

func readDescriptor(ctx context.Context, b bucket.Bucket) (d descriptor, version bucket.Version, err error) {
	data, version, err := b.Get(ctx, descriptorKey)
	if err != nil {
		return d, version, err
	}
	if err := durable.Decode(descriptorKey+" in "+b.String(), data, descriptorFormat, &d); err != nil {
		return d, version, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	if d.ClusterID == "" || len(d.Generation.Voters) == 0 {
		return d, version, fmt.Errorf("%w: %s in %s names no cluster or no voters", errUnreadable, descriptorKey, b)
	}
	return d, version, nil
}

// write replaces the version of cluster.json that d was read from, or fails with bucket.ErrConflict.
func (d *descriptor) write(ctx context.Context, b bucket.Bucket, read bucket.Version) (bucket.Version, error) {
	d.Format, d.Writer = descriptorFormat, newID()
	d.Counter++
	data, err := durable.Encode(d)
	if err != nil {
		return bucket.Absent, err
	}
	return b.PutIf(ctx, descriptorKey, data, read)
}
