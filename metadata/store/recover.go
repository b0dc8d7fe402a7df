package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firn/internal/idle"
	"firn/metadata"
	"firn/tier/bucket"
)

const (
	// NoticePeriod gives every live agent two polls of cluster.json in which to veto a recovery.
	NoticePeriod       = 2*bucketPollInterval + 2*time.Second
	noticePollInterval = 250 * time.Millisecond
	// recoveryRevisionJump passes any revision that the lost fleet reached after its last snapshot.
	recoveryRevisionJump = 1 << 32
)

var (
	// ErrParked means that the bucket is complete, and there is nothing to recover.
	ErrParked = errors.New("the cluster is parked, so nothing was lost: start an agent to resume it")
	// ErrAlive means that a running fleet vetoed the recovery.
	ErrAlive = errors.New("the cluster is alive and vetoed the recovery, so nothing was changed: stop all its agents first, if it really must be rebuilt from the bucket")
)

// Recovery is the metadata's part in rebuilding a lost cluster from its bucket. It ends with the cluster parked.
type Recovery struct {
	// Image is the last that reached the bucket, at SnapshotTime. The time is zero if none ever did.
	Image        *metadata.Image
	SnapshotTime time.Time
	Voters       []Voter
	// LostEra is the era of the lost fleet, and Era, once Begin has returned, that of the next.
	LostEra, Era int64
	// Damaged has an error for each later snapshot that cannot be read.
	Damaged []error

	bucket   bucket.Bucket
	cluster  descriptor
	version  bucket.Version
	snapshot string
	// evenIfParked is for a parked cluster whose bucket has lost records since.
	evenIfParked bool
}

// PlanRecovery reads what the bucket has, and changes nothing.
func PlanRecovery(ctx context.Context, b bucket.Bucket) (*Recovery, error) {
	return (&Recovery{bucket: b}).plan(ctx)
}

// PlanRecoveryEvenIfParked is PlanRecovery without ErrParked.
func PlanRecoveryEvenIfParked(ctx context.Context, b bucket.Bucket) (*Recovery, error) {
	return (&Recovery{bucket: b, evenIfParked: true}).plan(ctx)
}

func (r *Recovery) plan(ctx context.Context) (*Recovery, error) {
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	return r, r.loadImage(ctx)
}

func (r *Recovery) read(ctx context.Context) (err error) {
	r.cluster, r.version, err = readDescriptor(ctx, r.bucket)
	if isLost(err) {
		r.cluster, err = guessDescriptor(ctx, r.bucket)
	}
	switch {
	case errors.Is(err, errNoSnapshot):
		return fmt.Errorf("%s holds no cluster: correct --bucket", r.bucket)
	case err != nil:
		return err
	case r.cluster.State == stateParked:
		if _, err := readSnapshot(ctx, r.bucket, r.cluster.Snapshot); !isLost(err) && !r.evenIfParked {
			return ErrParked
		}
		r.cluster.State = stateRunning
	}
	r.Voters, r.LostEra, r.Era = r.cluster.Generation.Voters, cmp.Or(r.cluster.LostEra, r.cluster.Era), r.cluster.Era
	return nil
}

func (r *Recovery) loadImage(ctx context.Context) error {
	names, err := listSnapshots(ctx, r.bucket)
	if err != nil {
		return err
	}
	r.Damaged = nil
	for _, name := range slices.Backward(names) {
		// An interrupted recovery has made its choice, which the lost fleet may not change by writing later.
		if name.key != r.cluster.Snapshot && (name.era != r.LostEra || r.cluster.State != stateRunning) {
			continue
		}
		r.snapshot, r.SnapshotTime = name.key, name.written
		if r.Image, err = readSnapshot(ctx, r.bucket, name.key); !isLost(err) {
			return err
		}
		r.Damaged = append(r.Damaged, err)
	}
	if r.cluster.Snapshot != "" || len(r.Damaged) > 0 {
		return errors.Join(append(r.Damaged, fmt.Errorf("%w: restore one from its versions", errNoSnapshot))...)
	}
	r.Image, err = metadata.Empty().Apply(metadata.Founded(r.cluster.ClusterID, r.LostEra), 1)
	return err
}

// Begin posts a notice, waits out the period for a veto, and raises the era.
// Beginning again after an interruption raises it once more, which shuts out the earlier run.
func (r *Recovery) Begin(ctx context.Context, period time.Duration) error {
	if r.cluster.State == stateRunning {
		if err := r.giveNotice(ctx, period); err != nil {
			return err
		}
		if err := r.loadImage(ctx); err != nil {
			return err
		}
	}
	d := &r.cluster
	d.Era, d.Life, d.LostEra = d.Era+1, d.Life+1, r.LostEra
	d.State, d.Snapshot, d.Notice = stateRecovering, r.snapshot, ""
	r.Era = d.Era
	return r.write(ctx)
}

func (r *Recovery) giveNotice(ctx context.Context, period time.Duration) error {
	if err := r.read(ctx); err != nil {
		return err
	}
	notice := newID()
	r.cluster.Notice = notice
	if err := r.write(ctx); err != nil {
		return err
	}
	// A bucket that refuses this reader may refuse a live fleet too, which must have the whole period to answer.
	throttled := false
	ctx = bucket.Persist(ctx, func(error) { throttled = true })
	for deadline := time.Now().Add(period); time.Now().Before(deadline); {
		idle.Sleep(ctx, noticePollInterval)
		switch err := r.read(ctx); {
		case err != nil:
			return err
		case r.cluster.Notice == "" && r.cluster.State == stateRunning:
			return ErrAlive
		case r.cluster.Notice != notice:
			return errors.New("another recovery has begun: let it finish")
		case throttled:
			throttled, deadline = false, time.Now().Add(period)
		}
	}
	return nil
}

func (r *Recovery) write(ctx context.Context) (err error) {
	r.version, err = r.cluster.write(ctx, r.bucket, r.version)
	if errors.Is(err, bucket.ErrConflict) {
		return fmt.Errorf("an agent or another recovery changed %s meanwhile: make sure that none is running, and try again", descriptorKey)
	}
	return err
}

// Finish parks the recovered cluster, so that any agent resumes it. end gives the recovered end of each partition.
func (r *Recovery) Finish(ctx context.Context, end func(topicID [16]byte, index int32) int64) error {
	revision := r.Image.Revision + recoveryRevisionJump
	img, err := r.Image.Apply(r.Image.Recovered(r.Era), revision)
	if err != nil {
		return err
	}
	cluster := img.Cluster
	cluster.Life = r.cluster.Life
	if img, err = img.Apply(append(img.RecoveredTo(end), cluster.Record()), revision); err != nil {
		return err
	}
	key, err := writeSnapshot(ctx, r.bucket, r.cluster, img)
	if err != nil {
		return err
	}
	r.cluster.State, r.cluster.Snapshot, r.cluster.LostEra = stateParked, key, 0
	return r.write(ctx)
}
