package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"firn/agent"
)

const (
	maxDevAgents   = 9
	httpPortOffset = 200
)

type devFleet struct {
	agents int
	port   int
	shared agent.Config
}

func newDevCommand() *cobra.Command {
	var dev devFleet
	var logging logFlags
	cmd := &cobra.Command{
		Use:     "dev",
		Short:   "Run a cluster on this machine, with nothing else installed",
		Example: "  firn dev\n  firn dev --agents 3 --data-dir /tmp/firn",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(dev.resolve(), completeConfig(cmd, &dev.shared, logging)); err != nil {
				return err
			}
			return dev.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&dev.agents, "agents", 1, "number of agents")
	flags.IntVar(&dev.port, "port", 9092, "Kafka port of the first agent; the others follow it (0 for any free ones)")
	flags.StringVar(&dev.shared.DataDir, "data-dir", "firn-data", "`DIR` for all data")
	flags.StringVar(&dev.shared.BucketURL, "bucket", "", bucketHelp+" (default a folder in the data folder)")
	flags.StringArrayVar(&dev.shared.Settings, "set", nil, setHelp)
	flags.BoolVar(&dev.shared.Insecure, "insecure", false, "serve without logins a cluster that has had them")
	logging.register(flags, "warn")
	return cmd
}

func (d *devFleet) resolve() (err error) {
	if d.agents < 1 || d.agents > maxDevAgents {
		return fmt.Errorf("--agents %d: choose 1 to %d", d.agents, maxDevAgents)
	}
	if highest := math.MaxUint16 - d.agents + 1; d.port < 0 || d.port > highest {
		return fmt.Errorf("--port %d: choose 0 to %d", d.port, highest)
	}
	if clean(d.shared.DataDir) == "" {
		return errors.New("--data-dir is empty: name a folder, or leave the flag out")
	}
	if d.shared.DataDir, err = filepath.Abs(d.shared.DataDir); err != nil {
		return err
	}
	if d.shared.BucketURL == "" {
		folder := filepath.Join(d.shared.DataDir, "bucket")
		if err := os.MkdirAll(folder, 0o750); err != nil {
			return fmt.Errorf("cannot use the data folder: %w; choose a folder that this user can write with --data-dir", err)
		}
		d.shared.BucketURL = (&url.URL{Scheme: "file", Path: folder}).String()
	}
	d.shared.DevAgents = d.agents
	// A first consumer should not sit out the delay that lets a large group gather.
	d.shared.Settings = append([]string{"group.initial.rebalance.delay.ms=0"}, d.shared.Settings...)
	return nil
}

func loopbackAt(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func (d *devFleet) configOf(index int) agent.Config {
	config := d.shared
	config.DataDir = filepath.Join(d.shared.DataDir, fmt.Sprintf("agent-%d", index+1))
	config.Listen, config.PeerListen, config.HTTPListen = []string{loopbackAt(0)}, loopbackAt(0), loopbackAt(0)
	if d.port == 0 {
		return config
	}
	config.Listen = []string{loopbackAt(d.port + index)}
	// Nobody asked for this port, so its being taken is no reason to fail.
	if probe, err := net.Listen("tcp", loopbackAt(d.port+index+httpPortOffset)); err == nil && probe.Close() == nil {
		config.HTTPListen = probe.Addr().String()
	}
	return config
}

func (d *devFleet) run(ctx context.Context, out io.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	started := make([]*agent.Agent, d.agents)
	var mu sync.Mutex
	waiting := d.agents
	for i := range d.agents {
		group.Go(func() error {
			return agent.Run(ctx, d.configOf(i), defaultDrainTimeout, func(a *agent.Agent) {
				mu.Lock()
				defer mu.Unlock()
				started[i] = a
				if waiting--; waiting == 0 && ctx.Err() == nil {
					d.greet(out, started)
				}
			})
		})
	}
	err := group.Wait()
	if errors.Is(err, syscall.EADDRINUSE) {
		return errors.New(strings.Replace(err.Error(), "--listen", "--port", 1))
	}
	if err == nil {
		_, err = fmt.Fprintln(out, "Stopped. Everything is in the bucket, and the next start carries on from there.")
	}
	return err
}

func (d *devFleet) greet(out io.Writer, agents []*agent.Agent) {
	addresses := make([]string, len(agents))
	for i, a := range agents {
		addresses[i] = a.Address()
	}
	_, _ = fmt.Fprintf(out, `Firn is ready.

  Bootstrap  %s
  Console    http://%s
  Data       %s
  Bucket     %s

Point any Kafka client at it, or try, in another terminal:

  echo hello | %[6]s produce greetings -b %[5]s
  %[6]s consume greetings --max 1 -b %[5]s

Ctrl-C stops it and keeps the data.
`, strings.Join(addresses, ","), agents[0].HTTPAddress(), d.shared.DataDir, d.shared.BucketURL, addresses[0], os.Args[0])
}
