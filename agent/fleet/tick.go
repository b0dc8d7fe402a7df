package fleet

import (
	"context"
	"errors"
	"time"

	"firn/internal/idle"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/store"
)

const (
	voterChangeTimeout = 10 * time.Second
	parkTimeout        = 10 * time.Second
	// failurePause spaces attempts at what the store could not do.
	failurePause = 500 * time.Millisecond
)

// ticker runs the controller's Tick when the Image has changed or a timer has run out, and acts on its result.
type ticker struct {
	*Member
	// seen is the Image of the last tick, if that tick left nothing to try again.
	seen           *metadata.Image
	notBefore, due time.Time

	voterChange    chan error
	changingVoters bool
	// votersPrepared means that the last change of voters was ready, but lost to a decision.
	votersPrepared bool
}

// runIfDue returns how long the caller may wait, if the Image stays as it is, before it calls again.
func (t *ticker) runIfDue(img *metadata.Image) time.Duration {
	now := time.Now()
	if img == t.seen && now.Before(t.due) {
		return t.due.Sub(now)
	}
	if now.Before(t.notBefore) {
		return t.notBefore.Sub(now)
	}
	pause := minTickInterval
	// Counting from now makes the time monotonic, so that setting the clock back does not put the tick off.
	t.seen, t.due = img, now.Add(controller.NextTick(img, t.options.ReplaceAfter, now).Sub(now))
	if err := t.run(img, now); err != nil {
		t.seen = nil
		if !errors.Is(err, store.ErrStale) {
			pause = failurePause
		}
	}
	t.notBefore = time.Now().Add(pause)
	return pause
}

func (t *ticker) run(img *metadata.Image, now time.Time) error {
	tick := controller.Tick{ReplaceAfter: t.options.ReplaceAfter}
	for _, voter := range t.store.Voters() {
		tick.Voters = append(tick.Voters, voter.StoreID)
	}
	records, result := controller.Decide(img, tick, now)
	if len(records) > 0 {
		var err error
		if img, err = t.commit(img, records); err != nil {
			return err
		}
	}
	if result.Park {
		return t.park(img)
	}
	var next []store.Voter
	for _, id := range result.Voters {
		next = append(next, store.Voter{StoreID: img.Agent(id).StoreID, Address: img.Agent(id).PeerAddress})
	}
	if next != nil && t.controls(img) {
		return t.changeVoters(img, next)
	}
	return nil
}

func (t *ticker) park(img *metadata.Image) error {
	if t.store.Parked() {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.life, parkTimeout)
	defer cancel()
	err := t.store.Park(ctx, img)
	if err != nil && !errors.Is(err, store.ErrStale) && t.life.Err() == nil {
		t.logger.Warn("could not park the cluster", "error", err)
	}
	return err
}

// changeVoters starts the new servers in the background, so that failover goes on meanwhile.
// Once they are up it finishes in the controller's loop, where no decision can overtake it again.
func (t *ticker) changeVoters(img *metadata.Image, next []store.Voter) error {
	change := func() error {
		ctx, cancel := context.WithTimeout(t.life, voterChangeTimeout)
		defer cancel()
		err := t.store.ChangeVoters(ctx, img, next)
		if err != nil && !errors.Is(err, store.ErrStale) && t.life.Err() == nil {
			t.logger.Warn("could not change the metadata voters", "voters", addresses(next), "error", err)
			idle.Sleep(ctx, failurePause)
		}
		return err
	}
	switch {
	case t.changingVoters:
	case t.votersPrepared:
		t.votersPrepared = false
		return change()
	default:
		t.changingVoters = true
		t.workers.Go(func() { t.voterChange <- change() })
	}
	return nil
}

func (t *ticker) votersChanged(err error) {
	t.changingVoters, t.votersPrepared, t.seen = false, errors.Is(err, store.ErrStale), nil
}

func addresses(voters []store.Voter) []string {
	list := make([]string, len(voters))
	for i, voter := range voters {
		list[i] = voter.Address
	}
	return list
}
