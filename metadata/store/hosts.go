package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"firn/internal/durable"
	"firn/internal/idle"
)

const (
	tidyInterval      = time.Second
	candidateLifetime = 30 * time.Second
)

// hosts are the NATS servers that this agent runs: one as a rule, and two while the voters change.
type hosts struct {
	mu      sync.Mutex
	running map[string]*host // by generation id
	swept   string           // the generation for which older folders were last removed
}

var generationFolder = regexp.MustCompile(`^\d+-\d+-[a-z2-7]{16}$`)

func folderPrefix(life, number int64) string { return fmt.Sprintf("%d-%d-", life, number) }

func (s *Store) folderOf(g generation) string {
	return filepath.Join(s.dir, folderPrefix(s.state().Cluster.Life, g.Number)+g.ID)
}

// needed lists the generations that must be served. A fenced one still is until its successor is seeded,
// because until then it holds the only durable copy of the metadata.
func (l local) needed() []generation {
	if l.Cluster.Previous != nil && !l.isSeeded() {
		return []generation{l.Cluster.Generation, *l.Cluster.Previous}
	}
	return []generation{l.Cluster.Generation}
}

// startNeededHosts never makes a folder for a generation that has voted without it: that could lose committed entries.
func (s *Store) startNeededHosts() error {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	l := s.state()
	for i, g := range l.needed() {
		if !g.hasVoter(s.storeID) || s.hosts.running[g.ID] != nil {
			continue
		}
		_, err := os.Stat(s.folderOf(g))
		switch brandNew := l.Cluster.Previous == nil && !l.isSeeded(); {
		case errors.Is(err, fs.ErrNotExist) && i > 0:
			continue
		case errors.Is(err, fs.ErrNotExist) && !brandNew:
			return fmt.Errorf("this agent's copy of the metadata, %s, is gone: %s", s.folderOf(g), durable.Advice)
		}
		if _, err := s.hostLocked(g); err != nil {
			return err
		}
	}
	return nil
}

// prepareHost serves a generation that no fence names yet.
func (s *Store) prepareHost(g generation) error {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	if !g.hasVoter(s.storeID) || g.Number != s.state().Cluster.Generation.Number+1 || !generationFolder.MatchString(folderPrefix(1, 1)+g.ID) {
		return fmt.Errorf("the agent at %s cannot vote in generation %d", s.peers.Address(), g.Number)
	}
	h, err := s.hostLocked(g)
	if err == nil {
		h.expiry = time.Now().Add(candidateLifetime)
	}
	return err
}

func (s *Store) hostLocked(g generation) (*host, error) {
	if s.ctx.Err() != nil {
		return nil, s.Err()
	}
	if h := s.hosts.running[g.ID]; h != nil {
		return h, nil
	}
	if err := errors.Join(os.MkdirAll(s.folderOf(g), 0o700), durable.SyncDir(s.dir)); err != nil {
		return nil, err
	}
	h, err := s.startHost(g, s.folderOf(g))
	if err == nil {
		s.hosts.running[g.ID] = h
	}
	return h, err
}

// dropClusteredHost stops this agent's server for the current generation, which the follower then starts again.
func (s *Store) dropClusteredHost() {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	g := s.state().Cluster.Generation
	if h := s.hosts.running[g.ID]; h != nil && len(g.Voters) > 1 {
		s.stopHost(h)
		delete(s.hosts.running, g.ID)
	}
}

func (s *Store) hostOf(g generation) *host {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	return s.hosts.running[g.ID]
}

// tidy stops servers and removes folders that no generation needs any more.
func (s *Store) tidy() {
	for idle.Sleep(s.ctx, tidyInterval) {
		d, settled := s.settled()
		if !settled {
			continue
		}
		for _, h := range s.takeUnneededHosts(d.Generation) {
			s.stopHost(h)
		}
		if err := s.sweepFolders(d); err != nil {
			s.logger.Warn("cannot remove an old copy of the metadata", "error", err)
		}
	}
}

// settled reports whether the current generation is seeded, and a restart would know it.
func (s *Store) settled() (descriptor, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.saved {
		s.saveLocked()
	}
	return s.local.Cluster, s.saved && s.local.isSeeded()
}

func (s *Store) takeUnneededHosts(current generation) (unneeded []*host) {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	if s.state().Cluster.Generation.ID != current.ID {
		return nil
	}
	for id, h := range s.hosts.running {
		awaitsFence := h.generation.Number > current.Number && time.Now().Before(h.expiry)
		if id != current.ID && !awaitsFence {
			unneeded = append(unneeded, h)
			delete(s.hosts.running, id)
		}
	}
	return unneeded
}

// sweepFolders spares the next generation's, since a fence that this agent has not seen yet may name any of them.
func (s *Store) sweepFolders(d descriptor) error {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	if s.hosts.swept == d.Generation.ID || s.state().Cluster.Generation.ID != d.Generation.ID {
		return nil
	}
	folders, err := os.ReadDir(s.dir)
	for _, folder := range folders {
		path := filepath.Join(s.dir, folder.Name())
		next := strings.HasPrefix(folder.Name(), folderPrefix(d.Life, d.Generation.Number+1))
		if generationFolder.MatchString(folder.Name()) && !next && path != s.folderOf(d.Generation) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	s.hosts.swept = d.Generation.ID
	return err
}

func (s *Store) closeHosts() {
	s.hosts.mu.Lock()
	defer s.hosts.mu.Unlock()
	for id, h := range s.hosts.running {
		s.stopHost(h)
		delete(s.hosts.running, id)
	}
}
