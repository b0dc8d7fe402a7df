package agent_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/metadata/store"
	"firn/tier"
)

var newSample = flag.String("write-sample", "", "write what this version stores to testdata/NAME.tar.zst")

func TestWriteSample(t *testing.T) {
	if *newSample == "" {
		t.Skip("runs only under -write-sample")
	}
	work, root := t.TempDir(), t.TempDir()
	f := startSample(t, sampleConfig(t, work, "bucket", "data"))
	f.writeMetadata()
	f.writeCompactedTopics()
	f.writeOrders("an object")
	f.flush(topic)
	f.writeGroups()
	f.writeOrders("a pack")
	f.transact("open", "open")
	f.put(&kgo.Record{Topic: topic, Value: []byte("after the open one")})
	f.awaitBucket()
	f.Halt(0)
	require.NoError(t, os.CopyFS(root, os.DirFS(work)))
	f.Restart(0)
	f.Stop(0)
	require.NoError(t, os.CopyFS(filepath.Join(root, "parked"), os.DirFS(filepath.Join(work, "bucket"))))

	archive := pack(t, root)
	host, err := os.Hostname()
	require.NoError(t, err)
	for _, private := range []string{filepath.Dir(work), `"` + host + `"`} {
		require.False(t, bytes.Contains(archive, []byte(private)), "the sample holds %s", private)
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll("testdata", 0o755))
	require.NoError(t, os.WriteFile(filepath.Join("testdata", *newSample+".tar.zst"), encoder.EncodeAll(archive, nil), 0o644))
}

// pack leaves out owners, times and the ballast.
func pack(t *testing.T, root string) []byte {
	var archive bytes.Buffer
	out, tree := tar.NewWriter(&archive), os.DirFS(root)
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || strings.HasPrefix(e.Name(), ".ballast") {
			return err
		}
		if e.IsDir() {
			return out.WriteHeader(&tar.Header{Name: path, Typeflag: tar.TypeDir, Mode: 0o755})
		}
		content, readErr := fs.ReadFile(tree, path)
		headerErr := out.WriteHeader(&tar.Header{Name: path, Size: int64(len(content)), Mode: 0o644})
		_, err = out.Write(content)
		return errors.Join(readErr, headerErr, err)
	}))
	require.NoError(t, out.Close())
	return archive.Bytes()
}

func (f sampleFleet) writeMetadata() {
	t, ctx, admin := f.t, f.t.Context(), kadm.NewClient(f.as("admin"))
	for name, configs := range map[string]map[string]*string{
		topic:    {"retention.ms": new("-1")},
		"prices": {"cleanup.policy": new("compact")},
		// Objects that wait for compaction are not merged, so these come to fill a page of the manifest.
		"paged": {"cleanup.policy": new("compact"), "min.compaction.lag.ms": new("100000000000000"), "local.retention.bytes": new("0")},
	} {
		_, err := admin.CreateTopic(ctx, 1, 1, configs, name)
		require.NoError(t, err)
	}
	_, configErr := admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.index.interval.bytes", Value: new("123456")}})
	_, userErr := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "reader", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: samplePassword}})
	_, aclErr := admin.CreateACLs(ctx, kadm.NewACLs().Allow("User:reader").Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	_, quotaErr := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("reader")}}, Ops: []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1e6}},
	}})
	require.NoError(t, errors.Join(configErr, userErr, aclErr, quotaErr))
}

func (f sampleFleet) put(records ...*kgo.Record) {
	client := f.as("admin")
	defer client.Close()
	require.NoError(f.t, client.ProduceSync(within(f.t, patience), records...).FirstErr())
}

func (f sampleFleet) log(name string) *tier.Log {
	p, err := f.Agents[0].Replicas().Leader(name, 0)
	require.NoError(f.t, err)
	return p.Log()
}

func (f sampleFleet) flush(name string) { require.NoError(f.t, f.log(name).Flush(f.t.Context())) }

func (f sampleFleet) await(what string, condition func() bool) {
	require.Eventually(f.t, condition, patience, 20*time.Millisecond, what)
}

func (f sampleFleet) writeCompactedTopics() {
	price := func(key, value string) *kgo.Record {
		return &kgo.Record{Topic: "prices", Key: []byte(key), Value: []byte(value)}
	}
	// The padding makes the object worth compressing, and its keys worth listing.
	padded := price("b", "b=1")
	padded.Headers = []kgo.RecordHeader{{Key: "padding", Value: make([]byte, 4000)}}
	client := f.as("admin", kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(f.t, client.ProduceSync(f.t.Context(), price("a", strings.Repeat("a=1", 2000)), padded, price("a", "a=2")).FirstErr())
	f.flush("prices")
	f.await("compaction", func() bool { return f.log("prices").Offsets().CompactedEnd == 3 })
	for i := range pagedRecords {
		require.NoError(f.t, client.ProduceSync(f.t.Context(), &kgo.Record{Topic: "paged", Key: fmt.Append(nil, i), Value: fmt.Append(nil, i)}).FirstErr())
		f.flush("paged")
	}
	f.await("eviction", func() bool { return f.log("paged").Offsets().LocalStart == pagedRecords })
}

// transact leaves the transaction open.
func (f sampleFleet) transact(id, value string) *kgo.Client {
	client := f.as("admin", kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	require.NoError(f.t, client.BeginTransaction())
	require.NoError(f.t, client.ProduceSync(within(f.t, patience), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	return client
}

func (f sampleFleet) writeOrders(place string) {
	f.put(&kgo.Record{Topic: topic, Value: []byte("in " + place)})
	require.NoError(f.t, f.transact("commits", "committed in "+place).EndTransaction(f.t.Context(), kgo.TryCommit))
	require.NoError(f.t, f.transact("aborts", "aborted in "+place).EndTransaction(f.t.Context(), kgo.TryAbort))
	f.await("the markers", func() bool { o := f.log(topic).Offsets(); return o.Stable == o.End })
}

// writeGroups leaves a member in each group. The first group's records are compacted, and the second's are not.
func (f sampleFleet) writeGroups() {
	for _, group := range []string{"classic", "consumer"} {
		options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.InstanceID("stays")}
		if group == "consumer" {
			options = append(options, kgo.ServerSideBalancer())
		}
		client := f.as("admin", options...)
		require.NotEmpty(f.t, client.PollFetches(within(f.t, patience)).Records())
		require.NoError(f.t, client.CommitRecords(f.t.Context(), &kgo.Record{Topic: topic, Offset: sampleOffsets[group] - 1, LeaderEpoch: -1}))
		if group == "classic" {
			f.flush("__consumer_offsets")
			f.await("the prefix", func() bool {
				_, err := os.Stat(filepath.Join(f.Configs[0].DataDir, "logs", "__consumer_offsets-0", "prefix"))
				return err == nil
			})
		}
	}
}

func (f sampleFleet) awaitBucket() {
	f.await("a snapshot", func() bool {
		plan, err := store.PlanRecovery(f.t.Context(), f.Configs[0].Bucket)
		return err == nil && reflect.DeepEqual(slices.Collect(plan.Image.Records()), slices.Collect(f.Agents[0].Image().Records()))
	})
	require.NoError(f.t, f.Agents[0].Replicas().Store().Pack(f.t.Context()))
}
