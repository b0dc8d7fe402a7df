package hot_test

import (
	"bytes"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/hot"
	"firn/tier/producer"
	"firn/wire/batch"
)

var (
	orders = hot.ID{TopicID: [16]byte{1}, Topic: "orders", Index: 3}
	small  = hot.Config{SegmentBytes: 4096, IndexIntervalBytes: 256}
	now    = time.UnixMilli(1_700_000_000_000)
)

func openDisk(t require.TestingT, dir string, fs hot.FS) *hot.Disk {
	disk, err := hot.OpenDisk(dir, fs, 8, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return disk
}

func open(t require.TestingT, dir string, fs hot.FS) *hot.Log {
	l, err := openDisk(t, dir, fs).Open(orders, small)
	require.NoError(t, err)
	return l
}

func records(count, valueBytes int, fill byte, timestampMs int64) []batch.Record {
	return slices.Repeat([]batch.Record{{Timestamp: timestampMs, Value: bytes.Repeat([]byte{fill}, valueBytes)}}, count)
}

func plain(count, valueBytes int, fill byte, timestampMs int64) batch.Batch {
	return batch.Build(batch.NoProducer, records(count, valueBytes, fill, timestampMs))
}

// fill appends batches of two records, the i-th stamped 1000+i, and returns them.
func fill(t require.TestingT, l *hot.Log, count int, epoch int32) (written []batch.Batch) {
	for i := range count {
		written = append(written, add(t, l, plain(2, 100, byte(i), int64(1000+i)), epoch))
	}
	return written
}

func add(t require.TestingT, l *hot.Log, b batch.Batch, epoch int32) batch.Batch {
	_, err := l.Append(b, producer.FromClient, epoch, now)
	require.NoError(t, err)
	return b
}

func spanBytes(t require.TestingT, span hot.Span) []byte {
	if span.SizeBytes == 0 {
		return nil
	}
	defer span.Release()
	data := make([]byte, span.SizeBytes)
	_, err := span.File.ReadAt(data, span.Position)
	require.NoError(t, err)
	return data
}

func content(t require.TestingT, l *hot.Log) (all []batch.Batch) {
	o := l.Offsets()
	for offset := o.LocalStart; offset < o.End; {
		span, err := l.Read(hot.Query{Offset: offset, Limit: o.End, MaxBytes: math.MaxInt32})
		require.NoError(t, err)
		require.Greater(t, span.Next, offset)
		all, offset = slices.AppendSeq(all, batch.All(spanBytes(t, span))), span.Next
	}
	return all
}

func files(t testing.TB, dir, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, orders.String(), pattern))
	require.NoError(t, err)
	return paths
}

func flip(t testing.TB, path string, position int) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[position] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
}
