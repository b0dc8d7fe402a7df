package hot_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/hot"
	"firn/tier/hot/hottest"
	"firn/tier/producer"
	"firn/wire/batch"
)

// A promise is what a log's user has been told so far.
type promise struct {
	batches     []batch.Batch // from offset 0, with one that is being written
	end, synced int64
	// While a truncation or a reset is under way, the batches from before it may still show.
	former   []batch.Batch
	maxStart int64
}

// A script drives a log through every kind of write. It repeats each step that fails.
type script struct {
	t   *testing.T
	log *hot.Log
	promise
}

func (s *script) must(step func() error) {
	if step() != nil {
		require.NoError(s.t, step(), "one fault fails one attempt")
	}
}

func (s *script) append(count int, epoch int32) {
	for range count {
		b := plain(2, 400, byte(len(s.batches))+byte(epoch)<<6, 1000)
		s.batches = append(s.batches, b)
		s.must(func() error {
			_, err := s.log.Append(b, producer.FromClient, epoch, now)
			return err
		})
		require.Equal(s.t, s.end, b.BaseOffset(), "a failed write leaves no trace")
		s.end += 2
	}
}

func (s *script) sync() {
	s.must(func() (err error) {
		synced, err := s.log.Sync()
		if err == nil {
			s.synced, s.former = synced, nil
		}
		return err
	})
	require.Equal(s.t, s.end, s.synced)
}

func (s *script) truncate(end int64) {
	s.former, s.batches, s.end, s.synced = s.batches, slices.Clone(s.batches[:end/2]), end, min(s.synced, end)
	s.must(func() error { return s.log.Truncate(end) })
}

func (s *script) run() {
	s.append(6, 0)
	s.sync()
	s.append(3, 1)
	s.log.Commit(10)
	s.must(s.log.Seal)
	s.must(s.log.Checkpoint)
	s.truncate(10)
	s.append(2, 2)
	s.sync()
	s.truncate(8)
	s.append(5, 3)
	s.sync()
	s.log.Commit(18)
	s.must(s.log.Seal)
	s.maxStart = 8
	s.must(func() error { return s.log.Evict(8) })

	var seed hot.Point
	s.must(func() (err error) { seed, err = s.log.HistoryAt(s.end); return err })
	s.former, s.synced, s.maxStart = s.batches, 0, s.end
	end := s.end
	s.end = 0
	s.must(func() error { return s.log.Reset(seed.Offset, seed.History) })
	s.end = end
	s.append(1, 4)
	s.sync()
}

// check opens what a crash left and holds it to the promise.
func (p promise) check(t *testing.T, dir string, minEnd int64, when string) {
	l := open(t, dir, hottest.New(dir))
	o, got := l.Offsets(), content(t, l)
	require.GreaterOrEqual(t, o.End, minEnd, when)
	require.LessOrEqual(t, o.LocalStart, p.maxStart, when)
	require.LessOrEqual(t, o.Committed, o.End, when)
	within := func(all []batch.Batch) bool {
		return int(o.End/2) <= len(all) && slices.EqualFunc(got, all[o.LocalStart/2:o.End/2], slices.Equal)
	}
	require.True(t, within(p.batches) || within(p.former), "%s: the log holds something that was never its content", when)
	if len(got) > 0 {
		require.Equal(t, got[len(got)-1].LeaderEpoch(), l.Epochs().Last(), when)
	}
	add(t, l, plain(1, 1, 0, 0), 9)
	require.NoError(t, l.Close())
	l = open(t, dir, hottest.New(dir))
	require.Equal(t, o.End+1, l.Offsets().End, when)
	require.NoError(t, l.Remove())
}

func TestCrashAtEveryWritePointKeepsWhatWasPromised(t *testing.T) {
	dir, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	fs := hottest.New(dir)
	s := &script{t: t, log: open(t, dir, fs)}
	chance, points := rand.New(rand.NewPCG(1, 1)), 0
	fs.SetHook(func(operation, path string) error {
		points++
		when := fmt.Sprint("before ", operation, " ", filepath.Base(path), ", point ", points)
		require.NoError(t, fs.PowerCut(image, nil))
		s.check(t, image, s.end, "kill "+when)
		for range 3 {
			require.NoError(t, os.RemoveAll(image))
			require.NoError(t, fs.PowerCut(image, chance))
			s.check(t, image, s.synced, "power cut "+when)
		}
		return os.RemoveAll(image)
	})
	s.run()
	require.NoError(t, s.log.Close())
	require.Greater(t, points, 100)
}

func TestErrorAtEveryWritePointIsSurvived(t *testing.T) {
	root, chance := t.TempDir(), rand.New(rand.NewPCG(2, 2))
	for failing, points := 1, 1; failing <= points; failing++ {
		dir, image := filepath.Join(root, "logs"), filepath.Join(root, "image")
		fs := hottest.New(dir)
		s := &script{t: t, log: open(t, dir, fs)}
		when := "no fault"
		points = 0
		fs.SetHook(func(operation, path string) error {
			if points++; points != failing {
				return nil
			}
			when = fmt.Sprint("failed ", operation, " of ", filepath.Base(path), ", point ", points)
			return syscall.ENOSPC
		})
		s.run()
		require.Equal(t, s.batches[len(s.batches)-1:], content(t, s.log), when)
		require.NoError(t, fs.PowerCut(image, chance))
		s.check(t, image, s.end, when)
		fs.SetHook(nil)
		require.NoError(t, s.log.Remove())
		require.NoError(t, os.RemoveAll(root))
	}
}

func TestSyncAfterAFailedSyncStoresTheForgottenPages(t *testing.T) {
	dir, image := t.TempDir(), t.TempDir()
	fs := hottest.New(dir)
	l := open(t, dir, fs)
	written := fill(t, l, 8, 0)
	fs.SetHook(func(operation, _ string) error {
		if operation == "sync" {
			return syscall.EIO
		}
		return nil
	})
	synced, err := l.Sync()
	require.ErrorIs(t, err, syscall.EIO)
	require.Zero(t, synced)
	fs.SetHook(nil)
	_, err = l.Sync()
	require.NoError(t, err)
	require.NoError(t, fs.PowerCut(image, rand.New(rand.NewPCG(3, 3))))
	require.Equal(t, written, content(t, open(t, image, hot.OS{})))
}
