package main

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"firn/test/harness"
)

// supplyWarmMemory touches memory now, and frees it piece by piece as the page cache grows, until stop is called.
// In a virtual machine, memory that has lain free for seconds is many times slower to fill.
func (t *trial) supplyWarmMemory(sizeBytes int64) (stop func()) {
	const pieceBytes, aheadBytes = 32 << 20, 256 << 20
	system, err := procfs.NewDefaultFS()
	require.NoError(t, err)
	var pieces [][]byte
	for range (sizeBytes + aheadBytes) / pieceBytes {
		piece, err := unix.Mmap(-1, 0, pieceBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		require.NoError(t, err)
		for at := 0; at < pieceBytes; at += os.Getpagesize() {
			piece[at] = 1
		}
		pieces = append(pieces, piece)
	}
	info, err := system.Meminfo()
	require.NoError(t, err)
	wantedBytes := *info.MemFreeBytes + aheadBytes
	free := func(count int) {
		for ; count > 0 && len(pieces) > 0; count, pieces = count-1, pieces[1:] {
			_ = unix.Munmap(pieces[0]) // fails only for memory that was never mapped
		}
	}
	free(aheadBytes / pieceBytes)
	ctx, cancel := context.WithCancel(t.Context())
	var supplying sync.WaitGroup
	supplying.Go(func() {
		for harness.Sleep(ctx, 50*time.Millisecond) {
			if info, err := system.Meminfo(); err == nil && *info.MemFreeBytes < wantedBytes {
				free(int((wantedBytes - *info.MemFreeBytes) / pieceBytes))
			}
		}
	})
	return func() {
		cancel()
		supplying.Wait()
		free(len(pieces))
	}
}
