package store

import (
	"encoding/binary"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/internal/idle"
	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
)

var flipsPerFile = flag.Int("flips", 0, "damage every file of a voter's copy in this many places, one at a time, and not only its entries")

// A flip is one bit of a file of a voter's copy, at a share of its length.
type flip struct {
	file  string
	share float64
}

func (f flip) String() string { return fmt.Sprintf("%s at %.2f", f.file, f.share) }

// filesOfCopy names the files that are not empty. The names of Raft groups are random, so those stand as patterns.
func filesOfCopy(t *testing.T, folder string) (patterns []string) {
	require.NoError(t, filepath.WalkDir(folder, func(path string, e fs.DirEntry, err error) error {
		if info, _ := os.Stat(path); err == nil && !e.IsDir() && info.Size() > 0 {
			parts := strings.Split(strings.TrimPrefix(path, folder+"/"), "/")
			for i, part := range parts {
				if prefix, _, found := strings.Cut(part, "S-R3F-"); found {
					parts[i] = prefix + "S-R3F-*"
				} else if strings.HasPrefix(part, "snap.") {
					parts[i] = "snap.*"
				}
			}
			patterns = append(patterns, filepath.Join(parts...))
		}
		return err
	}))
	return patterns
}

func (f flip) apply(t *testing.T, folder string) {
	paths, err := filepath.Glob(filepath.Join(folder, f.file))
	require.NoError(t, err)
	if len(paths) == 0 && f.file != entriesFile {
		t.Skip("this run has no such file")
	}
	data, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	data[int(f.share*float64(len(data)))] ^= 4
	require.NoError(t, os.WriteFile(paths[0], data, 0o600))
}

const entriesFile = "jetstream/$G/streams/" + streamName + "/msgs/1.blk"

// haltedFleet has made five decisions, all of which are in the bucket. It returns the first voter's copy too.
func haltedFleet(t *testing.T, size int) (agents []*testAgent, folder string) {
	_, agents = startFleet(t, size)
	a := agents[0]
	a.elect(votersOf(agents...))
	for n := range int64(5) {
		a.mark(n + 1)
	}
	sees(t, 5, agents...)
	require.NoError(t, a.snapshot())
	folder = a.folderOf(a.state().Cluster.Generation)
	halt(agents...)
	return agents, folder
}

func eachFlip(t *testing.T, size int, sample []flip, test func(*testing.T, []*testAgent)) {
	if *flipsPerFile > 0 {
		_, folder := haltedFleet(t, size)
		sample = nil
		for _, file := range filesOfCopy(t, folder) {
			for n := range *flipsPerFile {
				sample = append(sample, flip{file, (float64(n) + 0.5) / float64(*flipsPerFile)})
			}
		}
	}
	for _, f := range sample {
		t.Run(f.String(), func(t *testing.T) {
			t.Parallel()
			agents, folder := haltedFleet(t, size)
			f.apply(t, folder)
			test(t, agents)
		})
	}
}

func TestTheOnlyVoterRebuildsItsDamagedCopyFromTheBucket(t *testing.T) {
	t.Parallel()
	sample := []flip{{entriesFile, 0.1}, {entriesFile, 0.6}, {entriesFile, 0.99}, {"jetstream/$G/streams/" + streamName + "/meta.inf", 0.5}}
	eachFlip(t, 1, sample, func(t *testing.T, agents []*testAgent) {
		a := agents[0]
		start(t, a)
		require.EqualValues(t, 5, a.Image().Cluster.NextProducerID)
		a.mark(6)
		a.halt()
		joiner := newAgent(t, a.faulty)
		start(t, a)
		start(t, joiner)
		sees(t, 6, a, joiner)
	})
}

// This test is not parallel: it counts what the whole process allocates.
func TestAFlippedSequenceNumberIsFoundBeforeItIsBelieved(t *testing.T) {
	agents, folder := haltedFleet(t, 1)
	path := filepath.Join(folder, entriesFile)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	// A record of NATS begins with its length, whose top bit is a flag, and its sequence number.
	second := binary.LittleEndian.Uint32(data) &^ (1 << 31)
	data[second+4+3] ^= 4 // 67 million more
	require.NoError(t, os.WriteFile(path, data, 0o600))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start(t, agents[0])
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(256<<20))
	require.EqualValues(t, 5, agents[0].Image().Cluster.NextProducerID)
}

func TestTheOnlyVoterRefusesToGoBackToASnapshotThatLacksADecision(t *testing.T) {
	t.Parallel()
	agents, folder := haltedFleet(t, 1)
	a := agents[0]
	start(t, a)
	a.mark(6)
	a.halt()
	flip{entriesFile, 0.99}.apply(t, folder)
	require.ErrorContains(t, a.open(within(t, patience)), "firn cluster recover")
}

