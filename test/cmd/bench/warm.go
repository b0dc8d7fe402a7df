package main

import (
	"context"
	"time"
)

// warmUp gets Kafka's produce, replication and fetch paths compiled. It sends tiny batches, since a JVM compiles
// what is called often, until the compilers have had little to do for several rounds in a row.
func warmUp(t *trial) {
	const limit, quietShare, quietRounds = 10 * time.Minute, 0.1, 3
	topic := t.topic(t.plan.partitions)
	p := t.producer(topic, traffic{batchBytes: 2 << 10})
	defer p.Close()
	r := t.read(topic, false)
	defer func() { r.until(p.finish().bytes) }()
	for began, quiet := time.Now(), 0; time.Since(began) < limit; {
		workBefore, compilingBefore, recordsBefore := t.CPU(), t.compilerCPU(), p.records
		ctx, cancel := context.WithTimeout(t.Context(), t.duration)
		p.flood(ctx)
		cancel()
		working, compiling, records := t.CPU()-workBefore, t.compilerCPU()-compilingBefore, p.records-recordsBefore
		share := compiling.Seconds() / (compiling + working).Seconds()
		t.Logf("  warm-up: %d records at %s CPU-µs each, and %.0f%% compiling", records, figure(working.Seconds()*1e6/float64(records)), 100*share)
		if quiet++; share >= quietShare {
			quiet = 0
		}
		if quiet == quietRounds {
			return
		}
	}
	t.Logf("  Kafka is still compiling after %v, so its figures may be worse than it deserves", limit)
}
