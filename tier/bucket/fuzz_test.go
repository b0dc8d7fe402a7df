package bucket

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzLocationAndContentRange(f *testing.F) {
	f.Add("bucket/a//b/")
	f.Add("bytes 2-5/10")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := parseLocation(text); err == nil {
			again, err := parseLocation(l.name + "/" + l.prefix)
			require.NoError(t, err)
			require.Equal(t, l, again)
		}
		if n, err := readRange(make([]byte, 4), 2, text, bytes.NewReader(make([]byte, 4))); err == nil {
			require.Equal(t, 4, n)
		}
	})
}
