package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// bulk is 2 GiB of records in one partition, each known from its offset.
type bulk struct {
	noise []byte
	began time.Time
}

const (
	bulkTopic       = "bulk"
	bulkRecordBytes = 16 << 10
	bulkRecords     = 2 << 30 / bulkRecordBytes
)

func newBulk() *bulk {
	b := &bulk{noise: make([]byte, 32<<20), began: time.Now().Add(-time.Hour).Truncate(time.Millisecond)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(b.noise) // never fails
	// Some stretches of the log compress and most do not.
	for i := range b.noise[:8<<20] {
		b.noise[i] &= 3
	}
	return b
}

func (b *bulk) value(offset int64) []byte {
	return b.noise[offset*(bulkRecordBytes+1)%int64(len(b.noise)-bulkRecordBytes):][:bulkRecordBytes]
}

func (b *bulk) time(offset int64) time.Time {
	return b.began.Add(time.Duration(offset) * 10 * time.Millisecond)
}

// write sends offsets from..to, which no crash may make fail or land elsewhere.
func (b *bulk) write(ctx context.Context, client *kgo.Client, from, to int64) error {
	var failure atomic.Pointer[error]
	for offset := from; offset < to; offset++ {
		record := &kgo.Record{Topic: bulkTopic, Value: b.value(offset), Timestamp: b.time(offset)}
		client.Produce(ctx, record, func(r *kgo.Record, err error) {
			if err == nil && r.Offset != offset {
				err = fmt.Errorf("record %d landed at %d", offset, r.Offset)
			}
			if err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		})
	}
	if err := client.Flush(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}

func (b *bulk) requireRecords(t *testing.T, c *harness.Cluster, start kgo.Offset, from, to int64) {
	t.Helper()
	client := c.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{bulkTopic: {0: start}}), kgo.FetchMaxPartitionBytes(4<<20))
	defer client.Close()
	for offset := from; offset < to; {
		for _, r := range poll(t, client, int(min(1000, to-offset))) {
			require.Equal(t, offset, r.Offset)
			require.True(t, bytes.Equal(b.value(offset), r.Value) && r.Timestamp.Equal(b.time(offset)), "record %d has changed", offset)
			offset++
		}
	}
}

// awaitUpload returns while MinIO is receiving a large object.
func awaitUpload(t *testing.T, minio *harness.MinIO) {
	incoming := filepath.Join(minio.DataDir, ".minio.sys", "tmp")
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(5 * time.Millisecond) {
		if harness.DirBytes(t, incoming)-harness.DirBytes(t, filepath.Join(incoming, ".trash")) > 4<<20 {
			return
		}
		require.True(t, time.Now().Before(deadline), "no upload was seen")
	}
}

func TestTwoGiBLeaveTheDiskAndReadBackAfterCrashes(t *testing.T) {
	for _, sdk := range []harness.SDK{harness.AWSSDK, harness.MinIOSDK} {
		t.Run(string(sdk), func(t *testing.T) {
			minio, b := harness.StartMinIO(t), newBulk()
			f := harness.StartFirn(t, harness.FirnOptions{Bucket: minio.NewBucket(sdk)})
			agent := f.Nodes[0]
			f.CreateTopic(bulkTopic, 1, fmt.Sprint("local.retention.bytes=", 64<<20))
			client := f.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(1000), kgo.StopProducerOnDataLossDetected())

			const crashes = 4
			for i := range int64(crashes) {
				written, ctx := make(chan error, 1), patiently(t)
				go func() { written <- b.write(ctx, client, i*bulkRecords/crashes, (i+1)*bulkRecords/crashes) }()
				awaitUpload(t, minio)
				agent.Kill()
				agent.Start()
				require.NoError(t, <-written)
			}
			harness.Eventually(t, "the disk holds under 256 MiB", func(context.Context) error {
				if size := harness.DirBytes(t, agent.DataDir); size >= 256<<20 {
					return fmt.Errorf("it holds %d MiB", size>>20)
				}
				return nil
			})

			b.requireRecords(t, f.Cluster, kgo.NewOffset().AtStart(), 0, bulkRecords)
			random := rand.New(rand.NewPCG(1, 1))
			for range 10 {
				offset := random.Int64N(bulkRecords - 3)
				b.requireRecords(t, f.Cluster, kgo.NewOffset().At(offset), offset, offset+3)
				offset = random.Int64N(bulkRecords - 3)
				b.requireRecords(t, f.Cluster, kgo.NewOffset().AfterMilli(b.time(offset).UnixMilli()-5), offset, offset+3)
			}
			ends, err := f.Admin().ListEndOffsets(patiently(t), bulkTopic)
			require.NoError(t, errors.Join(err, ends.Error()))
			require.EqualValues(t, bulkRecords, ends[bulkTopic][0].Offset)
		})
	}
}
