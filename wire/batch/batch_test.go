package batch

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

const testNowMs = 1_800_000_000_000

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

func sample(count, valueBytes int) Batch {
	records := make([]Record, count)
	for i := range records {
		value := bytes.Repeat([]byte{byte(i), 'a', byte(i >> 3), 'b'}, valueBytes/4)
		records[i] = Record{Timestamp: testNowMs + int64(i%50), Key: []byte{'k', byte(i)}, Value: value}
	}
	return Build(Producer{ID: 7, Epoch: 1, BaseSequence: 5}, records)
}

func compressed(t require.TestingT, b Batch, c Codec) Batch {
	b, err := b.Compress(c)
	require.NoError(t, err)
	return b
}

// withBody returns b's header over another body.
func withBody(b Batch, c Codec, body []byte) Batch {
	out := append(b.header(), body...)
	out[atFlags] = out[atFlags]&^codecMask | byte(c-None)
	return out.seal()
}

func recordsOf(t require.TestingT, b Batch) []Record {
	all := []Record{}
	require.NoError(t, b.Records(func(r Record) error {
		r.Key, r.Value, r.Headers = slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Headers)
		all = append(all, r)
		return nil
	}))
	return all
}

// readByClient decodes a batch as a franz-go consumer does.
func readByClient(t require.TestingT, b Batch) []*kgo.Record {
	p, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	require.NoError(t, p.Err)
	return p.Records
}

func drawRecords(t *rapid.T) []Record {
	field := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte{}), rapid.SliceOfN(rapid.Byte(), 1, 200), rapid.Just(make([]byte, 9000)))
	records := make([]Record, rapid.IntRange(1, 12).Draw(t, "count"))
	for i := range records {
		records[i] = Record{
			Offset: int64(i), Timestamp: rapid.Int64Range(0, testNowMs).Draw(t, "timestamp"),
			Key: field.Draw(t, "key"), Value: field.Draw(t, "value"),
			Headers: rapid.SampledFrom([][]byte{nil, {2, 2, 'h', 1}, {4, 0, 0, 2, 'h', 2, 'v'}}).Draw(t, "headers"),
		}
	}
	return records
}

func TestRecordsSurviveEveryCodecAndAClientReadsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		b := compressed(t, Build(NoProducer, records), rapid.SampledFrom(codecs).Draw(t, "codec"))
		require.NoError(t, b.CheckCRC())
		require.Equal(t, records, recordsOf(t, b))
		read := readByClient(t, b)
		require.Len(t, read, len(records))
		for i, r := range read {
			require.Equal(t, records[i].Key, r.Key)
			require.Equal(t, records[i].Value, r.Value)
			require.Equal(t, records[i].Timestamp, r.Timestamp.UnixMilli())
		}
	})
}

func TestC3FilterKeepsTheOffsetRangeAndTheSurvivors(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		codec := rapid.SampledFrom(codecs).Draw(t, "codec")
		b := compressed(t, Build(Producer{ID: 3, Epoch: 2, BaseSequence: 9, Transactional: true}, drawRecords(t)), codec)
		b.Stamp(1000, 4)
		mask := rapid.Uint16().Draw(t, "mask")
		keep := func(r Record) bool { return mask>>(r.Offset-1000)&1 == 1 }
		want := slices.DeleteFunc(recordsOf(t, b), func(r Record) bool { return !keep(r) })

		kept, err := new(Editor).Filter(b, keep)
		require.NoError(t, err)

		require.NoError(t, kept.CheckCRC())
		require.Equal(t, want, recordsOf(t, kept))
		require.Len(t, readByClient(t, kept), len(want))
		require.Equal(t, []any{b.BaseOffset(), b.LastOffset(), b.LastSequence(), b.LeaderEpoch(), true},
			[]any{kept.BaseOffset(), kept.LastOffset(), kept.LastSequence(), kept.LeaderEpoch(), kept.IsTransactional()})
		if len(want) > 0 {
			require.Equal(t, codec, kept.Codec())
		} else {
			require.Len(t, kept, HeaderBytes)
		}
	})
}

func TestKeysKeepsOffsetsKeysAndNullsAlone(t *testing.T) {
	var editor Editor
	rapid.Check(t, func(t *rapid.T) {
		b := compressed(t, Build(NoProducer, drawRecords(t)), rapid.SampledFrom(codecs).Draw(t, "codec"))
		b.Stamp(1000, 4)
		want := recordsOf(t, b)
		for i, r := range want {
			want[i] = Record{Offset: r.Offset, Timestamp: b.BaseTimestamp(), Key: r.Key}
			if r.Value != nil {
				want[i].Value = []byte{}
			}
		}
		keys, err := editor.Keys(b)
		require.NoError(t, err)
		require.Equal(t, want, recordsOf(t, keys))
	})
}

func TestMarkersReadBack(t *testing.T) {
	for _, commit := range []bool{false, true} {
		want := Marker{ProducerID: 9, ProducerEpoch: 3, CoordinatorEpoch: 12, Commit: commit}
		b := BuildMarker(want, testNowMs)
		got, ok := b.Marker()
		require.True(t, ok)
		require.Equal(t, want, got)

		var key kmsg.ControlRecordKey
		require.NoError(t, key.ReadFrom(readByClient(t, b)[0].Key))
		require.Equal(t, commit, key.Type == kmsg.ControlRecordKeyTypeCommit)

		emptied, err := new(Editor).Filter(b, func(Record) bool { return false })
		require.NoError(t, err)
		_, ok = emptied.Marker()
		require.False(t, ok)
	}
	_, ok := sample(1, 8).Marker()
	require.False(t, ok)
}

func TestSequencesWrapToZero(t *testing.T) {
	b := Build(Producer{ID: 1, BaseSequence: math.MaxInt32 - 1}, make([]Record, 4))
	require.EqualValues(t, 1, b.LastSequence())
}

func TestAllStopsAtATornBatch(t *testing.T) {
	a, b := sample(1, 8), sample(2, 8)
	data := slices.Concat(a, b, a)
	require.Equal(t, []Batch{a, b}, slices.Collect(All(data[:len(data)-1])))
	_, _, err := Next(a[:len(a)-1])
	require.ErrorIs(t, err, ErrTruncated)
}

func TestVarintAgreesWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Int64().Draw(t, "value")
		encoded := binary.AppendVarint(nil, want)
		got, at := varint(encoded, 0, varlongBytes)
		require.Equal(t, want, got)
		require.Len(t, encoded, at)
		_, at = varint(encoded[:len(encoded)-1], 0, varlongBytes)
		require.Negative(t, at)
	})
}
