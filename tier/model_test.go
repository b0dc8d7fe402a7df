package tier

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket/buckettest"
	"firn/tier/hot/hottest"
	"firn/wire/batch"
)

const modelRetention = 6 * time.Hour

// An entry is what the model knows of one offset. Markers and records of transactions that did not commit are hidden.
type entry struct {
	seen
	writtenAt time.Time
	hidden    bool
}

// A trial drives two stores through random events and holds what they serve to a list of entries.
type trial struct {
	*world
	chance           *rand.Rand
	config           Config
	leader, follower *agent
	epoch            int32

	entries   []entry
	open      map[int64][]int64 // offsets by producer
	deletedTo int64

	calls   atomic.Int32
	crashAt func(call int32) (crash, applied bool)
	armed   atomic.Bool
	crashed atomic.Pointer[agent]
}

func neverSync(o *Options) { o.FS = hottest.New(o.Dir) }

func newTrial(t *testing.T, seed uint64, crashAt func(int32) (bool, bool)) *trial {
	m := &trial{world: newWorld(t), chance: rand.New(rand.NewPCG(seed, 0)), config: compacted(), open: map[int64][]int64{}, crashAt: crashAt}
	m.config.SegmentBytes, m.config.CompressInBucket = 1500, seed%2 == 0
	m.config.Compact, m.config.Delete, m.config.RetentionMs = seed%3 != 2, seed%3 != 0, modelRetention.Milliseconds()
	m.config.LocalRetentionBytes, m.config.Pinned = int64(seed%5)*1000, seed%12 == 3
	m.leader, m.follower = m.world.leader(m.config, neverSync), m.agent(m.config, neverSync)
	for _, a := range []*agent{m.leader, m.follower} {
		a.bucket.SetHook(m.crashHook(a))
	}
	return m
}

// crashHook kills an agent at a bucket call, before or after the call takes effect. Nothing it tries later gets through.
func (m *trial) crashHook(a *agent) buckettest.Hook {
	return func(_ context.Context, _ buckettest.Call, do func() error) error {
		if !m.armed.Load() {
			return do()
		}
		if m.crashed.Load() != nil {
			return buckettest.ErrDown
		}
		crash, applied := m.crashAt(m.calls.Add(1))
		if !crash {
			return do()
		}
		if m.crashed.Store(a); applied {
			_ = do()
		}
		return buckettest.ErrDown
	}
}

func (m *trial) note(offset int64, key, value string, hidden bool) {
	require.EqualValues(m.t, len(m.entries), offset)
	m.entries = append(m.entries, entry{seen{offset, key, value}, m.now(), hidden})
}

func (m *trial) write() {
	key, value := "key"+strconv.Itoa(m.chance.IntN(8)), strconv.Itoa(len(m.entries))+strings.Repeat(".", m.chance.IntN(300))
	if m.chance.IntN(4) == 0 {
		value = ""
	}
	producerID := m.chance.Int64N(6)
	switch {
	case producerID > 1:
		m.note(m.leader.put(key, value), key, value, false)
	case len(m.open[producerID]) > 0 && m.chance.IntN(2) == 0:
		m.endTransaction(producerID)
	default:
		offset := m.leader.putInTransaction(producerID, key, value)
		m.note(offset, key, value, true)
		m.open[producerID] = append(m.open[producerID], offset)
	}
}

func (m *trial) endTransaction(producerID int64) {
	commit := m.chance.IntN(2) == 0
	m.note(m.leader.endTransaction(producerID, commit), "", "", true)
	for _, offset := range m.open[producerID] {
		m.entries[offset].hidden = !commit
	}
	delete(m.open, producerID)
}

// background lets both agents work, and fails over if one crashes.
func (m *trial) background() {
	m.follower.follow(m.leader)
	m.armed.Store(true)
	m.leader.settle()
	m.follower.settle()
	m.armed.Store(false)
	if victim := m.crashed.Swap(nil); victim != nil {
		victim.kill()
		m.elect()
	}
}

