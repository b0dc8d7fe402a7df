package batch

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Compaction and time searches read stored batches, which need not pass Validate: they may be emptied, thinned out or markers.
func FuzzStoredBatch(f *testing.F) {
	for _, c := range codecs {
		f.Add([]byte(compressed(f, sample(3, 12), c)))
	}
	f.Add([]byte(BuildMarker(Marker{ProducerID: 7, Commit: true}, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < HeaderBytes {
			return
		}
		b, _, err := Next(Batch(slices.Clone(data)).seal())
		if err != nil {
			return
		}
		var kept []int64
		var editor Editor
		filtered, err := editor.Filter(b, func(r Record) bool {
			if r.Offset%2 == 0 {
				kept = append(kept, r.Offset)
			}
			return r.Offset%2 == 0
		})
		if err != nil {
			return
		}
		require.NoError(t, filtered.CheckCRC())
		keys, err := new(Editor).Keys(filtered)
		require.NoError(t, err)
		var listed []int64
		for _, r := range recordsOf(t, keys) {
			listed = append(listed, r.Offset)
		}
		require.Equal(t, kept, listed)
	})
}
