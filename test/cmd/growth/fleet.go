package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"firn/test/harness"
)

const (
	narrowPartitions = 5
	restTime         = 10 * time.Second
)

// fleet is three agents whose costs are being noted. Its topic wide has half of the partitions, and deep has the objects.
type fleet struct {
	*harness.Firn
	size
	t      harness.T
	client *kgo.Client
	admin  *kadm.Client
	costs  []cost
}

func measure(t harness.T, s size) []cost {
	f := &fleet{Firn: harness.StartFirn(t, harness.FirnOptions{Agents: 3}), size: s, t: t}
	f.WaitVoters()
	f.client = f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(s.partitions+s.objects))
	f.admin = kadm.NewClient(f.client)
	f.admin.SetTimeoutMillis(int32(harness.Patience.Milliseconds()))

	f.time("Create the topics, and write to each partition", f.fillTopics)
	harness.Sleep(t.Context(), restTime) // or the first upload of every partition would count against the next step
	f.time("Write the objects", f.fillDeepTopic)
	f.time("Commit the groups' offsets", f.commitOffsets)
	f.time("Open the connections", f.connect)
	harness.Sleep(t.Context(), restTime)
	f.time(fmt.Sprintf("Rest for %v", restTime), func() { harness.Sleep(t.Context(), restTime) })
	t.Logf("the agents hold %d MiB", f.ResidentBytes()>>20)
	f.timePages()
	f.timeCommands()
	f.time("Stop all agents", f.stop)
	for _, n := range f.Nodes {
		n.Wipe()
	}
	f.time("Resume on empty disks, and read the first record", func() { f.Start(); f.firn("consume deep --max 1") })
	f.time("Read every partition of the wide topic", func() { f.firn("consume wide --to-end") })
	f.time("`firn topic delete wide --yes`", func() { f.firn("topic delete wide --yes") })
	return f.costs
}

func (f *fleet) time(name string, work func()) {
	cpuBefore, began := f.CPU(), time.Now()
	work()
	c := cost{name, time.Since(began).Seconds() * 1e3, (f.CPU() - cpuBefore).Seconds() * 1e3}
	f.t.Logf("%8.0f ms %8.0f CPU-ms  %s", c.wallMs, c.cpuMs, name)
	f.costs = append(f.costs, c)
}

func narrowTopic(i int) string { return fmt.Sprint("narrow-", i) }

func (f *fleet) narrowTopics() int { return f.partitions / 2 / narrowPartitions }

func (f *fleet) fillTopics() {
	var names []string
	var records []*kgo.Record
	write := func(topic string, partitions int) {
		for partition := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte("first")})
		}
	}
	for i := range f.narrowTopics() {
		names = append(names, narrowTopic(i))
		write(narrowTopic(i), narrowPartitions)
	}
	created, err := f.admin.CreateTopics(f.t.Context(), narrowPartitions, 3, nil, names...)
	require.NoError(f.t, err)
	require.NoError(f.t, created.Error())
	f.CreateTopic("wide", f.partitions/2)
	write("wide", f.partitions/2)
	require.NoError(f.t, f.client.ProduceSync(f.t.Context(), records...).FirstErr())
}

// fillDeepTopic writes records of which two never share a segment.
func (f *fleet) fillDeepTopic() {
	f.CreateTopic("deep", 1, "segment.bytes=1048576", "local.retention.ms=1000")
	value := make([]byte, 900<<10)
	rand.Read(value)
	for range f.objects {
		require.NoError(f.t, f.client.ProduceSync(f.t.Context(), &kgo.Record{Topic: "deep", Value: value}).FirstErr())
	}
}

// commitOffsets gives each group a narrow topic, and the group all-of-wide the wide one.
func (f *fleet) commitOffsets() {
	commit := func(ctx context.Context, group, topic string, partitions int) error {
		var offsets kadm.Offsets
		for partition := range int32(partitions) {
			offsets.AddOffset(topic, partition, 0, -1)
		}
		return f.admin.CommitAllOffsets(ctx, group, offsets)
	}
	harness.Eventually(f.t, "a first offset is committed", func(ctx context.Context) error { return commit(ctx, "all-of-wide", "wide", f.partitions/2) })
	var commits errgroup.Group
	commits.SetLimit(16)
	for i := range f.groups {
		commits.Go(func() error {
			return commit(f.t.Context(), fmt.Sprint("group-", i), narrowTopic(i%f.narrowTopics()), narrowPartitions)
		})
	}
	require.NoError(f.t, commits.Wait())
}

func (f *fleet) connect() {
	// ApiVersions at version 0, with no client id.
	hello := []byte{0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 1, 0xff, 0xff}
	answer := make([]byte, 4096)
	for i := range f.connections {
		conn, err := net.Dial("tcp", f.Nodes[i%len(f.Nodes)].Address)
		require.NoError(f.t, err)
		f.t.Cleanup(func() { conn.Close() })
		require.NoError(f.t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		_, err = conn.Write(hello)
		require.NoError(f.t, err)
		_, err = conn.Read(answer)
		require.NoError(f.t, err)
	}
}

func (f *fleet) timePages() {
	for _, path := range []string{
		"/", "/topics", "/topic?name=wide", "/groups", "/group?id=all-of-wide", "/records?topic=deep&partition=0", "/metrics",
	} {
		// The console keeps what it has learnt of the fleet for a moment, and each page is to be timed without that.
		harness.Sleep(f.t.Context(), 3*time.Second)
		f.time("`"+path+"`", func() {
			_, err := harness.HTTPGet(f.t.Context(), "http://"+f.Nodes[0].HTTPAddress+path)
			require.NoError(f.t, err)
		})
	}
}

// timeCommands leaves out those for ACLs, which need logins.
func (f *fleet) timeCommands() {
	for _, line := range []string{
		"topic list", "topic describe wide", "topic create another", "topic alter wide --retention 30d", "topic elect wide",
		"produce narrow-0", "consume wide --to-end", "consume deep --from -1 --to-end",
		"group list", "group describe all-of-wide", "group reset all-of-wide --to end", "group delete all-of-wide --yes",
		"user create reader", "user password reader", "user list", "user delete reader",
		"cluster status", "cluster wait", "cluster safe-to-stop 1", "cluster set log.retention.ms=30d", "cluster flush", "cluster verify",
	} {
		f.time("`firn "+line+"`", func() { f.firn(line) })
	}
	f.time("`firn cluster recover`, without `--yes`", func() { f.Recover().Output(f.t) })
}

func (f *fleet) firn(line string) {
	args := slices.Concat([]string{harness.FirnBinary(f.t)}, strings.Fields(line), []string{"--bootstrap", f.Bootstrap()})
	harness.Command{Args: args, Stdin: "a record\n"}.Output(f.t)
}

func (f *fleet) stop() {
	for _, n := range f.Nodes {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range f.Nodes {
		require.Zero(f.t, n.Wait())
	}
}
