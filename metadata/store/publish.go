package store

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"firn/internal/idle"
	"firn/tier/bucket"
)

const (
	bucketPollInterval = 5 * time.Second
	minPollInterval    = 100 * time.Millisecond
	maxEagerPollDelay  = time.Second
	pollTimeout        = 5 * time.Second
	// vetoWindow is how recently a majority of the voters must have answered for this agent to call the fleet alive.
	vetoWindow = 5 * time.Second
)

// watchBucket keeps cluster.json and this agent's view of the cluster in step, in both directions.
func (s *Store) watchBucket(checked bool) {
	warnings := rate.Sometimes{Interval: time.Minute}
	delay := minPollInterval
	for !s.Parked() {
		err := s.syncDescriptor()
		if err == nil && !checked {
			err = bucket.Check(s.ctx, s.bucket)
			checked = err == nil
		}
		switch {
		case s.ctx.Err() != nil:
			return
		case errors.Is(err, bucket.ErrUnsafe), errors.Is(err, errUnreadable), errors.Is(err, ErrNewLife):
			s.stop(err)
		case err != nil:
			if !errors.Is(err, bucket.ErrConflict) {
				warnings.Do(func() { s.logger.Warn("cannot keep "+descriptorKey+" up to date", "error", err) })
			}
			idle.Wake(s.pollBucket)
		}
		idle.Sleep(s.ctx, delay)
		if len(s.pollBucket) > 0 {
			delay = min(delay+delay/4, maxEagerPollDelay)
		} else {
			delay = minPollInterval
		}
		idle.SleepOrWake(s.ctx, bucketPollInterval-delay, s.pollBucket)
	}
}

func (s *Store) syncDescriptor() error {
	ctx, cancel := context.WithTimeout(s.ctx, pollTimeout)
	defer cancel()
	published, version, err := readDescriptor(ctx, s.bucket)
	if isLost(err) {
		return s.repairDescriptor(ctx, version)
	}
	if err != nil {
		return err
	}
	switch known := s.state().Cluster; {
	case published.ClusterID != known.ClusterID || published.Life < known.Life:
		return fmt.Errorf("%w: %s in %s now describes another cluster, or an earlier state of this one", errUnreadable, descriptorKey, s.bucket)
	case published.Era > known.Era:
		return fmt.Errorf("%w: it was recovered from the bucket, into era %d", ErrNewLife, published.Era)
	case published.Life > known.Life:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.parked = true // and resumed since
		s.notifyLocked()
		return nil
	}
	s.adopt(published)
	s.noteMoves(published.Generation)
	if published.State != stateRunning {
		return nil
	}
	wanted, err := s.wantedDescriptor(published)
	if err != nil || reflect.DeepEqual(wanted, published) {
		return err
	}
	ctx, cancel = context.WithTimeout(s.ctx, pollTimeout)
	defer cancel()
	if _, err := wanted.write(ctx, s.bucket, version); err != nil {
		return err
	}
	if published.Notice != wanted.Notice {
		s.logger.Warn("vetoed `firn cluster recover`, because this fleet is alive")
	}
	s.adopt(wanted)
	if wanted.State == stateParked {
		s.logger.Info("parked the cluster", "snapshot", wanted.Snapshot)
	}
	return nil
}

// wantedDescriptor adds what only the fleet knows: a later generation, this voter's address, a veto, a park.
func (s *Store) wantedDescriptor(d descriptor) (descriptor, error) {
	s.mu.Lock()
	known, fenced, img := s.local.Cluster, s.fenced, s.Image()
	s.mu.Unlock()
	if known.Generation.Number > d.Generation.Number || d.Generation.ID == "" { // a recovery that guessed it has no id
		d.Generation, d.Previous = known.Generation, known.Previous
	}
	if seat := d.Generation.seat(s.storeID); seat >= 0 {
		d.Generation.Voters = slices.Clone(d.Generation.Voters)
		d.Generation.Voters[seat] = s.Self()
	}
	if s.votersAnswered(vetoWindow) {
		d.Notice = ""
	}
	if !fenced {
		return d, nil
	}
	key, err := writeSnapshot(s.ctx, s.bucket, known, img)
	d.State, d.Snapshot, d.Notice = stateParked, key, ""
	return d, err
}
