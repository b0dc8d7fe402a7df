package chaos

import (
	"slices"
	"testing"
)

func TestAFleetSurvivesEachFaultOnce(t *testing.T) {
	leftToLongRuns := []string{"starve", "bucket-slow", "bucket-throttles", "bucket-drops", clockFault}
	names := slices.DeleteFunc(FaultNames(), func(name string) bool { return slices.Contains(leftToLongRuns, name) })
	Run(t, Options{Seed: 1, Faults: names, Plaintext: true})
}
