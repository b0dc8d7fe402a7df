package chaos

import "testing"

func TestAFleetSurvivesEachFaultOnce(t *testing.T) {
	Run(t, Options{Seed: 1})
}
