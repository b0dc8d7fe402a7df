package compact

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
)

var (
	modelSeeds = flag.Uint64("seeds", 12, "histories to hold to the model")
	errCrash   = errors.New("crash")
)

func latest(records []coldtest.Record) map[string]coldtest.Record {
	table := map[string]coldtest.Record{}
	for _, r := range records {
		if table[r.Key] = r; r.Value == "" {
			delete(table, r.Key)
		}
	}
	return table
}

// requireModel reads through a new agent, and compares with the log that never lost anything.
func (l *leader) requireModel() {
	p := l.open(l.bucket.Bucket)
	m := p.Manifest()
	want, got := l.Committed(m.Start, m.StableEnd()), l.consume(p, m.Start)
	require.Equal(l.t, latest(want), latest(got))
	for _, r := range want {
		if len(got) > 0 && got[0] == r {
			got = got[1:]
		} else {
			require.Less(l.t, r.Offset, m.CompactedEnd, "a record is missing")
		}
	}
	require.Empty(l.t, got, "records that were never committed, or out of order")
	if state, end, err := p.State(l.t.Context()); m.End > 0 {
		require.NoError(l.t, err)
		require.Equal(l.t, coldtest.StateAt(end), state)
	}
}

// crashAt fails every call from the nth on. That one may take effect first, as if its reply were lost.
func (l *leader) crashAt(n int, applied bool) (crashed func() bool) {
	var mu sync.Mutex
	l.bucket.SetHook(func(_ context.Context, _ buckettest.Call, do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		if n--; n >= 0 {
			return do()
		}
		if n == -1 && applied {
			_ = do()
		}
		return errCrash
	})
	return func() bool {
		l.bucket.SetHook(nil)
		mu.Lock()
		defer mu.Unlock()
		return n < 0
	}
}

func (l *leader) writeRandomly(random *rand.Rand) {
	for range 1 + random.IntN(6) {
		producerID := int64(random.IntN(3))
		if _, open := l.Open[producerID]; open && random.IntN(2) == 0 {
			l.Finish(producerID, random.IntN(3) > 0)
			continue
		}
		var pairs []string
		for range 1 + random.IntN(4) {
			pairs = append(pairs, fmt.Sprint("k", random.IntN(25)), []string{"", fmt.Sprint("v", l.End)}[min(1, random.IntN(5))])
		}
		if random.IntN(8) == 0 { // keys that stay, so that an object has little to lose
			for i := range 60 {
				pairs = append(pairs, fmt.Sprint(l.End, "/", i), "x")
			}
		}
		if random.IntN(2) == 0 { // so that some objects are worth a key list
			pairs = append(pairs, "large", noise(1500))
		}
		l.Write(producerID, pairs...)
	}
}

func (l *leader) comeToRest() {
	for producerID := range int64(3) {
		l.Finish(producerID, true)
	}
	l.failOver()
	l.upload()
	for range 3 {
		l.settle()
		l.NowMs += 2 * hourMs
	}
	l.settle()
	l.policy.Delete = false
	l.wait(hourMs) // for the last deletions
	l.requireModel()
	l.requireTidy()
}

func TestLogMatchesModelThroughFaultsAndLeaderChanges(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			policy, limits := compacted, tiny
			policy.Delete, policy.RetentionMs = seed%3 == 0, 8*hourMs
			policy.MinCleanableRatio, policy.MinCompactionLagMs = float64(seed%2)/3, int64(seed%4/3)*hourMs
			if seed%4 == 1 {
				limits = cold.Limits{BlockBytes: 300, PageEntries: 20}
			}
			l := newLeader(t, policy, limits, Options{KeyMapBytes: []int{0, 150 * slotBytes, 60 * slotBytes}[seed%5%3], SmallBytes: []int64{1, 3000, 1 << 20}[seed/4%3]})
			for step := range 40 {
				l.writeRandomly(random)
				l.ListKeys = random.IntN(4) > 0
				l.NowMs += random.Int64N(hourMs / 2)
				if random.IntN(20) == 0 {
					l.policy.Compact = !l.policy.Compact
				}
				if random.IntN(40) == 0 {
					l.policy.Start = max(l.policy.Start, random.Int64N(l.End))
				}
				crashed := l.crashAt(random.IntN(60), random.IntN(2) == 0)
				err := l.Upload(t.Context(), l.partition)
				if err == nil && random.IntN(3) == 0 {
					err = l.run()
				}
				if !crashed() && !errors.Is(err, cold.ErrMoved) && !errors.Is(err, errCrash) {
					require.NoError(t, err)
				}
				if random.IntN(8) == 0 {
					l.failOver()
				}
				if step%6 == 0 {
					l.requireModel()
				}
			}
			l.policy.Compact, l.policy.MaxCompactionLagMs = true, hourMs
			l.comeToRest()
			left := l.consume(l.partition, l.partition.Manifest().Start)
			require.Len(t, left, len(latest(left)), "past every deadline, only live values remain")
		})
	}
}

func TestCrashAtEveryBucketCallLosesNothing(t *testing.T) {
	for call, crashed := 0, true; crashed; call++ {
		require.Less(t, call, 1000)
		t.Run(fmt.Sprint("call ", call), func(t *testing.T) {
			random := rand.New(rand.NewPCG(5, 0))
			policy := compacted
			policy.Delete, policy.RetentionMs = true, 3*hourMs
			l := newLeader(t, policy, tiny, Options{SmallBytes: 1, KeyMapBytes: 40 * slotBytes})
			l.ListKeys = true
			end := l.crashAt(call/2, call%2 == 1)
			for range 3 {
				l.writeRandomly(random)
				l.NowMs += 2 * hourMs
				if l.Upload(t.Context(), l.partition) != nil || l.run() != nil {
					break
				}
			}
			crashed = end()
			l.requireModel()
			l.comeToRest()
		})
		crashed = crashed && !t.Failed()
	}
}

func TestCleaningsStayFewAndNeverShortenATombstonesLife(t *testing.T) {
	var cleanings []cold.Cleaning
	for i := range int64(1000) {
		cleanings = withCleaning(cleanings, cold.Cleaning{End: i + 1, AtMs: i}, 0)
	}
	require.Len(t, cleanings, maxCleanings)
	require.True(t, slices.IsSortedFunc(cleanings, func(a, b cold.Cleaning) int { return int(a.End - b.End) }))
	for ageMs := range int64(1000) {
		exact, got := 1000-ageMs, horizon(&cold.Manifest{Cleanings: cleanings}, Policy{DeleteRetentionMs: ageMs}, 999)
		require.LessOrEqual(t, got, exact)
		require.Greater(t, got, exact-100)
	}
}
