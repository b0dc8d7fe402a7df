package chaos

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	input  = Partition{"input", 0}
	output = Partition{"output", 0}
	left   = Partition{"ledger", 0}
	right  = Partition{"ledger", 1}
)

func at(offset int64, writer, sequence uint32) Entry { return Entry{ID{writer, sequence}, offset} }

// soundHistory has each legal oddity: unacknowledged writes and transactions in
// doubt that did and did not land, a consumer behind, a replica that evicted.
func soundHistory() *History {
	batches := func() []StoredBatch { return []StoredBatch{{0, 2, 0xa}, {2, 3, 0xb}, {3, 4, 0xc}} }
	return &History{
		Writes: []Write{
			{input, at(0, 1, 1)}, {input, at(1, 1, 2)}, {input, at(unacknowledged, 1, 3)},
			{input, at(unacknowledged, 1, 4)}, {input, at(3, 1, 5)},
		},
		Transactions: []Transaction{
			{Committed, []Write{{left, at(0, 2, 1)}, {right, at(0, 2, 2)}}},
			{Aborted, []Write{{left, at(2, 2, 3)}}},
			{InDoubt, []Write{{left, at(4, 2, 4)}, {right, at(2, 2, 5)}}},
			{InDoubt, []Write{{left, at(6, 2, 6)}, {right, at(4, 2, 7)}}},
		},
		Live: []Logs{{input: {at(0, 1, 1), at(1, 1, 2)}}},
		Final: Logs{
			input:  {at(0, 1, 1), at(1, 1, 2), at(2, 1, 3), at(3, 1, 5)},
			output: {at(0, 1, 1), at(1, 1, 2)},
			left:   {at(0, 2, 1), at(4, 2, 4)},
			right:  {at(0, 2, 2), at(2, 2, 5)},
		},
		Copies:   []Copy{{input, output, 2}},
		Ends:     map[Partition]Ends{input: {4, 4}},
		Replicas: map[Partition][]Replica{input: {{"a", batches()}, {"b", batches()[1:]}}},
	}
}

func TestASoundHistoryPasses(t *testing.T) {
	require.Empty(t, Check(soundHistory()))
}

func TestEachCheckFindsItsFaultAndNoOther(t *testing.T) {
	for _, test := range []struct {
		name  string
		want  Kind
		plant func(h *History)
	}{
		{"acknowledged write is gone", Lost, func(h *History) { h.Final[input] = h.Final[input][:3] }},
		{"wrong offset in the answer", Misplaced, func(h *History) { h.Writes[4].Offset = 0 }},
		{"retry is appended again", Duplicated, func(h *History) { h.Final[input] = append(h.Final[input], at(4, 1, 5)) }},
		{"input is copied twice", Duplicated, func(h *History) { h.Final[output] = append(h.Final[output], at(3, 1, 2)) }},
		{"earlier write lands later", Reordered, func(h *History) { h.Final[input] = append(h.Final[input], at(4, 1, 4)) }},
		{"damaged value", NeverWritten, func(h *History) { h.Final[input][2].ID = damaged }},
		{"record in the wrong partition", NeverWritten, func(h *History) { h.Final[left] = append(h.Final[left], at(8, 1, 1)) }},
		{"uncommitted record was served", Withdrawn, func(h *History) { h.Live[0][input] = append(h.Live[0][input], at(2, 1, 4)) }},
		{"consumer jumps a record", Skipped, func(h *History) { h.Live[0][input] = append(h.Live[0][input], at(3, 1, 5)) }},
		{"consumer goes back", Skipped, func(h *History) { h.Live[0][input] = append(h.Live[0][input], at(0, 1, 1)) }},
		{"other bytes on a replica", ReplicasDiffer, func(h *History) { h.Replicas[input][1].Batches[0].Checksum++ }},
		{"short replica", ReplicasDiffer, func(h *History) { h.Replicas[input][0].Batches = h.Replicas[input][0].Batches[:2] }},
		{"hole in a replica", ReplicasDiffer, func(h *History) { h.Replicas[input][0].Batches = slices.Delete(h.Replicas[input][0].Batches, 1, 2) }},
		{"aborted record shows", AbortedRead, func(h *History) { h.Final[left] = slices.Insert(h.Final[left], 1, at(2, 2, 3)) }},
		{"half of a commit shows", TornTransaction, func(h *History) { h.Final[left] = h.Final[left][1:] }},
		{"half of a doubtful commit shows", TornTransaction, func(h *History) { h.Final[left] = h.Final[left][:1] }},
		{"commit does not show", LostTransaction, func(h *History) { h.Transactions[3].Outcome = Committed }},
		{"stable offset is stuck", HangingTransaction, func(h *History) { h.Ends[left] = Ends{6, 7} }},
		{"offset ran ahead", OffsetWithoutOutput, func(h *History) { h.Copies[0].CommittedOffset = 3 }},
		{"offset fell behind", OutputWithoutOffset, func(h *History) { h.Copies[0].CommittedOffset = 1 }},
		{"producer gave up", ClientError, func(h *History) { h.Complaints = []error{errors.New("out of order")} }},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := soundHistory()
			test.plant(h)
			require.Equal(t, []Kind{test.want}, slices.Collect(maps.Keys(Check(h))))
		})
	}
}

func TestAnAbortedRecordSeenOnlyDuringTheFaultsIsFound(t *testing.T) {
	h := soundHistory()
	h.Live[0][left] = []Entry{at(0, 2, 1), at(2, 2, 3)}
	require.Contains(t, Check(h), AbortedRead)
}

func TestAnyChangedByteDamagesAValue(t *testing.T) {
	id := ID{3, 41}
	require.Equal(t, id, idOf(id.value()))
	for i := range id.value() {
		value := id.value()
		value[i] ^= 1
		require.Equal(t, damaged, idOf(value), "byte %d", i)
	}
}
