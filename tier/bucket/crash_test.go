package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/hot/hottest"
)

// A fileScript writes to a file bucket, and remembers what it was told is stored.
type fileScript struct {
	t               *testing.T
	disk            *hottest.FS
	image           string
	chance          *rand.Rand
	stored, pending map[string][]byte
}

func (s *fileScript) run(root string) {
	d, err := openFile(root, s.disk)
	if err != nil {
		d, err = openFile(root, s.disk)
	}
	require.NoError(s.t, err)
	b, version := &client{driver: d, metrics: newMetrics(nil), backoff: time.Microsecond}, Absent
	for i, key := range []string{"topics/a/0/1.seg", "topics/a/0/manifest", "topics/a/0/manifest", "topics/b/0/1.seg"} {
		data := bytes.Repeat([]byte{byte(i + 1)}, 1500)
		s.pending = map[string][]byte{key: data}
		if filepath.Base(key) == "manifest" {
			version, err = b.PutIf(s.t.Context(), key, data, version)
		} else {
			err = b.Put(s.t.Context(), key, Body{Parts: []Part{{Bytes: data[:700]}, {Bytes: data[700:]}}})
		}
		require.NoError(s.t, err, "one fault is retried")
		s.stored[key], s.pending = data, nil
		s.cutPower("after the write of "+key, 2)
	}
}

// cutPower requires each key to hold what was stored, or all of what is being written.
func (s *fileScript) cutPower(when string, times int) {
	for range times {
		require.NoError(s.t, os.RemoveAll(s.image))
		require.NoError(s.t, s.disk.PowerCut(s.image, s.chance))
		for _, keys := range []map[string][]byte{s.stored, s.pending} {
			for key := range keys {
				data, err := os.ReadFile(filepath.Join(s.image, "bucket", key))
				if errors.Is(err, fs.ErrNotExist) && s.stored[key] == nil {
					continue
				}
				require.NoError(s.t, err, when)
				require.True(s.t, len(data) > 0 && (bytes.Equal(data, s.stored[key]) || bytes.Equal(data, s.pending[key])), "%s: %s", when, key)
			}
		}
	}
}

func TestFileBucketSurvivesPowerLossAndAnErrorAtEveryWritePoint(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 1))
	for failing, points := 0, 0; failing <= points; failing++ {
		dir := t.TempDir()
		s := &fileScript{t: t, disk: hottest.New(dir), image: t.TempDir(), chance: chance, stored: map[string][]byte{}}
		points = 0
		s.disk.SetHook(func(operation, path string) error {
			points++
			if failing == 0 {
				s.cutPower(fmt.Sprint("before ", operation, " of ", path), 4)
			}
			// The folder above the bucket may not be this user's to open, so a failure to sync that one is ignored.
			if points == failing && path != dir {
				return syscall.EIO
			}
			return nil
		})
		s.run(filepath.Join(dir, "bucket"))
		require.Greater(t, points, 30)
	}
}
