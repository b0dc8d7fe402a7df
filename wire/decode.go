package wire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// entryBytes stands for one entry of a list, decoded and answered. It can take a single byte of the request.
	entryBytes = 256
	// maxEntries takes 100,000 partitions with three replicas each.
	maxEntries = 500_000
	// streamedWeight is how many entries one of a Produce counts for, since it also holds a write's state.
	streamedWeight = 2
	// A body of up to uncountedBytes has too few entries to cost anything.
	uncountedBytes = freeBytes / entryBytes
)

// Decode reads the body into a message, whose byte slices then point into Body.
func (r *Request) Decode(into kmsg.Request) error {
	into.SetVersion(r.Version)
	if err := into.ReadFrom(r.Body); err != nil {
		return fmt.Errorf("malformed %s request of version %d: %w", r.Key.Name(), r.Version, err)
	}
	return nil
}

// chargeEntries takes from the memory budget what the request will decode to, before any of that is allocated.
func (r *Request) chargeEntries() error {
	if r.Bare || len(r.Body) <= uncountedBytes {
		return nil
	}
	weight := 1
	if r.streamed {
		weight = streamedWeight
	}
	limit := maxEntries / weight
	entries := countEntries(&r.Header, r.Body, limit)
	if entries > limit {
		return fmt.Errorf("a %s request has more than %d entries; send smaller ones", r.Key.Name(), limit)
	}
	return r.conn.server.budget.raise(r.conn, int64(entries*weight)*entryBytes)
}
