// Command bench measures Firn beside Apache Kafka: in turn, on this machine,
// with the same client. It prints medians with their spread as a Markdown table.
package main

import (
	"flag"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// plan is what the flags ask for.
type plan struct {
	runs                     int
	duration, warmUp, settle time.Duration
	maxBytes                 int64
	partitions, recordBytes  int
	manyPartitions           int
	topRate                  float64 // records a second; measured on Kafka if 0
	contenders               []string
	rows                     []row
}

func main() {
	var p plan
	patterns := flag.String("rows", "*", "rows to run, by name or pattern, comma-separated")
	list := flag.Bool("list", false, "list the rows")
	only := flag.String("only", "", "run only `firn` or only kafka")
	megabytes := flag.Int64("mb", 2000, "end a measurement early once it has written this many MB")
	flag.IntVar(&p.runs, "runs", 5, "measurements of each row, each on a new cluster")
	flag.DurationVar(&p.duration, "duration", 15*time.Second, "length of a measurement")
	flag.DurationVar(&p.warmUp, "warmup", 10*time.Second, "unmeasured load before each row; a new cluster first gets rounds of this length until it stops getting cheaper")
	flag.DurationVar(&p.settle, "settle", 6*time.Second, "count CPU until the bucket has been still this long")
	flag.IntVar(&p.partitions, "partitions", 6, "partitions of a topic")
	flag.IntVar(&p.manyPartitions, "many-partitions", 5000, "partitions in the rows about many partitions")
	flag.IntVar(&p.recordBytes, "record-bytes", 1024, "size of a record, where a row names none")
	flag.Float64Var(&p.topRate, "top-rate", 0, "records a second that fixed-rate rows take their share of (default: the first contender's top rate)")
	flag.Parse()
	p.maxBytes = *megabytes * 1e6

	if *list {
		for _, r := range rows() {
			fmt.Printf("%-20s %s\n", r.name, r.title())
		}
		return
	}
	var err error
	if p.rows, err = selectRows(rows(), *patterns); err != nil {
		exit(err)
	}
	p.contenders = []string{kafka, firn}
	if *only != "" {
		if !slices.Contains(p.contenders, *only) {
			exit(fmt.Errorf("-only takes firn or kafka, not %q", *only))
		}
		p.contenders = []string{*only}
	}
	harness.Main(func(t harness.T) {
		var results table
		defer func() {
			fmt.Printf("\n%d runs of up to %v or %d MB, on %d cores. Median (least to most).\n\n%s",
				p.runs, p.duration, *megabytes, runtime.NumCPU(), &results)
		}()
		p.execute(t, &results)
	})
}

func exit(err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(2)
}

func selectRows(all []row, patterns string) ([]row, error) {
	wanted := map[string]bool{}
	for pattern := range strings.SplitSeq(patterns, ",") {
		found := false
		for _, r := range all {
			if ok, _ := path.Match(strings.TrimSpace(pattern), r.name); ok {
				wanted[r.name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no row matches %q: -list shows them", pattern)
		}
	}
	return slices.DeleteFunc(all, func(r row) bool { return !wanted[r.name] }), nil
}

// execute runs one cluster at a time. Neighbouring rows of one setup share it,
// and the contenders swap places in every run.
func (p *plan) execute(t harness.T, results *table) {
	order := slices.Clone(p.contenders)
	for run := range p.runs {
		for rest := p.rows; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].setup == rest[0].setup && !rest[0].setup.unstarted {
				n++
			}
			for _, name := range order {
				if name == kafka && rest[0].setup.minio {
					continue
				}
				t.Logf("run %d of %d: %s", run+1, p.runs, name)
				if !harness.Run(t.Context(), func(t harness.T) { p.runRows(t, name, rest[:n], results) }) {
					t.Errorf("%s failed; its figures are incomplete", name)
				}
				require.NoError(t, t.Context().Err())
			}
			rest = rest[n:]
		}
		slices.Reverse(order)
	}
}

func (p *plan) runRows(t harness.T, name string, rows []row, results *table) {
	c := rows[0].setup.prepare(t, name)
	warm := p.warmUp > 0 && !rows[0].setup.unstarted
	if warm {
		p.try(t, c, p.warmUp, nil, warmUp)
	}
	for _, r := range rows {
		if warm && !r.once {
			p.try(t, c, p.warmUp, nil, r.run)
		}
		p.try(t, c, p.duration, func(m metric, value float64) {
			t.Logf("  %-20s %10s %s", r.name, figure(value), m.name)
			results.add(r.title(), m, name, value)
		}, r.run)
	}
}
