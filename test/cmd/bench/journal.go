package main

import (
	"encoding/csv"
	"os"
	"strconv"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// journal is a table that also goes to a file, so that a long benchmark can be run in parts.
type journal struct {
	table
	file *os.File // nil if nothing is saved
}

func openJournal(t harness.T, path string) *journal {
	j := &journal{}
	if path == "" {
		return j
	}
	var err error
	j.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, j.file.Close()) })
	reader := csv.NewReader(j.file)
	reader.FieldsPerRecord = 5
	saved, err := reader.ReadAll()
	require.NoError(t, err, "%s is not a file that -save wrote", path)
	for _, fields := range saved {
		value, err := strconv.ParseFloat(fields[4], 64)
		require.NoError(t, err)
		j.add(fields[0], metric{fields[1], fields[2] == "true"}, fields[3], value)
	}
	return j
}

func (j *journal) record(t harness.T, title string, m metric, contender string, value float64) {
	j.add(title, m, contender, value)
	if j.file != nil {
		fields := []string{title, m.name, strconv.FormatBool(m.moreIsBetter), contender, strconv.FormatFloat(value, 'g', -1, 64)}
		require.NoError(t, csv.NewWriter(j.file).WriteAll([][]string{fields}))
	}
}
