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
	saveTo := flag.String("save", "", "add each measurement to this CSV `file`, and report all that it holds")
	chartTo := flag.String("chart", "", "draw the medians into this SVG `file`")
	megabytes := flag.Int64("mb", 2000, "end a measurement early once it has written this many MB")
	flag.IntVar(&p.runs, "runs", 5, "measurements of each row")
	flag.DurationVar(&p.duration, "duration", 15*time.Second, "length of a measurement")
	flag.DurationVar(&p.warmUp, "warmup", 10*time.Second, "unmeasured load before each row; a new Kafka cluster first gets rounds of this length until its JVMs have compiled")
	flag.DurationVar(&p.settle, "settle", 2*time.Second, "count CPU until the bucket has been still this long")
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
		results := openJournal(t, *saveTo)
		defer func() {
			fmt.Printf("\n%d runs of up to %v or %d MB, on %d cores. Median (least to most).\n\n%s",
				p.runs, p.duration, *megabytes, runtime.NumCPU(), &results.table)
			if *chartTo != "" {
				require.NoError(t, os.WriteFile(*chartTo, results.chart(), 0o644))
			}
		}()
		p.execute(t, results)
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
