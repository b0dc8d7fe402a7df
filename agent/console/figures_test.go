package console

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"firn/agent/group"
	"firn/agent/status"
)

func TestLagSeriesAreBoundedAndLoseNoLag(t *testing.T) {
	var groups []groupLag
	var want, got int64
	for i := range int64(3 * maxLagSeries) {
		groups = append(groups, groupLag{ID: fmt.Appendf(nil, "%d\xff%s", i, strings.Repeat("x", 1000)), Topics: []topicLag{{Topic: "t", Lag: i}}})
		want += i
	}
	series, _ := lagSeries(groups, func(string, string) bool { return true })
	require.Len(t, series, maxLagSeries+1)
	for labels, lag := range series {
		require.True(t, utf8.ValidString(labels.group))
		require.Less(t, len(labels.group), 2*maxNameBytes)
		require.GreaterOrEqual(t, lag, int64(2*maxLagSeries))
		got += lag
	}
	require.Equal(t, want, got)
}

func TestLagLeavesOutPartitionsWithoutAnEnd(t *testing.T) {
	measured := measure(group.Summary{Offsets: []group.Offset{
		{Topic: "a", Partition: 0, Offset: 3}, {Topic: "a", Partition: 1, Offset: 3}, {Topic: "a", Partition: 2, Offset: 99},
		{Topic: "b", Partition: 0, Offset: -1},
	}}, ends{"a": {0: 10, 2: 10}, "b": {0: 10}})
	require.Equal(t, []topicLag{{Topic: "a", Lag: 7, Unknown: 1}}, measured.Topics)
}

func TestRatesNeedTwoCloseAndWholeSnapshots(t *testing.T) {
	var r rates
	at := func(seconds, end int64, unreported int) map[string]float64 {
		topic := status.Topic{Name: "t", Totals: status.Totals{Unreported: unreported}, Partitions: []status.Partition{{Span: status.Span{End: end}}}}
		return r.advance([]status.Topic{topic}, time.Unix(seconds, 0))
	}
	require.Empty(t, at(0, 100, 0))
	require.Equal(t, map[string]float64{"t": 50}, at(2, 200, 0))
	require.Empty(t, at(4, 0, 1))
	require.Empty(t, at(6, 300, 0))
	require.Empty(t, at(1000, 400, 0))
}

func TestHistoryKeepsTheNewestSamples(t *testing.T) {
	var h history
	for i := range int64(2 * keptSamples) {
		h.add(sample{Produced: i})
	}
	require.Len(t, h.samples, keptSamples)
	require.EqualValues(t, 2*keptSamples-1, h.samples[0].Produced)
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	require.Equal(t, "a…", shownUpTo("a😀b", 4))
	require.Equal(t, "a😀…", shownUpTo("a😀b", 5))
}

func FuzzShownHidesNoByte(f *testing.F) {
	for _, seed := range []string{"", "plain\ttext\n", `{"a":"\n"}`, "\x00\xff", "abc\u202efed", "snö ☃"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		text := shown(raw)
		require.True(t, utf8.ValidString(text))
		require.False(t, strings.ContainsAny(text, "\x00\x1b\u202e"))
		if text != raw {
			back, err := strconv.Unquote(text)
			require.NoError(t, err)
			require.Equal(t, raw, back)
		}
	})
}
