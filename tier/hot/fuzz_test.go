package hot

import (
	"encoding/binary"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/hot/hottest"
	"firn/tier/producer"
	"firn/wire/batch"
)

// withBatchChecksums makes the checksum of each batch fit, so that the fuzzer gets past them.
func withBatchChecksums(data []byte) []byte {
	const crcAt, coveredAt = 17, 21
	data = slices.Clone(data)
	for b := range batch.All(data) {
		binary.BigEndian.PutUint32(b[crcAt:], checksum(b[coveredAt:]))
	}
	return data
}

// FuzzFolder opens a folder of one segment and a prefix. The segment counts as sealed if the state file fits it.
func FuzzFolder(f *testing.F) {
	id, config := ID{Topic: "t"}, Config{SegmentBytes: 1 << 20, IndexIntervalBytes: 1}
	data := batch.Build(batch.Producer{ID: 7, Transactional: true}, []batch.Record{{Timestamp: 5}, {Timestamp: 6}})
	marker := batch.BuildMarker(batch.Marker{ProducerID: 7}, 7)
	marker.Stamp(2, 1)
	segment := []byte(slices.Concat(data, marker))
	var x index
	x.addOffset(2, int64(len(data)))
	x.addTime(7, 2)
	f.Add(segment, x.offsets, x.times, false, int64(0), int64(3), int64(3))
	f.Add(segment, x.offsets, x.times, true, int64(0), int64(3), int64(3))
	f.Fuzz(func(t *testing.T, segment, offsets, times []byte, sealed bool, start, committed, end int64) {
		root := t.TempDir()
		dir := filepath.Join(root, id.String())
		segment = withBatchChecksums(segment)
		files := map[string][]byte{
			offsetPath(dir, 0, logSuffix): segment, offsetPath(dir, 0, indexSuffix): offsets, offsetPath(dir, 0, timeIndexSuffix): times,
			filepath.Join(dir, checkpointName): envelope(checkpointMagic, checkpoint{LocalStart: start, Committed: committed, Epoch: EpochStart{1, 2}}),
			filepath.Join(dir, prefixName):     append(envelope(prefixMagic, Prefix{End: end, SizeBytes: int64(len(segment))}), segment...),
		}
		if sealed {
			described := summary{End: end, SizeBytes: int64(len(segment)), MaxTimestampMs: 7, IndexCRC: checksum(offsets), TimeIndexCRC: checksum(times)}
			files[offsetPath(dir, end, stateSuffix)] = state{summary: described}.encode()
		}
		require.NoError(t, os.Mkdir(dir, 0o700))
		for path, content := range files {
			require.NoError(t, os.WriteFile(path, content, 0o600))
		}
		disk, err := OpenDisk(root, hottest.New(root), 8, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		l, err := disk.Open(id, config)
		require.NoError(t, err)
		defer func() { require.NoError(t, l.Close()) }()
		o := l.Offsets()
		require.True(t, 0 <= o.LocalStart && o.LocalStart <= o.End, "%+v", o)
		for offset := o.LocalStart; offset < min(o.End, 4); offset++ {
			if span, err := l.Read(Query{Offset: offset, Limit: o.End, MaxBytes: math.MaxInt32}); err == nil && span.SizeBytes > 0 {
				span.Release()
				require.Greater(t, span.Next, offset)
			}
		}
		_, _, _ = l.FindTime(6, o.LocalStart, o.End)
		_, _, _ = l.MaxTimestamp(o.LocalStart+1, o.End)
		_, _ = l.ScanPrefix(func(batch.Batch) error { return nil })
		_ = l.Truncate(2)
		_, err = l.Append(batch.Build(batch.NoProducer, []batch.Record{{}}), producer.FromClient, math.MaxInt32, time.Now())
		require.NoError(t, err)
	})
}

// FuzzReplicate gives a follower whatever a leader might send.
func FuzzReplicate(f *testing.F) {
	first, second := batch.Build(batch.Producer{ID: 7, Transactional: true}, []batch.Record{{}}), batch.BuildMarker(batch.Marker{ProducerID: 7}, 7)
	second.Stamp(1, 1)
	f.Add([]byte(slices.Concat(first, second)))
	f.Fuzz(func(t *testing.T, batches []byte) {
		batches = withBatchChecksums(batches)
		_, end, err := checkRun(batches)
		if err != nil || len(batches) == 0 {
			return
		}
		h, s, previous := newHistory(), segment{index: &index{}}, int64(math.MinInt64)
		for b := range batch.All(batches) {
			require.GreaterOrEqual(t, b.LastOffset(), b.BaseOffset())
			require.Greater(t, b.BaseOffset(), previous)
			h.apply(&s, b, 1)
			previous = b.LastOffset()
		}
		require.Equal(t, end, s.End)
		if batch.Batch(batches).BaseOffset() == 0 {
			_, err = decodeHistory(h.encode())
			require.NoError(t, err, "what a follower takes, it can read back")
		}
	})
}
