package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/require"

	"firn/metadata"
)

func sampleEntry(t testing.TB) (*entry, []byte) {
	e := &entry{
		Revision: 7, Writer: "w", Checkpoint: true, Next: &generation{Number: 2, Voters: []Voter{{"a", "b:1"}}},
		base: metadata.Founded("id", 1), records: []metadata.Record{{Key: "agent.1"}},
	}
	data, err := e.encode()
	require.NoError(t, err)
	e.sizeBytes = len(data)
	return e, data
}

func TestAnEntryReadsBackOnlyIfIntact(t *testing.T) {
	e, data := sampleEntry(t)
	decoded, err := decodeEntry(data)
	require.NoError(t, err)
	require.Equal(t, e, decoded)
	for i := range data {
		flipped := bytes.Clone(data)
		flipped[i] ^= 2
		_, err := decodeEntry(flipped)
		require.Error(t, err, "byte %d flipped", i)
		_, err = decodeEntry(data[:i])
		require.Error(t, err, "cut at %d", i)
	}
	data[len(entryMagic)]++
	_, err = decodeEntry(data)
	require.ErrorContains(t, err, "upgrade Firn")
}

func FuzzEntry(f *testing.F) {
	_, data := sampleEntry(f)
	plain, err := s2.Decode(nil, data[entryHeaderBytes:])
	require.NoError(f, err)
	f.Add(plain)
	f.Add(data[entryHeaderBytes:])
	f.Add([]byte{2, '{', '}', 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, body []byte) {
		if size, _ := s2.DecodedLen(body); size < 1<<20 { // more would only slow the fuzzer down
			_, _ = decodeEntry(append(binary.BigEndian.AppendUint32(bytes.Clone(data[:len(entryMagic)+1]), crc32.Checksum(body, castagnoli)), body...))
		}
		if e, err := parseEntry(body); err == nil {
			require.LessOrEqual(t, len(e.base)+len(e.records), len(body))
			_, _ = e.applyTo(nil)
		}
	})
}
