package agent

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzEndpoint(f *testing.F) {
	for _, seed := range []string{"127.0.0.1:9092", "inside=[::1]:0", " SASL_SSL://host:1 ", ":9092"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := parseEndpoint("--listen", text); err == nil {
			again, err := parseEndpoint("--listen", e.name+"="+e.String())
			require.NoError(t, err)
			require.Equal(t, e, again)
		}
	})
}
