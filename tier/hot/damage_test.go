package hot_test

import (
	"bytes"
	"flag"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/hot"
	"firn/tier/hot/hottest"
	"firn/wire/batch"
)

var everyBit = flag.Bool("every-bit", false, "flip every bit of the files under test, not a sample")

// flips yields copies of data that differ from it in one bit. The sample takes every so many bits.
func flips(data []byte, strideBits int) iter.Seq2[int, []byte] {
	if *everyBit {
		strideBits = 1
	}
	return func(yield func(int, []byte) bool) {
		for bit := 0; bit < 8*len(data); bit += strideBits {
			flipped := bytes.Clone(data)
			if flipped[bit/8] ^= 1 << (bit % 8); !yield(bit, flipped) {
				return
			}
		}
	}
}

// served reads as a consumer does, until the end or an error.
func served(t *testing.T, l *hot.Log) (all []byte, err error) {
	o := l.Offsets()
	for offset := o.LocalStart; offset < o.End; {
		span, err := l.Read(hot.Query{Offset: offset, Limit: o.End, MaxBytes: 1000, AtLeastOne: true})
		if err != nil {
			return all, err
		}
		require.Greater(t, span.Next, offset)
		all, offset = append(all, spanBytes(t, span)...), span.Next
	}
	return all, nil
}

func age(l *hot.Log) {
	l.Age()
	l.Age()
	l.TrimMemory()
}

// copiesOf offers what a replica would, after three offers that must be turned down.
func copiesOf(written []batch.Batch) hot.Copies {
	return func(offset int64) iter.Seq[[]byte] {
		rest := written[slices.IndexFunc(written, func(b batch.Batch) bool { return b.BaseOffset() == offset }):]
		otherEpoch, otherOffset, corrupt := plain(2, 100, 0xff, 0), plain(2, 100, 0xff, 0), bytes.Clone(rest[0])
		otherEpoch.Stamp(offset, rest[0].LeaderEpoch()+1)
		otherOffset.Stamp(offset+2, rest[0].LeaderEpoch())
		corrupt[len(corrupt)-1]++
		return slices.Values([][]byte{otherEpoch, otherOffset, corrupt, slices.Concat(rest...)})
	}
}

func TestAFlippedBitInARunningLogIsNeverServedAndIsRepairedInPlace(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, hottest.New(dir))
	written := append(fill(t, l, 2, 0), fill(t, l, 2, 3)...)
	path, whole := files(t, dir, "*.log")[0], []byte(slices.Concat(written...))
	for bit, flipped := range flips(whole, 9) {
		age(l)
		require.NoError(t, os.WriteFile(path, flipped, 0o600))
		got, err := served(t, l)
		require.ErrorIs(t, err, hot.ErrDamaged, "bit %d", bit)
		require.True(t, bytes.Equal(whole[:bit/8/len(written[0])*len(written[0])], got), "bit %d: all before the bad batch is served", bit)
		require.ErrorIs(t, l.Scan(0, 8, func(batch.Batch) error { return nil }), hot.ErrDamaged, "bit %d", bit)

		require.NoError(t, l.Mend(0, copiesOf(written)), "bit %d", bit)
		require.NoError(t, l.Damage())
		got, err = served(t, l)
		require.NoError(t, err)
		require.Equal(t, whole, got)
	}
}

func TestWithoutAGoodCopyDamageStays(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, hot.OS{})
	fill(t, l, 3, 0)
	age(l)
	flip(t, files(t, dir, "*.log")[0], 100)
	_, err := served(t, l)
	require.ErrorIs(t, err, hot.ErrDamaged)
	require.ErrorContains(t, l.Mend(0, func(int64) iter.Seq[[]byte] { return slices.Values([][]byte{nil}) }), "no good copy of the batch at offset 0")
	require.ErrorIs(t, l.Damage(), hot.ErrDamaged)
}

// badSector is a file system on which reads fail until something is written.
type badSector struct {
	hot.OS
	bad *atomic.Bool
}

type badFile struct {
	hot.File
	bad *atomic.Bool
}

