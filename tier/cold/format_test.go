package cold

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/producer"
)

func FuzzJoinCRC(f *testing.F) {
	f.Add([]byte("first"), make([]byte, 70_001))
	f.Add([]byte{}, []byte("second"))
	f.Add([]byte("first"), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		require.Equal(t, checksum(slices.Concat(first, second)), joinCRC(checksum(first), checksum(second), len(second)))
	})
}

// The fuzzers seal their input, since they would never find a checksum.
func FuzzIndexAndDirectory(f *testing.F) {
	x := index{indexHeader{End: 5}, []block{{End: 5, StoredBytes: 60, RawBytes: 60}}, []block{{End: 5, Position: 60, StoredBytes: 10, RawBytes: 10}}, []producer.Aborted{{LastOffset: 4}}}
	for _, sealed := range [][]byte{x.encode(), seal(packMagic, []run{{End: 1, SizeBytes: 70}})} {
		f.Add(sealed[:len(sealed)-footerBytes])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = unseal(segmentMagic, data)
		tail := seal(segmentMagic, data)
		if x, err := decodeIndex(tail, Entry{End: 5, SizeBytes: 70 + int64(len(tail))}); err == nil {
			require.Len(t, x.encode(), len(tail))
		}
		if runs, err := decodeDirectory(seal(packMagic, data), 1000); err == nil {
			require.Equal(t, seal(packMagic, data), seal(packMagic, runs))
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(`{"end":5,"entries":[{"name":"a.seg","base":0,"end":5}]}`))
	f.Add([]byte(`[{"base":0,"end":2,"objects":1},{"base":2,"end":5,"objects":1}]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		data, _ := wrap(rawJSON(body))
		if m, err := decodeManifest(data); err == nil && m.Start < m.End {
			require.Equal(t, m.End, summarize(m.Entries).End)
		}
		_, _ = decodePage(data, Entry{End: 5, Objects: 2})
	})
}

type rawJSON []byte

func (r rawJSON) MarshalJSON() ([]byte, error) { return r, nil }

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	_, err := decodeManifest([]byte(`{"format":2}`))
	require.ErrorContains(t, err, "manifest has format version 2")
	tail := seal(packMagic)
	tail[11] = 2
	_, err = decodeDirectory(tail, 16)
	require.ErrorContains(t, err, "format version 2")
}
