package hot_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/hot"
)

func TestRemovingALogLeavesTheSlowPartToTheBackground(t *testing.T) {
	dir := t.TempDir()
	disk := openDisk(t, dir, hot.OS{})
	l, err := disk.Open(orders, small)
	require.NoError(t, err)
	fill(t, l, 3, 0)
	require.NoError(t, l.Remove())
	require.NoDirExists(t, filepath.Join(dir, orders.String()))
	isEmpty := func() bool {
		left, err := os.ReadDir(filepath.Join(dir, ".trash"))
		return err == nil && len(left) == 0
	}
	require.False(t, isEmpty())
	go disk.EmptyTrash(t.Context())
	require.Eventually(t, isEmpty, time.Minute, 5*time.Millisecond)
}
