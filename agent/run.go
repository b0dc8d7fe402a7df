package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"firn/metadata/store"
)

// startGrace lets an agent that is told to stop while it starts finish starting, so that it can drain.
const startGrace = 3 * time.Second

// Run serves until ctx ends and then drains. It calls ready each time the agent has started:
// an agent that outlives a park or a recovery starts again, in the cluster's next life.
func Run(ctx context.Context, config Config, drainTimeout time.Duration, ready func(*Agent)) error {
	startCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(min(startGrace, drainTimeout), cancel) })()
	for {
		a, err := Start(startCtx, config)
		if err == nil {
			ready(a)
			err = a.serve(ctx, drainTimeout)
		} else if startCtx.Err() != nil {
			return fmt.Errorf("stopped before it could join the cluster and drain: keep the data folder %s", config.DataDir)
		}
		if !errors.Is(err, store.ErrNewLife) || ctx.Err() != nil {
			return err
		}
		if config.Logger != nil {
			config.Logger.Warn("starting again", "reason", err)
		}
	}
}

func (a *Agent) serve(ctx context.Context, drainTimeout time.Duration) error {
	select {
	case err := <-a.Failed():
		if ctx.Err() == nil || !errors.Is(err, errParked) {
			return errors.Join(err, a.Close())
		}
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	return a.Stop(ctx)
}
