// Command chaos runs three Firn agents on MinIO under load and faults, and
// exits 1 if they break a promise.
package main

import (
	"flag"
	"math/rand/v2"
	"strings"
	"time"

	"firn/test/chaos"
	"firn/test/harness"
)

func main() {
	var o chaos.Options
	flag.Uint64Var(&o.Seed, "seed", 0, "repeat the faults of an earlier run (default: random)")
	flag.DurationVar(&o.Duration, "duration", 5*time.Minute, "how long to inject faults; 0 injects each once")
	flag.IntVar(&o.Rate, "rate", chaos.DefaultRate, "about how many records a second the plain producers write; the other writers keep in proportion")
	flag.BoolVar(&o.Plaintext, "plaintext", false, "run without TLS and SASL")
	flag.BoolVar(&o.Kafka, "kafka", false, "run Apache Kafka in place of Firn, under the faults that it survives")
	faults := flag.String("faults", "", "some of "+strings.Join(chaos.FaultNames(), ",")+" (default: all)")
	flag.Parse()
	o.Faults = strings.Fields(strings.ReplaceAll(*faults, ",", " "))
	if o.Seed == 0 {
		o.Seed = 1 + rand.Uint64N(1e9)
	}
	harness.Main(func(t harness.T) { chaos.Run(t, o) })
}
