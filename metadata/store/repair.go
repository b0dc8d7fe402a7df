package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"firn/internal/durable"
	"firn/metadata"
	"firn/tier/bucket"
)

// doubtTime is how long a leader may seem to lack entries, as a new or a deposed one does for a moment.
const doubtTime = 2 * time.Second

// errEntriesLost means that the voter which answered lacks a committed entry, or holds it damaged.
var errEntriesLost = errors.New("the voter that answered lacks part of the metadata")

// repair acts on the outcome of reading the KV's tail.
func (f *follower) repair(c *session, outcome error) error {
	g := c.generation
	switch {
	case outcome == nil:
		if f.deposed {
			f.workers.Go(f.checkpoint)
		}
		f.doubtedSince, f.deposed = time.Time{}, false
	case !errors.Is(outcome, errEntriesLost) && !errors.Is(outcome, errDamaged):
		f.doubtedSince = time.Time{}
	case len(g.Voters) == 1 && c.inProcess:
		return f.rebuild(g)
	case f.doubtedSince.IsZero():
		f.doubtedSince = time.Now()
	case len(g.Voters) > 1 && time.Since(f.doubtedSince) > doubtTime:
		f.logger.Warn("the leading voter's copy of the metadata is damaged; asking for another leader", "error", outcome)
		f.doubtedSince, f.deposed = time.Time{}, true
		return errors.Join(outcome, c.stepDown(f.ctx, f.timeout()))
	}
	return outcome
}

// dropIndexes makes NATS check every record of a copy as it starts. Given an index, it believes the records' headers,
// and one flipped bit in a sequence number has it ask for more memory than any machine has.
func dropIndexes(dir string) error {
	return filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Name() == "index.db" {
			err = os.Remove(path)
		}
		return err
	})
}

func (c *session) stepDown(ctx context.Context, timeout time.Duration) error {
	return c.call(ctx, timeout, server.JSApiStreamLeaderStepDownT, struct{}{}, new(server.JSApiStreamLeaderStepDownResponse))
}

// voteGivenUp has the agent start again, as a new life does.
type voteGivenUp struct{}

func (voteGivenUp) Error() string {
	return "this agent's copy of the metadata is damaged, so it gives up its vote"
}
func (voteGivenUp) Unwrap() error { return ErrNewLife }

// giveUpVote takes a new store id, as an emptied disk would, because NATS cannot run this copy. The controller then changes the voters.
func (s *Store) giveUpVote(g generation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil || g.ID != s.local.Cluster.Generation.ID {
		return
	}
	s.logger.Warn("the copy of the metadata is damaged; the other voters will replace it, but check this agent's disk", "generation", g.Number)
	s.local.StoreID = newID()
	s.saveLocked()
	s.stop(voteGivenUp{})
}

// checkpoint writes the whole Image, which takes the place of every earlier entry on every voter.
func (s *Store) checkpoint() {
	ctx, cancel := context.WithTimeout(s.ctx, longTimeout)
	defer cancel()
	for err := ErrStale; errors.Is(err, ErrStale) && ctx.Err() == nil; {
		img, e := s.Image(), new(entry)
		e.setBase(img)
		_, err = s.append(ctx, img, e)
	}
}

// rebuild moves the only voter from its damaged copy to a new generation, provided that no decision is lost by it.
func (f *follower) rebuild(g generation) error {
	img, err := f.imageAtMark(g)
	if err != nil {
		return err
	}
	// The revision that is left out is the one that a fence would have had, and that a write in flight may have.
	next := generation{Number: g.Number + 1, ID: newID(), Voters: []Voter{f.Self()}, SeedRevision: max(img.Revision, f.markOf(g).Revision) + 1}
	if err := f.seedAlone(next, img); err != nil {
		return fmt.Errorf("%w: its copy in %s is damaged, and no new one can be written: %w", errUnreadable, f.folderOf(g), err)
	}
	f.logger.Warn("the copy of the metadata was damaged, and is rebuilt with nothing lost; check this agent's disk", "folder", f.folderOf(g))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.local.Seeded = next.ID
	f.adoptLocked(f.local.Cluster.fencedBy(next))
	return nil
}