func (fs badSector) Open(path string, flag int) (hot.File, error) {
	file, err := fs.OS.Open(path, flag)
	return badFile{file, fs.bad}, err
}

func (f badFile) ReadAt(data []byte, position int64) (int, error) {
	if f.bad.Load() {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(data, position)
}

func (f badFile) WriteAt(data []byte, position int64) (int, error) {
	f.bad.Store(false)
	return f.File.WriteAt(data, position)
}

func TestUnreadableShortenedAndDeletedSegmentsAreRepaired(t *testing.T) {
	fs := badSector{bad: new(atomic.Bool)}
	for name, harm := range map[string]func(path string) error{
		"unreadable": func(string) error { fs.bad.Store(true); return nil },
		"shortened":  func(path string) error { return os.Truncate(path, 400) },
		"deleted":    os.Remove,
	} {
		dir := t.TempDir()
		disk := openDisk(t, dir, fs)
		l, err := disk.Open(orders, small)
		require.NoError(t, err)
		written := fill(t, l, 20, 0)
		age(l)
		disk.CloseIdleFiles()
		disk.CloseIdleFiles()
		require.NoError(t, harm(files(t, dir, "*.log")[0]))
		_, err = served(t, l)
		require.ErrorIs(t, err, hot.ErrDamaged, name)
		require.NoError(t, l.Mend(0, copiesOf(written)), name)
		require.Equal(t, written, content(t, l), name)
	}
}

func TestAReadErrorDuringRecoveryDropsNothing(t *testing.T) {
	dir, fs := t.TempDir(), badSector{bad: new(atomic.Bool)}
	written := fill(t, open(t, dir, fs), 3, 0)
	fs.bad.Store(true)
	_, err := openDisk(t, dir, fs).Open(orders, small)
	require.ErrorIs(t, err, syscall.EIO)
	require.Equal(t, written, content(t, open(t, dir, hot.OS{})))
}

func TestADamagedStateFileIsMadeUpForByItsSegment(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, hot.OS{})
	fill(t, l, 40, 2)
	require.NoError(t, l.Seal())
	end := l.Segments(nil)[1].End
	want, err := l.HistoryAt(end)
	require.NoError(t, err)
	for _, path := range files(t, dir, "*.state") {
		flip(t, path, 20)
	}
	got, err := l.HistoryAt(end)
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.NoError(t, l.Damage())
}

// The folder is that of a killed agent: an evicted segment, a sealed one, and an unsealed one with two leader epochs.
func TestAFlippedBitInAnyFileOfAFolderIsNeverServedOrLostInSilence(t *testing.T) {
	original, dir := t.TempDir(), filepath.Join(t.TempDir(), "logs")
	l := open(t, original, hot.OS{})
	var written []batch.Batch
	for _, epoch := range []int32{1, 2, 4} {
		l.Roll()
		written = append(written, fill(t, l, 2, epoch)...)
	}
	written = append(written, fill(t, l, 1, 5)...)
	l.Commit(math.MaxInt64)
	require.NoError(t, l.Seal())
	require.NoError(t, l.Evict(4))
	require.NoError(t, l.Checkpoint())
	whole := []byte(slices.Concat(written[2:]...))
	for _, path := range files(t, original, "*") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		for bit, flipped := range flips(data, 61) {
			when := fmt.Sprint(filepath.Base(path), ", bit ", bit)
			require.NoError(t, os.RemoveAll(dir))
			require.NoError(t, os.CopyFS(dir, os.DirFS(original)))
			require.NoError(t, os.WriteFile(filepath.Join(dir, orders.String(), filepath.Base(path)), flipped, 0o600))
			l := open(t, dir, hottest.New(dir))
			got, err := served(t, l)
			require.True(t, bytes.HasPrefix(whole, got), when)
			if filepath.Ext(path) == ".log" {
				require.True(t, l.Lost() || l.Damage() != nil, when)
			} else {
				require.NoError(t, err, when)
				require.Len(t, got, len(whole), when)
			}
			require.NoError(t, l.Remove())
		}
	}
}
