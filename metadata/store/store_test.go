package store

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"flag"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/internal/porttest"
	"firn/metadata"
	"firn/tier/bucket/buckettest"
)

func TestAgentsThatStartTogetherFoundOneCluster(t *testing.T) {
	t.Parallel()
	b := buckettest.New(t)
	agents := []*testAgent{newAgent(t, b), newAgent(t, b), newAgent(t, b)}
	start(t, agents...)
	agents[1].mark(7)
	sees(t, 7, agents...)
	for _, a := range agents {
		require.Equal(t, agents[0].Image().Cluster.ID, a.Image().Cluster.ID)
		require.Len(t, a.Voters(), 1)
	}
}

func TestOnlyOneWriterWinsARevision(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 3)
	agents[0].elect(votersOf(agents...))
	for round := range int64(20) {
		agents[0].mark(-round - 1)
		sees(t, -round-1, agents...)
		basis, ctx := agents[0].Image(), within(t, patience)
		winners := make(chan int64, len(agents))
		for i, a := range agents {
			go func() {
				mark := 10*round + int64(i) + 1
				if _, err := a.Commit(ctx, basis, markRecord(basis, mark)); err != nil {
					mark = 0
				}
				winners <- mark
			}()
		}
		a, b, c := <-winners, <-winners, <-winners
		require.Equal(t, max(a, b, c), a+b+c, "two writers won")
		require.Positive(t, a+b+c)
		sees(t, a+b+c, agents...)
	}
}

func TestStaleAndInvalidDecisionsWriteNothing(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 1)
	a, old := agents[0], agents[0].Image()
	a.mark(1)
	_, err := a.Commit(t.Context(), old, markRecord(old, 2))
	require.ErrorIs(t, err, ErrStale)
	_, err = a.Commit(t.Context(), a.Image(), []metadata.Record{{Key: "nonsense", Value: []byte{1}}})
	require.ErrorContains(t, err, "nonsense")
	a.halt()
	start(t, a)
	require.Equal(t, old.Revision+1, a.Image().Revision)
}

func TestLargeDecisionsAndCheckpointsReachOldAndNewAgents(t *testing.T) {
	t.Parallel()
	const partitions = 10_000
	b, agents := startFleet(t, 3)
	a := agents[0]
	a.elect(votersOf(agents...))
	agents[2].halt()
	topic := metadata.Topic{ID: [16]byte{1}, Name: "wide"}
	records := []metadata.Record{topic.Record()}
	for index := range int32(partitions) {
		records = append(records, (&metadata.Partition{Replicas: []int32{1, 2, 3}, Leader: index % 3}).Record(topic.ID, index))
	}
	a.untilFresh(func(ctx context.Context, img *metadata.Image) error {
		_, err := a.Commit(ctx, img, records)
		return err
	})
	for mark := range int64(minEntriesPerCheckpoint + 10) {
		a.mark(mark)
	}
	a.mark(-1)
	late := newAgent(t, b)
	start(t, late, agents[2])
	sees(t, -1, late, agents[1], agents[2])
	for _, reader := range []*testAgent{late, agents[1], agents[2]} {
		require.Equal(t, partitions, reader.Image().PartitionCount())
	}
	require.Less(t, late.log.entries, 20, "a joining agent starts from the checkpoint")
}

var largestEntry = flag.Bool("largest-entry", false, "commit an entry of the most bytes allowed, and not a small one")

func TestAnEntryReachesEveryAgentUpToItsLimitAndIsRefusedPastIt(t *testing.T) {
	t.Parallel()
	const slackBytes = 4096
	b, agents := startFleet(t, 3)
	a := agents[0]
	a.elect(votersOf(agents...))
	// Names of random text do not compress, and all but the last are overwritten.
	commit := func(ctx context.Context, img *metadata.Image, sizeBytes int) error {
		noise := make([]byte, sizeBytes/4*3)
		_, _ = rand.Read(noise) // never fails
		padded := img.Cluster
		padded.ID = base64.StdEncoding.EncodeToString(noise)
		_, err := a.Commit(ctx, img, append([]metadata.Record{padded.Record()}, markRecord(img, int64(sizeBytes))...))
		return err
	}
	sizeBytes := 2 << 20
	if *largestEntry {
		require.ErrorContains(t, commit(within(t, patience), a.Image(), maxEntryBytes), "over the limit")
		sizeBytes = maxEntryBytes - slackBytes
	}
	a.untilFresh(func(ctx context.Context, img *metadata.Image) error { return commit(ctx, img, sizeBytes) })
	late := newAgent(t, b)
	start(t, late)
	sees(t, int64(sizeBytes), late, agents[1], agents[2])
}

func TestACheckpointStoredWithoutDroppingOlderEntriesIsStillFound(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 1)
	a := agents[0]
	a.mark(1)
	e := &entry{Revision: a.Image().Revision + 1, records: markRecord(a.Image(), 2)}
	e.setBase(a.Image())
	data, err := e.encode()
	require.NoError(t, err)
	c, err := a.connect(t.Context(), a.state().Cluster.Generation, 0, patience)
	require.NoError(t, err)
	defer c.close()
	_, err = c.conn.Request(checkpointKey, data, patience)
	require.NoError(t, err)
	a.halt()
	start(t, a)
	sees(t, 2, a)
}

