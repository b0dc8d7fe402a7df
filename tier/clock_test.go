package tier

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAClockThatWasAheadHoldsUpNoRollAndNoDeletion(t *testing.T) {
	const ahead = 24 * time.Hour
	w := newWorld(t)
	a := w.leader(keepAll())
	w.pass(ahead)
	a.fill(1, "a")
	a.flush()
	a.fill(1, "b")
	a.flush()
	a.SetStart(1)
	a.settle()
	a.fill(1, "c")
	objects, _ := w.objects(".seg")
	require.Equal(t, 2, objects)

	w.pass(-ahead)
	a.settle()
	require.EqualValues(t, 3, a.Offsets().ManifestEnd)
	require.Empty(t, a.term.Load().cold.Manifest().Garbage)
}
