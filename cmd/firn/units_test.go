package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTimesAndSizesAreReadAsPeopleTypeThem(t *testing.T) {
	for pair, want := range map[string]string{
		"retention.ms=7d": "604800000", "retention.ms= 7 Days\r\n": "604800000", "\ufeffRetention.MS=1w": "604800000",
		"retention.ms=1d 12h": "129600000", "retention.ms=1.5h": "5400000", "retention.ms=Forever": "-1", "retention.ms=500": "500",
		"retention.bytes=1GiB": "1073741824", "retention.bytes=1 gb": "1000000000", "retention.bytes=1.5MiB": "1572864",
		"local.retention.bytes=-2": "-2", "cleanup.policy=compact,delete": "compact,delete",
	} {
		_, value, err := parseSetting(pair)
		require.NoError(t, err, pair)
		require.Equal(t, want, value, pair)
	}
}

func TestAmbiguousTimesAndSizesAreRefused(t *testing.T) {
	for _, text := range []string{"", "7", "1M", "1mo", "1,5h", "-2d", "7d3", "999y", "1e3s"} {
		_, err := parseDuration(text)
		require.Error(t, err, text)
	}
	for _, text := range []string{"", "100", "1,5GiB", "1,500 MB", "-1GB", "9EiB", "7d"} {
		_, err := parseSize(text)
		require.Error(t, err, text)
	}
	for _, text := range []string{"", "2027-01-31", "2027-01-31 08:00", "01/02/2027", "soon"} {
		_, err := parsePosition(text, time.Now())
		require.Error(t, err, text)
	}
}

func TestPositions(t *testing.T) {
	now := time.Date(2027, 1, 31, 8, 0, 0, 0, time.UTC)
	earlier := positionAt(now.Add(-2 * time.Hour))
	for text, want := range map[string]position{
		"Earliest": {}, "end\r": {fromEnd: true}, "42": {offset: 42}, "-3": {offset: -3, fromEnd: true},
		"2h": earlier, "-2h": earlier, "2 hours ago": earlier, "2027-01-31T06:00:00Z": earlier, "2027-01-31 08:00+02:00": earlier,
		"100y": {time: time.UnixMilli(0)},
	} {
		got, err := parsePosition(text, now)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
}

func FuzzTypedValues(f *testing.F) {
	for _, seed := range []string{"7d", "1d12h", "1.5GiB", "-10", "2027-01-31T08:00:00Z", "retention.ms=1w", "292y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = parseSetting(text)
		if p, err := parsePosition(text, time.Now()); err == nil && !p.time.IsZero() {
			require.GreaterOrEqual(t, p.time.UnixMilli(), int64(0))
		}
		if size, err := parseSize(text); err == nil {
			require.GreaterOrEqual(t, size, int64(0))
		}
		if d, err := parseDuration(text); err == nil {
			again, err := parseDuration(formatMs(d.Milliseconds()))
			require.NoError(t, err)
			require.InDelta(t, d.Milliseconds(), again.Milliseconds(), 1)
		}
	})
}

func FuzzRecordsSurviveJSON(f *testing.F) {
	f.Add([]byte("key"), []byte(`{"value":"v"}`))
	f.Add([]byte{0xff}, []byte{})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		_, _ = recordFromJSON(value)
		record := &kgo.Record{Key: key, Value: value, Headers: []kgo.RecordHeader{{Key: string(key)}}}
		line, err := json.Marshal(recordToJSON(record))
		require.NoError(t, err)
		again, err := recordFromJSON(line)
		require.NoError(t, err)
		require.Equal(t, record, again)
	})
}
