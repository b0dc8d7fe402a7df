package store

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"firn/internal/durable"
)

const (
	markFile   = "seen.json"
	markFormat = 1
)

// A mark is how far this agent has followed a generation. NATS drops a damaged entry and all after it without a word,
// as it must a torn one, so only a record kept outside it can tell that committed entries are gone.
type mark struct {
	Format     int    `json:"format"`
	Generation string `json:"generation"`
	Revision   uint64 `json:"revision"`
	// Content is the revision from which on a snapshot can stand in for the entries.
	Content uint64 `json:"content"`
}

// loadMark takes a damaged mark for none, since a power cut may tear it.
func loadMark(dir string) (m mark, err error) {
	path := filepath.Join(dir, markFile)
	data, err := os.ReadFile(path)
	if err == nil {
		err = durable.Decode(path, data, markFormat, &m)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, durable.ErrDamaged) {
		return mark{}, nil
	}
	return m, err
}

// raiseMarkLocked does not sync: the entry was durable first, so a mark that a power cut sets back is still true.
func (s *Store) raiseMarkLocked(g generation, e *entry) {
	flag := 0
	if s.mark.Generation != g.ID {
		s.mark, flag = mark{Format: markFormat, Generation: g.ID}, os.O_TRUNC
	}
	if e.Revision <= s.mark.Revision || s.ctx.Err() != nil {
		return
	}
	s.mark.Revision, s.mark.Content = e.Revision, max(s.mark.Content, s.contentRevision)
	if e.Park || e.Next != nil {
		s.mark.Content = math.MaxUint64 // no snapshot holds a fence
	}
	data, err := durable.Encode(s.mark)
	if err == nil {
		err = durable.Overwrite(durable.OS{}, filepath.Join(s.dir, markFile), flag, data, false)
	}
	if err != nil {
		s.logger.Debug("cannot save how far the metadata was followed", "error", err)
	}
}

// markOf is zero for a generation that this agent has not followed.
func (s *Store) markOf(g generation) mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mark.Generation != g.ID {
		return mark{}
	}
	return s.mark
}
