package main

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/agent/agenttest"
)

const patience = 90 * time.Second

// shell runs commands against one agent.
type shell struct {
	t     *testing.T
	flags []string
	input string
}

func shellOn(t *testing.T, f *agenttest.Fleet, index int) shell {
	return shell{t: t, flags: []string{"--bootstrap", f.Agents[index].Address()}}
}

func (s shell) in(t *testing.T) shell {
	s.t = t
	return s
}

func (s shell) pipe(input string) shell {
	s.input = input
	return s
}

// try splits the line at spaces, and takes each further argument whole.
func (s shell) try(line string, more ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	var out bytes.Buffer
	root := newRootCommand()
	words := strings.Fields(line)
	if words[0] == "__complete" {
		root.SetArgs(slices.Concat(words, s.flags, more))
	} else {
		root.SetArgs(slices.Concat(words, more, s.flags))
	}
	root.SetIn(strings.NewReader(s.input))
	root.SetOut(&out)
	root.SetErr(s.t.Output())
	err := root.ExecuteContext(ctx)
	return out.String(), err
}

func (s shell) run(line string, more ...string) string {
	s.t.Helper()
	out, err := s.try(line, more...)
	require.NoError(s.t, err, line)
	return out
}

func (s shell) refuses(line, want string) {
	s.t.Helper()
	_, err := s.try(line)
	require.ErrorContains(s.t, err, want, line)
}

func decode[T any](s shell, line string) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.run(line, "--json")), &value))
	return value
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the condition never held")
	}
}
