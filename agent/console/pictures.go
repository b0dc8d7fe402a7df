package console

import (
	"fmt"
	"math/bits"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"firn/agent/status"
)

// Pictures are SVG with sizes as attributes, since the content security policy allows no inline style.

const (
	// thinnestPercent keeps the smallest stretch of a bar visible.
	thinnestPercent = 0.8
	// The chart's time axis grows with the history, from minChartSamples.
	minChartSamples = 30
)

func picture(class, description string, children ...g.Node) g.Node {
	return h.SVG(h.Class(class), h.Role("img"), g.El("title", g.Text(description)), g.Group(children))
}

// bar covers [from, to) of a picture that is whole wide.
func bar(class string, from, to, whole int64) g.Node {
	if to <= from || whole <= 0 {
		return nil
	}
	percent := func(n int64) float64 { return min(100, 100*float64(n)/float64(whole)) }
	width := max(thinnestPercent, percent(to-from))
	return g.El("rect", h.Class(class), g.Attr("x", fmt.Sprintf("%.2f%%", min(percent(from), 100-width))), h.Width(fmt.Sprintf("%.2f%%", width)))
}

func meter(class, description string, part, whole int64) g.Node {
	return picture("meter", description, bar("track", 0, 1, 1), bar(class, 0, part, whole))
}

// tiers draws a log from its oldest offset to its newest: what the leader's disk has above, and the bucket below.
func tiers(s status.Span, wholeOffsets int64) g.Node {
	stretch := func(class string, from, to int64) g.Node { return bar(class, from-s.Start, to-s.Start, wholeOffsets) }
	description := fmt.Sprintf("Of %s: %s on disk, %s in segment objects, %s in tail packs, %s not yet in the bucket",
		plural(s.End-s.Start, "offset"), count(s.End-s.DiskStart), count(s.BucketEnd-s.Start), count(s.SavedEnd-s.BucketEnd), count(s.End-s.SavedEnd))
	return h.Td(h.Class("picture"), picture("tiers", description,
		bar("track", 0, 1, 1), bar("track lower", 0, 1, 1),
		stretch("disk", s.DiskStart, s.End), stretch("objects lower", s.Start, s.BucketEnd),
		stretch("packs lower", s.BucketEnd, s.SavedEnd), stretch("unsaved lower", s.SavedEnd, s.End)))
}

// stacked is all of a topic's partitions as if they were one log.
func stacked(t status.Topic) (sum status.Span) {
	for _, p := range t.Partitions {
		sum.DiskStart += p.DiskStart - p.Start
		sum.BucketEnd += p.BucketEnd - p.Start
		sum.SavedEnd += p.SavedEnd - p.Start
		sum.End += p.End - p.Start
	}
	return sum
}

func key(class, label string) g.Node { return h.Span(h.I(h.Class(class)), g.Text(label)) }

func tiersLegend() g.Node {
	return h.Div(h.Class("legend"), key("disk", "On disk"), key("objects", "Bucket: segments"), key("packs", "Bucket: tail packs"), key("unsaved", "Not yet in the bucket"))
}

// chart draws samples, which come newest first, from right to left.
func chart(samples []sample) g.Node {
	peak := int64(1 << 10)
	for _, s := range samples {
		peak = max(peak, s.Produced, s.Fetched)
	}
	// The scale ends at the next quarter of a power of two.
	quarter := int64(1) << (bits.Len64(uint64(peak)) - 3)
	top := (peak + quarter - 1) / quarter * quarter
	width := max(minChartSamples, len(samples)-1)
	series := func(class string, of func(sample) int64) g.Node {
		var line strings.Builder
		for age, s := range samples {
			fmt.Fprintf(&line, "%d,%.1f ", width-age, 100-100*float64(of(s))/float64(top))
		}
		area := fmt.Sprintf("%d,100 %s%d,100", width, line.String(), width-len(samples)+1)
		return g.El("g", h.Class(class), g.El("polygon", g.Attr("points", area)), g.El("polyline", g.Attr("points", line.String())))
	}
	ago := func(samples int) g.Node { return faint(span(int64(samples)*sampleInterval.Milliseconds()) + " ago") }
	return h.Div(h.Class("chart"),
		h.Div(h.Class("scale"), faint(perSecond(top)), faint(perSecond(top/2)), faint("0")),
		picture("plot", "Bytes produced and fetched each second",
			g.Attr("viewBox", fmt.Sprintf("0 0 %d 100", width)), g.Attr("preserveAspectRatio", "none"),
			g.El("path", h.Class("grid"), g.Attr("d", fmt.Sprintf("M0 0H%[1]dM0 50H%[1]dM0 100H%[1]d", width))),
			series("fetched", func(s sample) int64 { return s.Fetched }), series("produced", func(s sample) int64 { return s.Produced })),
		h.Div(h.Class("times"), ago(width), ago(width/2), faint("now")))
}
