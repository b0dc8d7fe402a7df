package main

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// execute measures row after row. Neighbouring rows of one setup share its clusters, so that Kafka is warmed up once.
func (p *plan) execute(t harness.T, results *journal) {
	for rest := p.rows; len(rest) > 0 && p.runs > 0; {
		n := 1
		for n < len(rest) && rest[n].setup == rest[0].setup {
			n++
		}
		attempt(t, "setting up for "+rest[0].name, func(t harness.T) { p.runRows(t, rest[:n], results) })
		rest = rest[n:]
	}
}

// attempt lets the other measurements go on after one has failed.
func attempt(t harness.T, what string, body func(harness.T)) {
	if !harness.Run(t.Context(), body) {
		t.Errorf("%s failed; its figures are incomplete", what)
	}
	require.NoError(t, t.Context().Err())
}

// runRows gives load to one contender at a time, and has them swap places in every run.
func (p *plan) runRows(t harness.T, rows []row, results *journal) {
	shared := rows[0].setup
	order := slices.DeleteFunc(slices.Clone(p.contenders), func(name string) bool { return name == kafka && shared.minio })
	clusters := map[string]*contender{}
	for _, name := range order {
		if !shared.unstarted {
			clusters[name] = shared.prepare(t, name)
			if name == kafka && p.warmUp > 0 {
				p.try(t, clusters[name], p.warmUp, nil, warmUp)
			}
		}
	}
	for _, r := range rows {
		for run := range p.runs {
			turns := slices.Clone(order)
			if run%2 == 1 {
				slices.Reverse(turns)
			}
			for _, name := range turns {
				t.Logf("%s %s, run %d of %d: %s", time.Now().Format(time.TimeOnly), r.name, run+1, p.runs, name)
				attempt(t, r.name+" on "+name, func(t harness.T) {
					c := clusters[name]
					if shared.unstarted {
						c = shared.prepare(t, name)
					}
					if run == 0 {
						c.expectedBytes = p.maxBytes
					}
					if run == 0 && p.warmUp > 0 && !r.once && !shared.unstarted {
						p.try(t, c, p.warmUp, nil, r.run)
					}
					p.try(t, c, p.duration, func(m metric, value float64) {
						t.Logf("  %-20s %10s %s", r.name, figure(value), m.name)
						results.record(t, r.title(), m, name, value)
					}, r.run)
				})
			}
		}
	}
}
