package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/agent/status"
	"firn/internal/idle"
)

const (
	// A refused connection is tried again for so long, which covers an agent that was started a moment ago.
	startingTime = 2 * time.Second
	connectTime  = 15 * time.Second
)

// pace says what --timeout bounds.
type pace struct {
	timeout time.Duration
	// streaming commands run for as long as their input or output does, and apply the timeout to each step.
	streaming bool
	// A patient command does not mind that nothing answers yet.
	patient bool
}

var (
	quick     = pace{timeout: time.Minute}
	unhurried = pace{}
	streaming = pace{timeout: time.Minute, streaming: true}
)

// client is one run of a command that talks to a cluster.
type client struct {
	*connection
	printer
	ctx   context.Context
	base  []kgo.Opt
	kafka *kgo.Client
	admin *kadm.Client
}

// clientCommand adds the connection's flags after the command's own, and connects before run.
func clientCommand(cmd *cobra.Command, p pace, run func(c *client, args []string) error) *cobra.Command {
	conn := newConnection(p.timeout)
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(conn.flags)
	cmd.DisableFlagsInUseLine = true
	cmd.Args = withUsage(cmd.Args)
	// This replaces the root's, so that no stray variable can confirm a deletion or widen a rule.
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error { return nil }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args = cleanAll(args); slices.Contains(args, "") {
			return fmt.Errorf("an argument is empty; the form is `%s`", cmd.UseLine())
		}
		return conn.run(cmd, p, func(c *client) error { return run(c, args) })
	}
	cmd.ValidArgsFunction = conn.completion(cmd.Annotations[completeAnnotation])
	return cmd
}

func (conn *connection) run(cmd *cobra.Command, p pace, run func(*client) error) (err error) {
	if err := readVariables(conn.flags); err != nil {
		return err
	}
	c := &client{connection: conn, ctx: cmd.Context(), printer: printer{out: cmd.OutOrStdout(), notes: cmd.ErrOrStderr(), asJSON: conn.json}}
	if !p.streaming {
		var cancel context.CancelFunc
		c.ctx, cancel = c.bounded(c.ctx)
		defer cancel()
	}
	if c.base, err = conn.options(); err != nil {
		return err
	}
	if c.kafka, err = c.open(); err != nil {
		return fmt.Errorf("--bootstrap %q: %w", conn.bootstrap, err)
	}
	defer c.kafka.Close()
	c.admin = kadm.NewClient(c.kafka)
	c.admin.SetTimeoutMillis(agentTimeoutMs(c.ctx))
	if !p.patient {
		if err := c.connect(); err != nil {
			return c.explainUnreachable(err)
		}
	}
	return c.explain(run(c))
}

// bounded applies --timeout.
func (conn *connection) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if conn.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, conn.timeout)
}

// open makes another client of the same cluster.
func (c *client) open(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.base, options)...)
}

func (c *client) connect() error {
	ctx, cancel := context.WithTimeout(c.ctx, connectTime)
	defer cancel()
	for start := time.Now(); ; {
		err := c.kafka.Ping(ctx)
		if !isRefused(err) || time.Since(start) > startingTime || !idle.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// agentTimeoutMs makes the agent give up first, so that its reason arrives. The most is about 12 days.
func agentTimeoutMs(ctx context.Context) int32 {
	const mostMs = math.MaxInt32 / 2
	if deadline, ok := ctx.Deadline(); ok {
		return int32(min(max(time.Until(deadline).Milliseconds()*9/10, 1), mostMs))
	}
	return mostMs
}

// ask sends Firn's own request to the first of the agents that answers.
func ask(ctx context.Context, agents []*kgo.Broker, request status.Request) (response *status.Response, err error) {
	request.TimeoutMs = agentTimeoutMs(ctx)
	for _, agent := range agents {
		answer, failure := agent.Request(ctx, new(request))
		if err = failure; err != nil {
			continue
		}
		if response = answer.(*status.Response); response.Error != nil {
			return nil, response.Error
		}
		return response, nil
	}
	return nil, err
}

func (c *client) gather(q status.Query) (*status.Fleet, error) {
	response, err := ask(c.ctx, c.kafka.SeedBrokers(), status.Request{Gather: &q})
	if err != nil {
		return nil, err
	}
	return response.Fleet, nil
}

// gatherTopics returns the named topics, or all, with their partitions. A name that is unknown is an error.
func (c *client) gatherTopics(names ...string) ([]status.Topic, error) {
	f, err := c.gather(status.Query{Topics: names, Partitions: true})
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, t := range f.Topics {
		found[t.Name] = true
	}
	for _, name := range names {
		if !found[name] {
			return nil, noSuchTopic(name)
		}
	}
	return f.Topics, nil
}

// withUsage makes a wrong number of arguments show the right form.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w; the form is `%s`", err, cmd.UseLine())
		}
		return nil
	}
}

// parentCommand only holds other commands.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			next := append(cmd.SuggestionsFor(args[0]), "--help")[0]
			return fmt.Errorf("unknown command %q; try `%s %s`", args[0], cmd.CommandPath(), next)
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// within is the client for one step of a streaming command.
func (c *client) within(ctx context.Context) *client {
	step := *c
	step.ctx = ctx
	return &step
}

func cleanAll(texts []string) (cleaned []string) {
	for _, text := range texts {
		cleaned = append(cleaned, clean(text))
	}
	return cleaned
}
