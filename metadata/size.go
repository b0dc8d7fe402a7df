package metadata

const (
	// MaxSizeBytes bounds Image.SizeBytes. A larger Image could not be written as one snapshot, and so neither park nor change its voters.
	MaxSizeBytes = 24 << 20
	// partitionBytes is more than a partition's record takes once compressed. Its own size moves with the fleet's state.
	partitionBytes = 64
)

// SizeBytes is what the Image takes in a snapshot if its users' text does not compress.
func (i *Image) SizeBytes() int {
	return i.Cluster.Record().SizeBytes() + i.recordBytes + i.partitionCount*partitionBytes
}

// SizeBytes is zero for a deletion.
func (r Record) SizeBytes() int {
	if len(r.Value) == 0 {
		return 0
	}
	return len(r.Key) + len(r.Value)
}

type stored[V any] interface {
	*V
	Record() Record
}

// growth is what a record adds by replacing a value, which may be nil.
func growth[V any, P stored[V]](old P, record Record) int {
	if old == nil {
		return record.SizeBytes()
	}
	return record.SizeBytes() - old.Record().SizeBytes()
}
