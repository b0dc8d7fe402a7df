// Package agenttest runs a fleet of real agents inside a test, on free loopback ports and a file bucket.
package agenttest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/agent"
	"firn/internal/porttest"
	"firn/tier/bucket/buckettest"
)

const (
	patience = 90 * time.Second
	voters   = 3
)

// Options describe a fleet. The zero value is one agent.
type Options struct {
	Agents int
	// Settings hold KEY=VALUE, as --set does.
	Settings []string
	// Configure may change each agent's Config before its first start.
	Configure func(index int, config *agent.Config)
}

// Fleet is closed when its test ends.
type Fleet struct {
	// Agents has nil for each agent that is down.
	Agents []*agent.Agent
	// Configs are used by the next Restart.
	Configs []agent.Config
	Bucket  *buckettest.Faulty

	t       testing.TB
	options Options
}

// Start returns once every agent serves and knows the others, and three of them vote if there are that many.
func Start(t testing.TB, o Options) *Fleet {
	t.Helper()
	f := &Fleet{Bucket: buckettest.New(t), t: t, options: o}
	for range max(1, o.Agents) {
		f.Add()
	}
	f.Settle()
	return f
}

// Add starts one more agent, and returns its index.
func (f *Fleet) Add() int {
	f.t.Helper()
	index := len(f.Agents)
	config := agent.Config{
		Bucket: f.Bucket, DataDir: f.t.TempDir(),
		Listen: []string{porttest.Reserve(f.t)}, PeerListen: porttest.Reserve(f.t), HTTPListen: porttest.Reserve(f.t),
		Settings: append([]string{"group.initial.rebalance.delay.ms=0"}, f.options.Settings...),
		Logger:   slog.New(slog.NewTextHandler(f.t.Output(), nil)).With("index", index),
	}
	if f.options.Configure != nil {
		f.options.Configure(index, &config)
	}
	f.Agents, f.Configs = append(f.Agents, nil), append(f.Configs, config)
	f.t.Cleanup(func() { f.Halt(index) })
	f.Restart(index)
	return index
}

// Settle waits until the running agents see each other as live, and three vote if three are running.
func (f *Fleet) Settle() {
	f.t.Helper()
	running := f.running()
	require.Eventually(f.t, func() bool {
		return !slices.ContainsFunc(running, func(a *agent.Agent) bool {
			return (len(running) >= voters && len(a.Member().Voters()) < voters) ||
				slices.ContainsFunc(running, func(other *agent.Agent) bool { return !a.Image().Agent(other.ID()).Live() })
		})
	}, patience, 10*time.Millisecond, "the fleet did not settle")
}

// Restart starts agents that are down, all at once, with their old data folders and ports.
func (f *Fleet) Restart(indexes ...int) {
	f.t.Helper()
	f.each(indexes, func(ctx context.Context, i int) (err error) {
		f.Agents[i], err = agent.Start(ctx, f.Configs[i])
		return err
	})
}

// Stop drains agents, all at once, as SIGTERM does. Stopping every agent parks the cluster.
func (f *Fleet) Stop(indexes ...int) {
	f.t.Helper()
	f.end(indexes, (*agent.Agent).Stop)
}

// Halt closes agents without a drain. To the others it looks like a crash, though no write is lost.
func (f *Fleet) Halt(indexes ...int) {
	f.t.Helper()
	f.end(indexes, func(a *agent.Agent, _ context.Context) error { return a.Close() })
}

func (f *Fleet) end(indexes []int, how func(*agent.Agent, context.Context) error) {
	f.t.Helper()
	f.each(indexes, func(ctx context.Context, i int) error {
		a := f.Agents[i]
		if f.Agents[i] = nil; a == nil {
			return nil
		}
		return how(a, ctx)
	})
}

func (f *Fleet) each(indexes []int, fn func(context.Context, int) error) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	errs := make([]error, len(indexes))
	var calls sync.WaitGroup
	for n, i := range indexes {
		calls.Go(func() { errs[n] = fn(ctx, i) })
	}
	calls.Wait()
	require.NoError(f.t, errors.Join(errs...))
}

func (f *Fleet) running() []*agent.Agent {
	return slices.DeleteFunc(slices.Clone(f.Agents), func(a *agent.Agent) bool { return a == nil })
}

// IndexOf returns the index of the running agent with a broker id, or -1.
func (f *Fleet) IndexOf(id int32) int {
	return slices.IndexFunc(f.Agents, func(a *agent.Agent) bool { return a != nil && a.ID() == id })
}

// Addresses are the bootstrap addresses of the running agents.
func (f *Fleet) Addresses() (addresses []string) {
	for _, a := range f.running() {
		addresses = append(addresses, a.Address())
	}
	return addresses
}

// Client returns a client of the fleet, which is closed when the test ends.
func (f *Fleet) Client(options ...kgo.Opt) *kgo.Client {
	f.t.Helper()
	defaults := []kgo.Opt{kgo.SeedBrokers(f.Addresses()...), kgo.MetadataMinAge(50 * time.Millisecond)}
	client, err := kgo.NewClient(append(defaults, options...)...)
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}