func TestWritesGoOnAfterTheLossOfAnyVoter(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 4)
	outsider := agents[3]
	outsider.elect(votersOf(agents[:3]...))
	for i, voter := range agents[:3] {
		voter.halt()
		began := time.Now()
		outsider.mark(int64(i + 1))
		t.Logf("a write after the loss of voter %d took %v", i, time.Since(began))
		start(t, voter)
		sees(t, int64(i+1), agents...)
	}
}

func TestVotersWhoseRoutesStayDownRestartTheirServers(t *testing.T) {
	t.Parallel()
	b := buckettest.New(t)
	agents := []*testAgent{newAgent(t, b), newAgent(t, b), newAgent(t, b)}
	for _, a := range agents {
		a.hurriedRestart = quietWait
	}
	start(t, agents...)
	agents[0].elect(votersOf(agents...))
	agents[0].mark(1)
	sees(t, 1, agents...)
	for _, a := range agents {
		a.hostOf(a.state().Cluster.Generation).cancel() // closes its routes for good
	}
	agents[0].mark(2)
	sees(t, 2, agents...)
}

func TestAMinorityWritesNothing(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 3)
	a := agents[0]
	a.elect(votersOf(agents...))
	halt(agents[1:]...)
	_, err := a.Commit(within(t, time.Second), a.Image(), nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	start(t, agents[1])
	a.mark(1)
}

// gossipOnly are the links of a voter that is up, but whose KV gets nothing done.
type gossipOnly struct{ Peers }

func (p gossipOnly) Handle(service string, fn func(net.Conn)) {
	if service == gossipService {
		p.Peers.Handle(service, fn)
	}
}

func (p gossipOnly) Dial(ctx context.Context, address, service string) (net.Conn, error) {
	if service != gossipService {
		return nil, net.ErrClosed
	}
	return p.Peers.Dial(ctx, address, service)
}

func TestVotersThatAnswerButCannotAgreeVetoARecovery(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 3)
	a := agents[0]
	a.elect(votersOf(agents...))
	halt(agents[1:]...)
	vetoes := func() bool {
		d, err := a.wantedDescriptor(descriptor{Notice: "posted"})
		return err == nil && d.Notice == ""
	}
	require.Eventually(t, func() bool { return !vetoes() }, patience, 50*time.Millisecond)

	agents[1].wrapPeers = func(p Peers) Peers { return gossipOnly{p} }
	ctx, cancel := context.WithCancel(t.Context())
	opened := make(chan error)
	go func() { opened <- agents[1].open(ctx) }()
	defer func() { cancel(); require.Error(t, <-opened, "the KV had a leader") }()
	require.Eventually(t, func() bool { return vetoes() && a.VotersAnswer() }, patience, 50*time.Millisecond)
}

func TestFleetRestartsWhileTheBucketIsDown(t *testing.T) {
	t.Parallel()
	b, agents := startFleet(t, 4)
	b.SetDown(true)
	agents[0].elect(votersOf(agents[1:]...))
	agents[0].mark(1)
	sees(t, 1, agents...)
	halt(agents...)
	start(t, agents...)
	sees(t, 1, agents...)
	agents[0].mark(2)

	b.SetDown(false)
	late := newAgent(t, b)
	start(t, late)
	sees(t, 2, late)
}

func TestFleetSurvivesEveryAddressChanging(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 4)
	agents[0].elect(votersOf(agents[:3]...))
	agents[0].mark(1)
	halt(agents...)
	for _, a := range agents {
		a.address = porttest.Reserve(t)
	}
	start(t, agents...)
	sees(t, 1, agents...)
	agents[3].mark(2)
	sees(t, 2, agents...)
}

func TestAnEmptiedDiskHasNoVote(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 3)
	agents[0].elect(votersOf(agents...))
	agents[0].mark(1)
	wiped, before := agents[2], agents[2].Self()
	wiped.halt()
	require.NoError(t, os.RemoveAll(wiped.folder))
	start(t, wiped)
	require.NotEqual(t, before.StoreID, wiped.Self().StoreID)
	require.Nil(t, wiped.hostOf(wiped.state().Cluster.Generation))

	agents[0].elect(votersOf(agents...))
	agents[0].halt()
	wiped.mark(2)
	sees(t, 2, agents[1])
}

func TestAVoterRefusesToRunWithoutItsCopy(t *testing.T) {
	t.Parallel()
	_, agents := startFleet(t, 1)
	a := agents[0]
	folder := a.folderOf(a.state().Cluster.Generation)
	a.halt()
	require.NoError(t, os.RemoveAll(folder))
	require.ErrorContains(t, a.open(within(t, patience)), "is gone")
}

func TestADataFolderOfAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	_, ours := startFleet(t, 1)
	theirs, _ := startFleet(t, 1)
	a := ours[0]
	a.halt()
	a.faulty = theirs
	require.ErrorContains(t, a.open(within(t, patience)), "holds cluster")
	a.faulty = buckettest.New(t)
	require.ErrorContains(t, a.open(within(t, patience)), "holds no cluster")
}
