package metadata

import (
	"cmp"
	"maps"
)

// DefaultCopies is the replication factor of topics that were made without one.
func (i *Image) DefaultCopies() int {
	return i.keptCopies(max(1, i.Cluster.GrownCopies))
}

// keptCopies applies the rule of firn dev, which keeps no more copies than it has agents.
func (i *Image) keptCopies(asked int) int {
	if i.Cluster.DevAgents > 0 {
		return min(asked, i.Cluster.DevAgents)
	}
	return asked
}

// Resolve fills in what follows from a topic's record and the cluster's defaults. The topic must not be in an Image yet.
func (i *Image) Resolve(t *Topic) {
	t.Internal = IsInternal(t.Name)
	t.Copies = i.keptCopies(cmp.Or(t.ReplicationFactor, i.DefaultCopies()))
	t.MinISR = t.MinISRFor(t.Copies)
}

func sameDefaults(a, b *Cluster) bool {
	return a.GrownCopies == b.GrownCopies && a.DevAgents == b.DevAgents &&
		maps.Equal(a.Static, b.Static) && maps.Equal(a.Dynamic, b.Dynamic)
}
