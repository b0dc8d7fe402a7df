package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"firn/internal/idle"
	"firn/metadata"
	"firn/tier/bucket"
)

const (
	// memberBucketTimeout is how long a member of a running cluster tries the bucket before it starts from its cache.
	memberBucketTimeout = 1500 * time.Millisecond
	locateRetryDelay    = 500 * time.Millisecond
	waitWarningInterval = 15 * time.Second
)

// errRetry marks a step of starting that lost a race, or must wait for someone else.
var errRetry = errors.New("try again")

// Open founds the bucket's cluster, joins it, or resumes it if it is parked, and returns once the Image is loaded.
// It waits, for as long as ctx allows, if the voters are gone.
func Open(ctx context.Context, o Options) (*Store, error) {
	if err := shortenTimings(); err != nil {
		return nil, err
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	op := &opener{Options: o, metrics: newMetrics(o.Metrics), warnings: rate.Sometimes{Interval: waitWarningInterval}}
	ctx = bucket.Persist(ctx, func(err error) {
		op.warnings.Do(func() { o.Logger.Warn("waiting for the bucket, which is busy", "error", err) })
	})
	for {
		s, err := op.open(ctx)
		switch {
		case errors.Is(err, ErrNewLife), errors.Is(err, bucket.ErrConflict):
		case errors.Is(err, errRetry):
			idle.Sleep(ctx, locateRetryDelay)
		default:
			return s, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

type opener struct {
	Options
	metrics  *metrics
	warnings rate.Sometimes
	checked  bool // the bucket has passed its check

	resumedFrom *metadata.Image
}

func (op *opener) open(ctx context.Context) (*Store, error) {
	l, err := loadLocal(op.Dir)
	if err != nil {
		return nil, err
	}
	if l.Cluster, err = op.locate(ctx, l); err != nil {
		return nil, err
	}
	if err := l.save(op.Dir); err != nil {
		return nil, err
	}
	seen, err := loadMark(op.Dir)
	if err != nil {
		return nil, err
	}
	s := op.start(l, seen)
	err = s.await(ctx, func() bool { return s.parked || (s.current && !s.fenced) })
	if err == nil && s.Parked() {
		err = ErrNewLife
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// locate returns the descriptor of a running cluster.
func (op *opener) locate(ctx context.Context, l local) (descriptor, error) {
	readCtx := ctx
	member := l.isMember() && l.Cluster.State == stateRunning
	if member {
		var cancel context.CancelFunc
		readCtx, cancel = context.WithTimeout(ctx, memberBucketTimeout)
		defer cancel()
	} else if err := op.check(ctx); err != nil {
		return descriptor{}, err
	}
	d, version, err := readDescriptor(readCtx, op.Bucket)
	switch {
	case errors.Is(err, bucket.ErrNotFound) && !l.isMember():
		return op.found(ctx, l)
	case errors.Is(err, bucket.ErrNotFound):
		return d, fmt.Errorf("the data folder belongs to cluster %s, but %s holds no cluster: correct --bucket, or use an empty --data-dir", l.Cluster.ClusterID, op.Bucket)
	case isLost(err) && l.isMember() && !member:
		return d, cmp.Or(rewriteDescriptor(ctx, op.Bucket, l.Cluster, version), errRetry)
	case isLost(err) && !member:
		return d, fmt.Errorf("%w; start an agent on a data folder of this cluster, which writes it again, or rebuild it with: %s", err, recoverCommand(op.Bucket))
	case err != nil && member && (isLost(err) || !errors.Is(err, errUnreadable)):
		op.Logger.Warn("starting without the bucket, from the last known voters", "error", err)
		return l.Cluster, nil
	case err != nil:
		return d, err
	case l.isMember() && d.ClusterID != l.Cluster.ClusterID:
		return d, fmt.Errorf("the data folder belongs to cluster %s, but %s holds cluster %s: correct --bucket, or use an empty --data-dir", l.Cluster.ClusterID, op.Bucket, d.ClusterID)
	case d.Life < l.Cluster.Life:
		return d, fmt.Errorf("%s holds an older state of the cluster than the data folder has seen: correct --bucket, or use an empty --data-dir to go back to it", op.Bucket)
	case d.State == stateRecovering:
		op.metrics.waiting.Set(1)
		op.warnings.Do(func() {
			op.Logger.Warn("waiting for a recovery to finish; if none is running, run it again", "command", recoverCommand(op.Bucket)+" --yes")
		})
		return d, errRetry
	case d.State == stateParked:
		return op.resume(ctx, l, d, version)
	case member && d.Life == l.Cluster.Life && l.Cluster.follows(d):
		return l.Cluster, nil
	case l.isMember() && d.Life == l.Cluster.Life && l.Cluster.State == stateParked:
		return d, fmt.Errorf("the data folder saw the cluster parked, but %s holds an earlier state: correct --bucket", op.Bucket)
	}
	return d, nil
}

func recoverCommand(b bucket.Bucket) string {
	return "firn cluster recover --bucket '" + strings.ReplaceAll(b.String(), "'", `'\''`) + "'"
}

func (op *opener) check(ctx context.Context) error {
	if op.checked {
		return nil
	}
	err := bucket.Check(ctx, op.Bucket)
	op.checked = err == nil
	return err
}

func (op *opener) alone(l local, number int64, seedRevision uint64) generation {
	self := Voter{StoreID: l.StoreID, Address: op.Peers.Address()}
	return generation{Number: number, ID: newID(), Voters: []Voter{self}, SeedRevision: seedRevision}
}

func (op *opener) found(ctx context.Context, l local) (descriptor, error) {
	d := descriptor{ClusterID: newClusterID(), Era: 1, Life: 1, State: stateRunning, Generation: op.alone(l, 1, 0)}
	// Founding over the remains of a cluster would hide its topics, and its snapshots would outrank the new ones.
	snapshots, err := listSnapshots(ctx, op.Bucket)
	if err != nil {
		return d, err
	}
	if len(snapshots) > 0 {
		if _, _, err := readDescriptor(ctx, op.Bucket); err == nil {
			return d, bucket.ErrConflict
		}
		return d, fmt.Errorf("%s holds a cluster's metadata but no %s: restore that object, rebuild it with %s, or use an empty bucket or prefix", op.Bucket, descriptorKey, recoverCommand(op.Bucket))
	}
	if _, err := d.write(ctx, op.Bucket, bucket.Absent); err != nil {
		return d, err
	}
	op.Logger.Info("founded a cluster", "cluster", d.ClusterID)
	return d, nil
}

// newClusterID has the form of Kafka's, which never starts with a dash.
func newClusterID() string {
	var id [16]byte
	_, _ = rand.Read(id[:])
	id[0] &= 0x7f
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func (op *opener) resume(ctx context.Context, l local, d descriptor, version bucket.Version) (descriptor, error) {
	if err := op.check(ctx); err != nil {
		return d, err
	}
	// Reading the snapshot first leaves the cluster parked if this build cannot run it.
	img, err := readSnapshot(ctx, op.Bucket, d.Snapshot)
	if err != nil {
		if _, now, readErr := readDescriptor(ctx, op.Bucket); readErr == nil && now != version {
			return d, bucket.ErrConflict
		}
		if isLost(err) {
			err = fmt.Errorf("%w; restore that object, or go back to the snapshot before it with: %s", err, recoverCommand(op.Bucket))
		}
		return d, err
	}
	if op.MayResume != nil {
		if err := op.MayResume(img); err != nil {
			return d, err
		}
	}
	d.Life++
	d.State, d.Previous, d.Notice = stateRunning, nil, ""
	d.Generation = op.alone(l, d.Generation.Number+1, img.Revision)
	if _, err := d.write(ctx, op.Bucket, version); err != nil {
		return d, err
	}
	op.resumedFrom = img
	op.Logger.Info("resuming the parked cluster", "cluster", d.ClusterID, "partitions", img.PartitionCount())
	return d, nil
}

func (op *opener) start(l local, seen mark) *Store {
	s := &Store{
		dir: op.Dir, bucket: op.Bucket, peers: op.Peers, logger: op.Logger, metrics: op.metrics, storeID: l.StoreID,
		writing: make(chan struct{}, 1), catchUp: make(chan struct{}, 1), pollBucket: make(chan struct{}, 1), askPeers: make(chan struct{}, 1),
		local: l, mark: seen, saved: true, changed: make(chan struct{}), heard: map[string]string{}, answeredAt: map[string]time.Time{},
		hosts: hosts{running: map[string]*host{}}, restartWait: cmp.Or(op.restartWait, defaultRestartWait),
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.metrics.describe(l)
	s.peers.SetCluster(l.Cluster.tag())
	s.peers.Handle(gossipService, s.serveGossip)
	s.resumedFrom, op.resumedFrom = op.resumedFrom, nil
	checked := op.checked
	s.workers.Go(func() { s.watchBucket(checked) })
	s.workers.Go(s.follow)
	s.workers.Go(s.gossip)
	s.workers.Go(s.writeSnapshots)
	s.workers.Go(s.tidy)
	return s
}
