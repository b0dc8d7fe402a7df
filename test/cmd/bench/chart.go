package main

import (
	"fmt"
	"html"
	"math"
	"slices"
)

// panel is one column of the chart.
type panel struct {
	title   string
	metrics []metric
	goal    float64
}

var panels = []panel{
	{"Speed", []metric{megabytesPerSecond, operationsPerSecond, timeTaken}, 2},
	{"Broker CPU", []metric{cpuPerGigabyte, cpuPerOperation, cpuPercent}, 2},
	{"p99", []metric{p99}, 2},
	{"Memory", []metric{memory}, 10},
}

const (
	labelPixels, panelPixels, linePixels, headPixels = 400, 170, 22, 56
	// A bar's length is logarithmic. It starts at parity, and points left where Kafka is better.
	parityPixels, doublingPixels = 30, 20
)

func barPixels(ratio float64) float64 { return doublingPixels * min(max(math.Log2(ratio), -1.5), 4.5) }

// chart draws Firn's advantage in each row that ran on both brokers.
func (t *table) chart() []byte {
	var titles []string
	var bars []byte
	for _, l := range t.lines {
		column := slices.IndexFunc(panels, func(p panel) bool { return slices.Contains(p.metrics, l.metric) })
		ratio, compared := l.ratio()
		if column < 0 || !compared {
			continue
		}
		if !slices.Contains(titles, l.title) {
			titles = append(titles, l.title)
		}
		x, y := float64(labelPixels+column*panelPixels+parityPixels), headPixels+slices.Index(titles, l.title)*linePixels
		colour, length := "#2b6cb0", barPixels(ratio)
		if ratio < panels[column].goal {
			colour = "#dd8a2e"
		}
		bars = fmt.Appendf(bars, `<rect x="%.0f" y="%d" width="%.0f" height="14" fill="%s"/><text x="%.0f" y="%d">%.1f×</text>`+"\n",
			x+min(length, 0), y, math.Abs(length), colour, x+max(length, 0)+4, y+11, ratio)
	}
	height := headPixels + len(titles)*linePixels
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="8" y="18" font-weight="bold">Firn's advantage over Kafka, on a logarithmic scale. Orange is short of the goal.</text>
`, labelPixels+len(panels)*panelPixels, height)
	for column, p := range panels {
		x := labelPixels + column*panelPixels + parityPixels
		svg = fmt.Appendf(svg, `<text x="%d" y="44">%s (goal %g×)</text><path d="M%[1]d %[4]dV%d" stroke="gray"/>`+"\n", x, p.title, p.goal, headPixels-4, height)
	}
	for i, title := range titles {
		svg = fmt.Appendf(svg, `<text x="8" y="%d">%s</text>`+"\n", headPixels+i*linePixels+11, html.EscapeString(title))
	}
	return append(append(svg, bars...), "</svg>\n"...)
}
