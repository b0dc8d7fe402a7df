package main

import (
	"errors"
	"math"
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"firn/agent"
)

func TestTheCollectorFollowsTheContainerUnlessGOMEMLIMITIsSet(t *testing.T) {
	want, err := memlimit.ApplyRatio(memlimit.FromCgroup, 0.9)()
	if errors.Is(err, memlimit.ErrNoLimit) {
		want = math.MaxInt64
	} else if err != nil {
		t.Skip("there are no control groups here:", err)
	}
	const chosen = 1 << 50
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(chosen))
	limitWith := func(variable string) int64 {
		t.Setenv("GOMEMLIMIT", variable)
		require.NoError(t, completeConfig(new(cobra.Command), new(agent.Config), logFlags{level: "info", format: "text"}))
		return debug.SetMemoryLimit(-1)
	}
	require.EqualValues(t, chosen, limitWith("1024TiB"))
	require.EqualValues(t, want, limitWith(""))
}