func (f *follower) seedAlone(g generation, img *metadata.Image) error {
	ctx, cancel := context.WithTimeout(f.ctx, candidateLifetime/2)
	defer cancel()
	if err := f.startCandidate(ctx, g); err != nil {
		return err
	}
	c, err := f.connect(ctx, g, 0, longTimeout)
	if err != nil {
		return err
	}
	defer c.close()
	e := &entry{Revision: g.SeedRevision + 1}
	e.setBase(img)
	data, err := e.encode()
	if err != nil {
		return err
	}
	return c.put(ctx, requestTimeout, e, data)
}

// imageAtMark returns an Image with every decision that this agent has ever seen: its own, or the bucket's.
func (f *follower) imageAtMark(g generation) (*metadata.Image, error) {
	seen := f.markOf(g)
	if img := f.Image(); seen.Revision > 0 && img != nil && img.Revision >= seen.Content {
		return img, nil
	}
	if seen.Revision > 0 {
		_, img, err := latestSnapshot(f.ctx, f.bucket)
		if err != nil && !errors.Is(err, errNoSnapshot) {
			return nil, fmt.Errorf("%w, and the bucket does not answer: %w", errEntriesLost, err)
		}
		if err == nil && img.Cluster.Life == f.state().Cluster.Life && img.Revision >= seen.Content {
			return img, nil
		}
	}
	return nil, fmt.Errorf("%w: the only copy, %s, is damaged, and the bucket may lack its last changes; accept that loss with: %s",
		errUnreadable, f.folderOf(g), recoverCommand(f.bucket))
}

var errNoSnapshot = errors.New("the bucket holds no readable snapshot of the metadata")

// isLost reports an object that is missing or damaged, as opposed to out of reach or too new.
func isLost(err error) bool {
	return errors.Is(err, bucket.ErrNotFound) || errors.Is(err, errDamaged) || errors.Is(err, durable.ErrDamaged)
}

// latestSnapshot returns the newest name in the bucket, and the newest Image of its era that can be read.
func latestSnapshot(ctx context.Context, b bucket.Bucket) (newest snapshotName, img *metadata.Image, err error) {
	names, err := listSnapshots(ctx, b)
	if err != nil {
		return newest, nil, err
	}
	for _, name := range slices.Backward(names) {
		if newest = names[len(names)-1]; name.era != newest.era {
			break
		}
		if img, err = readSnapshot(ctx, b, name.key); !isLost(err) {
			return newest, img, err
		}
	}
	return newest, nil, errNoSnapshot
}

// rewriteDescriptor puts a member's copy in place of a lost cluster.json, unless the snapshots show that the cluster has moved on.
func rewriteDescriptor(ctx context.Context, b bucket.Bucket, known descriptor, lost bucket.Version) error {
	newest, img, err := latestSnapshot(ctx, b)
	if err == nil && (img.Cluster.ID != known.ClusterID || newest.era != known.Era || img.Cluster.Life > known.Life || newest.generation > known.Generation.Number) {
		err = errors.New("the bucket's snapshots are not of the cluster as this agent knows it")
	}
	if err == nil {
		known.Notice = ""
		_, err = known.write(ctx, b, lost)
	}
	if err != nil {
		return fmt.Errorf("%s in %s is missing or damaged, and this agent cannot write it again: %w", descriptorKey, b, err)
	}
	return nil
}

// repairDescriptor leaves the work to agents whose KV has a leader, since only they know that their copy is current.
func (s *Store) repairDescriptor(ctx context.Context, lost bucket.Version) error {
	if answered := s.lastLeader.Load(); answered == nil || time.Since(*answered) > vetoWindow {
		return fmt.Errorf("%s in %s is missing or damaged", descriptorKey, s.bucket)
	}
	err := rewriteDescriptor(ctx, s.bucket, s.state().Cluster, lost)
	if err == nil {
		s.logger.Warn("wrote a missing or damaged " + descriptorKey + " again")
	}
	return err
}

// guessDescriptor stands in for a lost cluster.json in a recovery.
func guessDescriptor(ctx context.Context, b bucket.Bucket) (descriptor, error) {
	newest, img, err := latestSnapshot(ctx, b)
	if err != nil {
		return descriptor{}, err
	}
	unknown := generation{Number: newest.generation, Voters: []Voter{{Address: "unknown"}}}
	return descriptor{ClusterID: img.Cluster.ID, Era: newest.era, Life: img.Cluster.Life, State: stateRunning, Generation: unknown}, nil
}
