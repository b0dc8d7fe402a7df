package cold

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"firn/tier/bucket"
)

const (
	tailsPrefix = "tails/"
	// A pack whose partitions are led elsewhere is checked against their manifests this often.
	packSweepEvery = 5 * time.Minute
	// By this age a live agent has rolled and deleted all it packed, so the pack is left over.
	packAdoptAfter = 90 * time.Minute
	packTailGuess  = 64 << 10
)

// Tail is committed batches of one partition that no segment object holds yet.
type Tail struct {
	ID ID
	// Start is the log start.
	Start, Base, End int64
	Scan             Scan
	// Spans, if set, opens exactly the bytes of Scan, which are then uploaded in place. The caller runs release, after an error too.
	Spans func() (spans []bucket.Part, release func(), err error)
}

// run is one row of a pack's directory: adjacent batches of one partition.
type run struct {
	ID                         ID
	Start, Base, End, Position int64
	SizeBytes, CRC             uint32
	FirstEpoch                 int32
}

type need struct {
	id  ID
	end int64
}

// packLedger knows which partitions keep each pack alive.
type packLedger struct {
	mu      sync.Mutex
	needs   map[string][]need
	sweptMs int64
}

func (l *packLedger) track(key string, runs []run) {
	needs := make([]need, len(runs))
	for i, r := range runs {
		needs[i] = need{r.ID, r.End}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.needs == nil {
		l.needs = map[string][]need{}
	}
	l.needs[key] = needs
}

func eraPrefix(era int64) string { return fmt.Sprintf("%s%d/", tailsPrefix, era) }

func (s *Store) ownPacksPrefix() string {
	return fmt.Sprintf("%s%d/", eraPrefix(s.options.Era), s.options.AgentID)
}

func (s *Store) readRun(ctx context.Context, key string, r run) ([]byte, error) {
	data := make([]byte, r.SizeBytes)
	err := s.bucket.ReadAt(ctx, key, data, r.Position)
	if err == nil && checksum(data) != r.CRC {
		err = corruptf("its records of %s below offset %d fail their checksum", r.ID, r.End)
	}
	return data, s.alert(key, err)
}

func (s *Store) readDirectory(ctx context.Context, pack bucket.Object) ([]run, error) {
	for size := min(packTailGuess, pack.SizeBytes); ; {
		tail := make([]byte, size)
		if err := s.bucket.ReadAt(ctx, pack.Key, tail, pack.SizeBytes-size); err != nil {
			return nil, s.alert(pack.Key, err)
		}
		if sealed, _ := sealedBytes(packMagic, tail); int64(sealed) > size && int64(sealed) <= pack.SizeBytes {
			size = int64(sealed)
			continue
		}
		runs, err := decodeDirectory(tail, pack.SizeBytes)
		return runs, s.alert(pack.Key, err)
	}
}

func decodeDirectory(tail []byte, packBytes int64) ([]run, error) {
	data, err := unseal(packMagic, tail)
	if err != nil {
		return nil, err
	}
	runs := make([]run, len(data)/binary.Size(run{}))
	if n, err := binary.Decode(data, order, runs); err != nil || n != len(data) || slices.ContainsFunc(runs, func(r run) bool {
		return r.Base >= r.End || r.Position < 0 || r.Position > packBytes-int64(r.SizeBytes)
	}) {
		return nil, corruptf("its directory does not fit it")
	}
	return runs, nil
}

// TrimPacks deletes the packs that recovery no longer needs. floor gives the offset below which a
// partition is known to be in segment objects or expired: math.MaxInt64 if its topic is deleted, -1 if unknown.
// Every few minutes it also takes on packs that other processes left, and consults manifests.
func (s *Store) TrimPacks(ctx context.Context, floor func(ID) int64) error {
	l, nowMs := &s.packs, s.nowMs()
	l.mu.Lock()
	sweep := nowMs < l.sweptMs || nowMs-l.sweptMs >= packSweepEvery.Milliseconds()
	if sweep {
		l.sweptMs = nowMs
	}
	l.mu.Unlock()
	var adoptErr, loadErr error
	if sweep {
		adoptErr = s.adoptPacks(ctx)
	}
	known := map[ID]int64{}
	covered := func(n need) bool {
		end, ok := known[n.id]
		if !ok {
			// A replica's floor stands still once it stops hearing of the partition, so the manifest decides.
			if end = floor(n.id); end < n.end && sweep && loadErr == nil {
				p := s.Partition(n.id)
				if err := p.Load(ctx); err == nil {
					end = max(end, p.Manifest().End)
				} else if !isDamage(err) {
					loadErr = err
				}
			}
			known[n.id] = end
		}
		return end >= n.end
	}
	var spent []string
	for key, needs := range l.snapshot() {
		for len(needs) > 0 && covered(needs[0]) {
			needs = needs[1:]
		}
		if l.set(key, needs); len(needs) == 0 {
			spent = append(spent, key)
		}
	}
	err := s.bucket.Delete(ctx, spent...)
	if err == nil {
		l.forget(spent)
	}
	return errors.Join(adoptErr, loadErr, err)
}

func (l *packLedger) snapshot() map[string][]need {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.needs)
}

func (l *packLedger) set(key string, needs []need) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.needs[key] = needs
}

func (l *packLedger) forget(keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		delete(l.needs, key)
	}
}

// adoptPacks tracks this agent's packs from before a restart, and anyone's old ones.
// Those of a past era are the operator's: they hold what its recovery could not restore.
func (s *Store) adoptPacks(ctx context.Context) error {
	tracked := s.packs.snapshot()
	return s.bucket.List(ctx, eraPrefix(s.options.Era), func(o bucket.Object) error {
		if _, ok := tracked[o.Key]; ok {
			return nil
		}
		if !strings.HasPrefix(o.Key, s.ownPacksPrefix()) && s.options.Now().Sub(o.Modified) < packAdoptAfter {
			return nil
		}
		runs, err := s.readDirectory(ctx, o)
		if err == nil {
			s.packs.track(o.Key, runs)
		} else if !isDamage(err) {
			return err
		}
		return nil
	})
}
