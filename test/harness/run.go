package harness

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/require"
)

// Main runs a command's body, cleans up after it, on Ctrl-C too, and exits.
func Main(body func(T)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	passed := Run(ctx, body)
	stop()
	if !passed {
		os.Exit(1)
	}
}

// Run is t.Run for commands: it calls body and then its cleanups, and reports
// whether nothing failed.
func Run(ctx context.Context, body func(T)) bool {
	ctx, cancel := context.WithCancel(ctx)
	s := &scope{ctx: ctx}
	untilExit(func() { body(s) })
	cancel()
	for _, cleanup := range slices.Backward(s.cleanups) {
		untilExit(cleanup)
	}
	return !s.Failed()
}

// untilExit runs fn where FailNow ends no more than fn.
func untilExit(fn func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		fn()
	}()
	<-done
}

type scope struct {
	ctx      context.Context
	cleanups []func()
	failed   atomic.Bool
}

func (s *scope) Helper()                  {}
func (s *scope) Context() context.Context { return s.ctx }
func (s *scope) Cleanup(fn func())        { s.cleanups = append(s.cleanups, fn) }
func (s *scope) Failed() bool             { return s.failed.Load() }

func (s *scope) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (s *scope) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

func (s *scope) FailNow() {
	s.failed.Store(true)
	runtime.Goexit()
}

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "firn-")
	require.NoError(s, err)
	s.Cleanup(func() { require.NoError(s, os.RemoveAll(dir)) })
	return dir
}
