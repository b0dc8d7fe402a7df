package durable_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/internal/durable"
	"firn/tier/hot/hottest"
)

type document struct {
	Format int    `json:"format"`
	Life   int    `json:"life"`
	Filler []byte `json:"filler"`
}

// life is a document of several sectors, and shorter each time.
func life(n int) document { return document{1, n, bytes.Repeat([]byte{byte(n)}, 3000/n)} }

func TestEveryFlippedBitAndEveryCutIsDamage(t *testing.T) {
	data, err := durable.Encode(document{Format: 1, Life: 1})
	require.NoError(t, err)
	var read document
	require.NoError(t, durable.Decode("it", data, 1, &read))
	require.Equal(t, document{Format: 1, Life: 1}, read)
	for bit := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		require.ErrorIs(t, durable.Decode("it", flipped, 1, &read), durable.ErrDamaged, "%s", flipped)
		require.ErrorIs(t, durable.Decode("it", data[:bit/8], 1, &read), durable.ErrDamaged)
	}
}

func TestPowerLossOrAnErrorAtEveryWritePointLeavesTheOldFileOrTheNew(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 1))
	for failing, points := 0, 0; failing <= points; failing++ {
		dir, image := t.TempDir(), t.TempDir()
		fs, stored := hottest.New(dir), 0
		cutPower := func() {
			for range 4 {
				require.NoError(t, os.RemoveAll(image))
				require.NoError(t, fs.PowerCut(image, chance))
				var found document
				require.NoError(t, durable.ReadJSON(filepath.Join(image, "file"), 1, &found))
				require.Contains(t, []int{stored, stored + 1}, found.Life)
			}
		}
		points = 0
		fs.SetHook(func(string, string) error {
			cutPower()
			if points++; points == failing {
				return syscall.EIO
			}
			return nil
		})
		for ; stored < 2; stored++ {
			if durable.WriteJSONTo(fs, filepath.Join(dir, "file"), life(stored+1)) != nil {
				require.NoError(t, durable.WriteJSONTo(fs, filepath.Join(dir, "file"), life(stored+1)))
			}
		}
		cutPower()
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"format": 1, "life": 3`))
	f.Add([]byte(`{"format": 2`))
	f.Fuzz(func(t *testing.T, content []byte) {
		var read document
		_ = durable.Decode("it", content, 1, &read)
		if durable.Decode("it", durable.Seal(content), 1, &read) == nil {
			require.Equal(t, 1, read.Format)
		}
	})
}
