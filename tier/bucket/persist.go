package bucket

import (
	"context"
	"errors"
	"time"
)

// persistLimit is how long one call under Persist goes on asking a busy store.
const persistLimit = 5 * time.Minute

// errBusy marks an answer of a store that is there, but throttles or fails for the moment.
var errBusy = errors.New("the store answered")

type persistKey struct{}

// Persist makes calls under the returned context outlast a busy store, for work that nobody would begin again by itself.
// Each further refusal goes to notify, and to that of an outer Persist. A store that cannot be reached is not waited for.
func Persist(ctx context.Context, notify func(error)) context.Context {
	outer := notifierOf(ctx)
	return context.WithValue(ctx, persistKey{}, func(err error) {
		if notify(err); outer != nil {
			outer(err)
		}
	})
}

func notifierOf(ctx context.Context) func(error) {
	notify, _ := ctx.Value(persistKey{}).(func(error))
	return notify
}

// persists decides on another attempt for a call that has used up the usual ones.
func persists(ctx context.Context, began time.Time, err error) bool {
	notify := notifierOf(ctx)
	if notify == nil || !errors.Is(err, errBusy) || time.Since(began) > persistLimit {
		return false
	}
	notify(err)
	return true
}
