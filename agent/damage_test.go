package agent_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/agent/agenttest"
	"firn/tier"
)

func logOf(t *testing.T, f *agenttest.Fleet, index int) *tier.Log {
	a := f.Agents[index]
	require.Eventually(t, func() bool {
		return a.Image().Topic(topic) != nil && a.Replicas().Local(a.Image().Topic(topic).ID, 0) != nil
	}, patience, time.Millisecond)
	return a.Replicas().Local(a.Image().Topic(topic).ID, 0).Log()
}

func segmentOf(f *agenttest.Fleet, index int) string {
	return filepath.Join(f.Configs[index].DataDir, "logs", topic+"-0", "00000000000000000000.log")
}

// flipBitOf changes a record's value on a disk.
func flipBitOf(t *testing.T, path, value string) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{value[0] ^ 1}, int64(bytes.Index(data, []byte(value))))
	require.NoError(t, err)
}

func TestReplicasDamagedInDifferentRecordsRepairEachOtherWithTheBucketDown(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{Agents: 3})
	f.Bucket.SetDown(true)
	values := []string{"first value", "second value", "third value"}
	produce(t, producer(f), values...)
	for i, value := range values {
		require.Eventually(t, func() bool { return logOf(t, f, i).Offsets().End == 3 }, patience, time.Millisecond)
		flipBitOf(t, segmentOf(f, i), value)
	}
	// Reading finds the damage once the bytes are no longer fresh, and the scan after that repairs it.
	require.Eventually(t, func() bool {
		sound := true
		for i, value := range values {
			_, _ = logOf(t, f, i).Copy(int64(i))
			data, _ := os.ReadFile(segmentOf(f, i))
			sound = sound && bytes.Contains(data, []byte(value))
		}
		return sound
	}, patience, 100*time.Millisecond)
	requireLog(t, f, values...)
}

func TestASoleAgentServesRecordsThatOnlyItsPacksStillHold(t *testing.T) {
	t.Parallel()
	values := []string{"first value", "second value", "third value"}
	for name, harm := range map[string]func(*testing.T, string){
		"a flipped bit": func(t *testing.T, path string) { flipBitOf(t, path, values[1]) },
		"a lost tail":   func(t *testing.T, path string) { require.NoError(t, os.Truncate(path, 100)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := agenttest.Start(t, agenttest.Options{})
			produce(t, producer(f), values...)
			require.NoError(t, f.Agents[0].Replicas().Store().Pack(t.Context()))
			f.Halt(0)
			harm(t, segmentOf(f, 0))
			f.Restart(0)
			requireLog(t, f, values...)
			produce(t, producer(f), "fourth value")
			f.Stop(0)
			f.Restart(0)
			requireLog(t, f, append(values, "fourth value")...)
		})
	}
}
