package agent_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/agent"
	"firn/agent/recovery"
	"firn/internal/durable"
)

// resum makes the last four bytes the checksum of the others.
func resum(data []byte) {
	end := len(data) - crc32.Size
	binary.BigEndian.PutUint32(data[end:], crc32.Checksum(data[:end], crc32.MakeTable(crc32.Castagnoli)))
}

// Each of these turns a file into one of version 99 whose checksums are right.
func newerDocument(data []byte) []byte {
	var fields map[string]any
	_ = json.Unmarshal(data, &fields)
	fields["format"] = 99
	delete(fields, "crc32c")
	data, _ = durable.Encode(fields)
	return data
}

func newerManifest(data []byte) []byte {
	return append([]byte(`{"format":99`), data[bytes.IndexByte(data, ','):]...)
}

func newerFooter(data []byte) []byte   { data[len(data)-5] = 99; return data }
func newerSnapshot(data []byte) []byte { data[4] = 99; return data }
func newerEnvelope(data []byte) []byte { resum(newerSnapshot(data)); return data }

func newerPrefix(data []byte) []byte {
	const headerBytes = 33
	newerEnvelope(data[:headerBytes])
	return data
}

func historyIn(state []byte) []byte {
	return state[bytes.Index(state, []byte("FRNH")) : len(state)-crc32.Size]
}

func newerHistory(state []byte) []byte {
	newerEnvelope(historyIn(state))
	resum(state)
	return state
}

func newerProducers(state []byte) []byte {
	const countAt, epochsAt, epochBytes = 5, 9, 12
	history := historyIn(state)
	producers := history[epochsAt+epochBytes*binary.BigEndian.Uint32(history[countAt:]) : len(history)-crc32.Size]
	producers[0] = 99
	resum(producers)
	resum(history)
	resum(state)
	return state
}

func TestEveryStoredFileOfANewerVersionIsRefusedByNameAndLeftAlone(t *testing.T) {
	t.Parallel()
	archives := samples(t)
	root := unpack(t, archives[len(archives)-1])
	config := sampleConfig(t, root, "bucket", "data")
	start := func() error {
		a, err := agent.Start(within(t, patience), config)
		if err == nil {
			return a.Close()
		}
		return err
	}
	survey := func() error { _, err := recovery.Survey(t.Context(), config.Bucket); return err }
	verify := func() error { return verifyBucket(t, config.Bucket) }
	for _, c := range []struct {
		pattern string
		newer   func([]byte) []byte
		open    func() error
		want    string
	}{
		{"bucket/metadata/*", newerSnapshot, survey, "metadata snapshot"},
		{"bucket/tails/*/*/*.pack", newerFooter, survey, "FPAK"},
		{"bucket/topics/*/*/manifest", newerManifest, verify, "manifest"},
		{"bucket/topics/*/*/*.page", newerManifest, verify, "manifest"},
		{"bucket/topics/*/*/00000000000000000000-*.seg", newerFooter, verify, "FSEG"},
		{"bucket/cluster.json", newerDocument, start, "cluster.json"},
		{"data/metadata/store.json", newerDocument, start, "store.json"},
		{"data/metadata/seen.json", newerDocument, start, "seen.json"},
		{"data/identity.json", newerDocument, start, "identity.json"},
		{"data/logs/agent.json", newerDocument, start, "agent.json"},
		{"data/logs/orders-0/checkpoint", newerEnvelope, start, "FRNC"},
		{"data/logs/orders-0/*.state", newerEnvelope, start, "FRNS"},
		{"data/logs/orders-0/*.state", newerHistory, start, "FRNH"},
		{"data/logs/orders-0/*.state", newerProducers, start, "producer snapshot"},
		{"data/logs/*/prefix", newerPrefix, start, "FRNP"},
	} {
		paths, err := filepath.Glob(filepath.Join(root, c.pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, c.pattern)
		originals := map[string][]byte{}
		for _, path := range paths {
			originals[path], err = os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, c.newer(bytes.Clone(originals[path])), 0o600))
		}
		err = c.open()
		require.ErrorContains(t, err, c.want, c.pattern)
		require.Regexp(t, `(format|version) 99\b.*upgrade`, err.Error(), c.pattern)
		for path, original := range originals {
			left, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, c.newer(bytes.Clone(original)), left, path)
			require.NoError(t, os.WriteFile(path, original, 0o600))
		}
	}
	require.NoError(t, start())
}