// lead has the KV change leaders until it has this agent.
func (a *testAgent) lead() {
	g := a.state().Cluster.Generation
	c, err := a.connect(a.t.Context(), g, 0, longTimeout)
	require.NoError(a.t, err)
	defer c.close()
	eventually(a.t, func() bool {
		h := a.hostOf(g)
		if h != nil && h.server.JetStreamIsStreamLeader("$G", streamName) {
			return true
		}
		// It asks for what it lacks only every few seconds, and needs a leader that stays until then.
		if h != nil && h.server.JetStreamIsStreamCurrent("$G", streamName) {
			_ = c.stepDown(a.t.Context(), requestTimeout)
		}
		return false
	})
}

func TestOneOfThreeVotersWithADamagedCopyNeitherSpreadsNorKeepsIt(t *testing.T) {
	t.Parallel()
	eachFlip(t, 3, []flip{{entriesFile, 0.7}, {"jetstream/$SYS/_js_/S-R3F-*/snapshots/snap.*", 0.5}}, func(t *testing.T, agents []*testAgent) {
		damaged := agents[0]
		start(t, agents...)
		for _, a := range agents {
			require.EqualValues(t, 5, a.Image().Cluster.NextProducerID)
		}
		if !damaged.state().Cluster.Generation.hasVoter(damaged.storeID) {
			agents[1].elect(votersOf(agents...)) // as the controller would
			eventually(t, func() bool { return damaged.state().Cluster.Generation.hasVoter(damaged.storeID) })
		}
		damaged.lead()
		joiner := newAgent(t, damaged.faulty)
		start(t, joiner)
		require.EqualValues(t, 5, joiner.Image().Cluster.NextProducerID)
		agents[1].mark(6)
		sees(t, 6, agents...)
		agents[1].halt()
		agents[2].mark(7)
		sees(t, 7, damaged, joiner)
	})
}

func damageObject(t *testing.T, b *buckettest.Faulty, key string, remove bool) {
	data, _, err := b.Get(t.Context(), key)
	require.NoError(t, err)
	require.NoError(t, b.Delete(t.Context(), key))
	if data[len(data)/2] ^= 1; !remove {
		require.NoError(t, b.Put(t.Context(), key, bucket.Bytes(data)))
	}
}

func TestMembersWriteALostClusterJSONAgain(t *testing.T) {
	t.Parallel()
	agents, _ := haltedFleet(t, 1)
	a, b := agents[0], agents[0].faulty
	isBack := func() bool {
		idle.Wake(a.pollBucket)
		d, _, err := readDescriptor(t.Context(), b)
		return err == nil && d.Generation.ID == a.state().Cluster.Generation.ID
	}
	damageObject(t, b, descriptorKey, false)
	require.ErrorContains(t, newAgent(t, b).open(within(t, patience)), "start an agent on a data folder of this cluster")
	start(t, a)
	eventually(t, isBack)
	damageObject(t, b, descriptorKey, true)
	eventually(t, isBack)
	require.NoError(t, a.Err())

	a.untilFresh(a.Park)
	a.halt()
	damageObject(t, b, descriptorKey, false)
	start(t, a)
	sees(t, 5, a)
}

func TestAMemberOfAnEarlierLifeDoesNotWriteClusterJSONAgain(t *testing.T) {
	t.Parallel()
	b, agents := startFleet(t, 1)
	old, next := agents[0], newAgent(t, b)
	old.untilFresh(old.Park)
	old.halt()
	start(t, next)
	require.NoError(t, next.snapshot())
	next.halt()
	damageObject(t, b, descriptorKey, false)
	require.ErrorContains(t, old.open(within(t, patience)), "cannot write it again")
}

func TestRecoveryGetsPastALostClusterJSONOrSnapshotOfAParkedCluster(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		snapshot, remove bool
		mark             int64
	}{{false, false, 6}, {false, true, 6}, {true, false, 5}, {true, true, 5}} {
		agents, _ := haltedFleet(t, 1)
		a, b := agents[0], agents[0].faulty
		start(t, a)
		a.mark(6)
		a.untilFresh(a.Park)
		key := descriptorKey
		if c.snapshot {
			key = a.state().Cluster.Snapshot
		}
		a.halt()
		damageObject(t, b, key, c.remove)
		next := newAgent(t, b)
		require.ErrorContains(t, next.open(within(t, patience)), "firn cluster recover")

		r, err := PlanRecovery(t.Context(), b)
		require.NoError(t, err)
		require.Equal(t, c.mark, r.Image.Cluster.NextProducerID)
		require.NoError(t, r.Begin(t.Context(), 0))
		require.NoError(t, r.Finish(t.Context(), nil))
		start(t, next)
		require.EqualValues(t, 2, next.Image().Cluster.Era)
	}
}
