package main

import (
	"encoding/xml"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAdvantageIsAboveOneWhereFirnIsBetter(t *testing.T) {
	var results table
	for _, v := range []float64{300, 100, 200} {
		results.add("row", megabytesPerSecond, kafka, v)
		results.add("row", megabytesPerSecond, firn, 2*v)
		results.add("row", p99, kafka, v/100)
		results.add("row", p99, firn, v/25)
	}
	results.add("alone", memory, firn, 20)
	require.Contains(t, results.String(), `
| row | MB/s | 200 (100 to 300) | 400 (200 to 600) | 2.00× |
|  | p99, ms | 2.00 (1.00 to 3.00) | 8.00 (4.00 to 12.0) | 0.25× |
| alone | broker memory, MiB | - | 20.0 | - |
`)
}

func TestSavedMeasurementsJoinLaterOnesInTheTableAndTheChart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.csv")
	openJournal(t, path).record(t, `"a", <b>`, megabytesPerSecond, kafka, 100)
	later := openJournal(t, path)
	later.record(t, `"a", <b>`, megabytesPerSecond, firn, 300)
	require.Contains(t, later.String(), "| MB/s | 100 | 300 | 3.00× |")

	var drawn struct {
		Texts []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(later.chart(), &drawn))
	require.Subset(t, drawn.Texts, []string{`"a", <b>`, "3.0×"})
}

func TestQuantileIsTheNearestRank(t *testing.T) {
	values := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	require.Equal(t, 5, quantile(values, 0.5))
	require.Equal(t, 10, quantile(values, 0.99))
}

func TestRowsAreSelectedByPatternAndAnUnknownOneIsRefused(t *testing.T) {
	selected, err := selectRows(rows(), "latency-*, produce")
	require.NoError(t, err)
	require.Len(t, selected, 3)
	_, err = selectRows(rows(), "produce,prodcue")
	require.ErrorContains(t, err, "prodcue")
}
