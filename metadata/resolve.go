package metadata

import (
	"cmp"
	"maps"

	"firn/metadata/settings"
)

// Layers are the cluster's defaults.
func (i *Image) Layers() settings.Layers {
	return settings.Layers{Dynamic: i.Cluster.Dynamic, Static: i.Cluster.Static}
}

// DefaultCopies is the replication factor of topics that were made without one.
func (i *Image) DefaultCopies() int {
	return keptCopies(i.Cluster.DevAgents, cmp.Or(i.settings.DefaultReplicationFactor, i.Cluster.GrownCopies, 1))
}

// keptCopies applies the rule of firn dev, which keeps no more copies than it has agents.
func keptCopies(devAgents, asked int) int {
	if devAgents > 0 {
		return min(asked, devAgents)
	}
	return asked
}

// Resolve fills in what follows from a topic's record and the cluster's defaults. The topic must not be in an Image yet.
func (i *Image) Resolve(t *Topic) {
	t.Internal = IsInternal(t.Name)
	t.Settings = i.Layers().Topic(t.Configs)
	t.devAgents = i.Cluster.DevAgents
	t.Copies = keptCopies(t.devAgents, cmp.Or(t.ReplicationFactor, i.DefaultCopies()))
	t.MinISR = t.MinISRFor(t.Copies)
}

func sameDefaults(a, b *Cluster) bool {
	return a.GrownCopies == b.GrownCopies && a.DevAgents == b.DevAgents &&
		maps.Equal(a.Static, b.Static) && maps.Equal(a.Dynamic, b.Dynamic)
}
