package main

import (
	"context"
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
)

// These rows have sizes, partition counts and a client that no tuning has used.

func reshaped(recordBytes, partitions int, run func(*trial)) func(*trial) {
	return func(t *trial) {
		shape := *t.plan
		shape.recordBytes, shape.partitions = recordBytes, partitions
		t.plan = &shape
		run(t)
	}
}

// kcatProducer sends a file of lines with librdkafka, on its defaults but for idempotence.
func kcatProducer(t *trial) {
	const slowBytesPerSecond = 60e6
	topic, path := t.topic(t.plan.partitions), filepath.Join(t.TempDir(), "lines")
	var lines []byte
	for raw := range slices.Chunk(noise(), base64.RawStdEncoding.DecodedLen(t.plan.recordBytes)) {
		lines = append(base64.RawStdEncoding.AppendEncode(lines, raw), '\n')
	}
	lines = slices.Repeat(lines, max(1, int(t.duration.Seconds()*slowBytesPerSecond)/len(lines)))
	require.NoError(t, os.WriteFile(path, lines, 0o600))
	t.measure(func(context.Context) work {
		t.Kcat("-P", "-t", topic, "-X", "enable.idempotence=true", "-l", path).Output(t)
		return work{bytes: int64(len(lines))}
	})
}
