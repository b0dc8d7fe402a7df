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
func attempt(t harness.T, what string, body func(harness.T)) (ok bool) {
	if ok = harness.Run(t.Context(), body); !ok {
		t.Errorf("%s failed; its figures are incomplete", what)
	}
	require.NoError(t, t.Context().Err())
	return ok
}

// runRows gives load to one contender at a time.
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
		p.runRow(t, r, slices.DeleteFunc(slices.Clone(order), func(name string) bool { return name == kafka && r.firnOnly }), clusters, results)
		for name, c := range clusters {
			attempt(t, "cleaning up after "+r.name+" on "+name, func(t harness.T) { p.try(t, c, 0, nil, (*trial).dropKept) })
		}
	}
}

// runRow has the contenders swap places in every run. One that fails gets no more turns.
func (p *plan) runRow(t harness.T, r row, order []string, clusters map[string]*contender, results *journal) {
	for run := range p.runs {
		var going []string
		for _, name := range order {
			t.Logf("%s %s, run %d of %d: %s", time.Now().Format(time.TimeOnly), r.name, run+1, p.runs, name)
			ok := attempt(t, r.name+" on "+name, func(t harness.T) {
				c := clusters[name]
				if r.setup.unstarted {
					c = r.setup.prepare(t, name)
				}
				if run == 0 {
					c.expectedBytes = p.maxBytes
				}
				if run == 0 && p.warmUp > 0 && !r.once && !r.setup.unstarted {
					p.try(t, c, p.warmUp, nil, r.run)
				}
				p.try(t, c, p.duration, func(m metric, value float64) {
					t.Logf("  %-20s %10s %s", r.name, figure(value), m.name)
					results.record(t, r.title(), m, name, value)
				}, r.run)
			})
			if ok {
				going = slices.Insert(going, 0, name)
			}
		}
		order = going
	}
}