// elect makes the follower, which has every committed record, the leader.
func (m *trial) elect() {
	m.leader.Follow()
	m.epoch++
	m.leader, m.follower = m.follower, m.leader
	m.leader.Commit(int64(len(m.entries)))
	m.leader.SetStart(m.deletedTo)
	m.leader.Lead(m.epoch)
}

func (m *trial) step() {
	switch event := m.chance.IntN(20); {
	case event < 8:
		for range 1 + m.chance.IntN(8) {
			m.write()
		}
	case event < 14:
		m.pass(time.Duration(m.chance.IntN(90)) * time.Minute)
		m.background()
	case event < 16:
		m.follower.follow(m.leader)
		_, err := m.leader.Append(batch.Build(batch.NoProducer, m.leader.record("key0", "never committed")), 0, m.now())
		require.NoError(m.t, err)
		m.elect()
	case event < 17:
		require.NoError(m.t, m.follower.Reset(Seed{}))
	case event < 18 && m.config.Delete:
		m.deletedTo += m.chance.Int64N(m.leader.Offsets().Stable/4 + 1)
		m.deletedTo = min(m.deletedTo, int64(len(m.entries)))
		m.leader.SetStart(m.deletedTo)
	default:
		m.check(m.leader)
	}
}

func (m *trial) check(a *agent) {
	_ = a.adoptManifest(a.term.Load()) // a new leader learns here of retention that its predecessor never announced
	o, got := a.Offsets(), a.consume()
	if o.Start > m.deletedTo {
		require.True(m.t, m.config.Delete)
		for _, e := range m.entries[m.deletedTo:o.Start] {
			require.True(m.t, m.config.Compact || m.now().Sub(e.writtenAt) >= modelRetention, "offset %d expired early", e.offset)
		}
	}
	var want []seen
	for _, e := range m.entries[o.Start:o.Stable] {
		if !e.hidden {
			want = append(want, e.seen)
		}
	}
	if !m.config.Compact {
		require.Equal(m.t, want, got)
		return
	}
	require.Subset(m.t, want, got)
	require.Equal(m.t, lastValues(want), lastValues(got))
}

func lastValues(records []seen) map[string]string {
	values := map[string]string{}
	for _, r := range records {
		if values[r.key] = r.value; r.value == "" {
			delete(values, r.key)
		}
	}
	return values
}

// finish lets the dust settle and checks the bucket alone.
func (m *trial) finish() {
	m.crashAt = func(int32) (bool, bool) { return false, false }
	for producerID := range int64(2) {
		m.endTransaction(producerID)
	}
	m.leader.flush()
	m.check(m.leader)
	for range 4 {
		m.pass(time.Hour)
		m.leader.settle()
	}
	for range 3 {
		m.pass(2 * time.Minute) // the grace period of what was last replaced
		m.leader.settle()
	}
	m.check(m.leader)
	_, named := m.leader.Sizes()
	_, stored := m.objects(".seg")
	require.Equal(m.t, named, stored, "bytes that the manifest names, and bytes in the bucket")
	heir := m.successor(m.config, m.epoch+1)
	heir.SetStart(m.deletedTo)
	require.EqualValues(m.t, len(m.entries), heir.Offsets().Stable)
	m.check(heir)
}

func (m *trial) run(steps int) {
	for range steps {
		m.step()
	}
	m.finish()
}

func TestLogFollowsTheModelThroughRandomCrashes(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			newTrial(t, seed, func(call int32) (bool, bool) {
				draw := rand.New(rand.NewPCG(seed, uint64(call))).IntN(40)
				return draw < 2, draw == 0
			}).run(60)
		})
	}
}

func TestLogFollowsTheModelThroughACrashAtEveryBucketCall(t *testing.T) {
	const seed, steps = 1, 16
	crashes := 0
	for at, reached := int32(1), true; reached && at < 500 && !t.Failed(); at++ {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprint("call ", at, " applied ", applied), func(t *testing.T) {
				m := newTrial(t, seed, func(call int32) (bool, bool) { return call == at, applied })
				m.run(steps)
				reached = m.calls.Load() >= at
				crashes++
			})
		}
	}
	require.Greater(t, crashes, 30)
}
