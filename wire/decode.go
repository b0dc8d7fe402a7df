package wire

import (
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// entryBytes stands for one entry of a list, decoded and answered. It can take a single byte of the request.
	entryBytes = 256
	// maxEntries takes 100,000 partitions with three replicas each.
	maxEntries = 500_000
	// A body of up to uncountedBytes has too few entries to cost anything.
	uncountedBytes = freeBytes / entryBytes
	// Bodies above soloBytes are decoded one at a time, since their cost is known only afterwards.
	soloBytes = 32 << 10
)

// Decode reads the body into a message, whose byte slices then point into Body. Only Handle may call it.
// Unless the request is streamed, its entries are charged to the memory budget.
func (r *Request) Decode(into kmsg.Request) error {
	budget, counted := r.conn.server.budget, !r.streamed && len(r.Body) > uncountedBytes
	if counted && len(r.Body) > soloBytes {
		budget.decoding.Lock()
		defer budget.decoding.Unlock()
	}
	into.SetVersion(r.Version)
	if err := into.ReadFrom(r.Body); err != nil {
		return fmt.Errorf("malformed %s request of version %d: %w", r.Key.Name(), r.Version, err)
	}
	if !counted {
		return nil
	}
	entries := countEntries(reflect.ValueOf(into))
	if entries > maxEntries {
		return fmt.Errorf("a %s request has %d entries, and the limit is %d; send smaller ones", r.Key.Name(), entries, maxEntries)
	}
	if !budget.raise(&r.conn.reservation, int64(entries)*entryBytes) {
		return fmt.Errorf("there is no room for the %d entries of a %s request; raise queued.max.request.bytes", entries, r.Key.Name())
	}
	return nil
}

// countEntries counts the items of every list in a message, and its unknown tagged fields.
func countEntries(v reflect.Value) (entries int) {
	switch v.Kind() {
	case reflect.Pointer:
		return countEntries(v.Elem())
	case reflect.Map:
		return 2 * v.Len() // even one tag takes a map
	case reflect.Struct:
		for i := range v.NumField() {
			entries += countEntries(v.Field(i))
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return 0
		}
		for i := range v.Len() {
			entries += 1 + countEntries(v.Index(i))
		}
	}
	return entries
}
