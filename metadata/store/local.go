package store

import (
	"os"
	"path/filepath"

	"firn/internal/durable"
)

const (
	localFile   = "store.json"
	localFormat = 1
)

// local is what the store keeps on disk beside the KV itself.
type local struct {
	Format  int    `json:"format"`
	StoreID string `json:"storeId"`
	// Cluster caches cluster.json, and runs ahead of it while the bucket is down. It is empty before the first start.
	Cluster descriptor `json:"cluster,omitzero"`
	// Seeded is the id of the last generation seen to hold an entry. Such a one must never be seeded again.
	Seeded string `json:"seeded,omitempty"`
}

func loadLocal(dir string) (l local, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return l, err
	}
	if err := durable.ReadJSON(filepath.Join(dir, localFile), localFormat, &l); err != nil || l.StoreID != "" {
		return l, err
	}
	l = local{Format: localFormat, StoreID: newID()}
	if err := l.save(dir); err != nil {
		return l, err
	}
	return l, durable.SyncDir(filepath.Dir(dir))
}

func (l local) save(dir string) error { return durable.WriteJSON(filepath.Join(dir, localFile), l) }

func (l local) isMember() bool { return l.Cluster.ClusterID != "" }

func (l local) isSeeded() bool { return l.Seeded == l.Cluster.Generation.ID }
