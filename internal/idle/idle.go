// Package idle has the two things that a background loop does between its rounds.
package idle

import (
	"context"
	"time"
)

// Sleep waits for d, and reports whether ctx still lives.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepOrWake(ctx, d, nil) }

// SleepOrWake is a Sleep that also ends when wake can be read.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Wake never blocks. On a channel with room for one, the calls made while its reader is busy fold into one.
func Wake(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
