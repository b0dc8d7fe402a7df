// Command growth loads a fleet of three agents with partitions, groups, connections and objects, and then another with
// ten times as many of each. It prints what every command and console page costs on both, as a Markdown table.
package main

import (
	"flag"
	"fmt"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

const factor = 10

// size is how much of everything a fleet is given.
type size struct{ partitions, groups, connections, objects int }

func (s size) times(n int) size {
	return size{n * s.partitions, n * s.groups, n * s.connections, n * s.objects}
}

// cost is one line of the table, for one fleet.
type cost struct {
	name          string
	wallMs, cpuMs float64
}

func main() {
	var small size
	flag.IntVar(&small.partitions, "partitions", 1000, "partitions of the smaller fleet: half in one topic, and half in topics of five")
	flag.IntVar(&small.groups, "groups", 500, "its groups")
	flag.IntVar(&small.connections, "connections", 500, "its idle connections")
	flag.IntVar(&small.objects, "objects", 50, "its segments of 1 MiB, in one more partition")
	flag.Parse()
	harness.Main(func(t harness.T) {
		require.GreaterOrEqual(t, small.partitions, 2*narrowPartitions, "-partitions")
		require.Positive(t, min(small.groups, small.connections, small.objects), "-groups, -connections and -objects")
		var costs [2][]cost
		for i, s := range []size{small, small.times(factor)} {
			require.True(t, harness.Run(t.Context(), func(t harness.T) { costs[i] = measure(t, s) }), "at %+v", s)
		}
		fmt.Printf("\nFrom %+v to %d times that.\n\n", small, factor)
		fmt.Println("| What | Time, ms | At ten times the size | Agents' CPU, ms | At ten times the size |\n|---|--:|--:|--:|--:|")
		for i, before := range costs[0] {
			after := costs[1][i]
			fmt.Printf("| %s | %s | %s |\n", before.name, compare(before.wallMs, after.wallMs), compare(before.cpuMs, after.cpuMs))
		}
	})
}

func compare(before, after float64) string {
	if before == 0 {
		return fmt.Sprintf("0 | %.0f", after)
	}
	return fmt.Sprintf("%.0f | %.0f (%.1f×)", before, after, after/before)
}
