package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// metric is a kind of figure, named with its unit.
type metric struct {
	name         string
	moreIsBetter bool
}

var (
	megabytesPerSecond  = metric{"MB/s", true}
	operationsPerSecond = metric{"operations/s", true}
	cpuPerGigabyte      = metric{name: "broker CPU-s/GB"}
	cpuPerOperation     = metric{name: "broker CPU-µs/operation"}
	cpuPercent          = metric{name: "broker CPU, % of a core"}
	memory              = metric{name: "broker memory, MiB"}
	timeTaken           = metric{name: "time, ms"}
	storedPercent       = metric{name: "bytes in the bucket, % of those sent"}
	requestsPerGigabyte = metric{name: "bucket requests/GB"}
	shareOfHotRate      = metric{"MB/s, % of that from disk", true}
	commitP50           = metric{name: "commit p50, ms"}
	commitP99           = metric{name: "commit p99, ms"}
	p50                 = metric{name: "p50, ms"}
	p99                 = metric{name: "p99, ms"}
	p999                = metric{name: "p99.9, ms"}
)

// table holds every measurement, in the order first seen.
type table struct{ lines []*line }

type line struct {
	title  string
	metric metric
	values map[string][]float64 // by contender
}

func (t *table) add(title string, m metric, contender string, value float64) {
	i := slices.IndexFunc(t.lines, func(l *line) bool { return l.title == title && l.metric == m })
	if i < 0 {
		i = len(t.lines)
		t.lines = append(t.lines, &line{title, m, map[string][]float64{}})
	}
	values := t.lines[i].values
	values[contender] = append(values[contender], value)
	slices.Sort(values[contender])
}

func (t *table) String() string {
	var out strings.Builder
	out.WriteString("| Row | Measure | Kafka | Firn | Firn's advantage |\n|---|---|--:|--:|--:|\n")
	for i, l := range t.lines {
		title := l.title
		if i > 0 && t.lines[i-1].title == title {
			title = ""
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s | %s |\n", title, l.metric.name, spread(l.values[kafka]), spread(l.values[firn]), l.advantage())
	}
	return out.String()
}

// ratio is above 1 where Firn is better, whichever way the metric points.
func (l *line) ratio() (ratio float64, compared bool) {
	if len(l.values[kafka]) == 0 || len(l.values[firn]) == 0 {
		return 0, false
	}
	above, below := median(l.values[kafka]), median(l.values[firn])
	if l.metric.moreIsBetter {
		above, below = below, above
	}
	return above / below, below != 0
}

func (l *line) advantage() string {
	if ratio, compared := l.ratio(); compared {
		return fmt.Sprintf("%.2f×", ratio)
	}
	return "-"
}

func spread(sorted []float64) string {
	switch len(sorted) {
	case 0:
		return "-"
	case 1:
		return figure(sorted[0])
	}
	return fmt.Sprintf("%s (%s to %s)", figure(median(sorted)), figure(sorted[0]), figure(sorted[len(sorted)-1]))
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// quantile is by nearest rank.
func quantile[V any](sorted []V, q float64) V {
	return sorted[int(math.Ceil(q*float64(len(sorted))))-1]
}

// figure keeps three significant digits, and all before the point.
func figure(v float64) string {
	if v <= 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}
