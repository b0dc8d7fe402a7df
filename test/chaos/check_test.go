package chaos

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	input    = Partition{"input", 0}
	output   = Partition{"output", 0}
	left     = Partition{"ledger", 0}
	right    = Partition{"ledger", 1}
	table    = Partition{tableTopic, 0}
	expiring = Partition{expiringTopic, 0}
	began    = time.Unix(1_800_000_000, 0)
)

func at(offset int64, writer, sequence uint32) Entry { return Entry{ID{writer, sequence}, offset} }

// aged is written a second after the record before it.
func aged(p Partition, offset int64, key string, tombstone bool) Aged {
	return Aged{Write{p, at(offset, 3, uint32(offset))}, key, tombstone, began.UnixMilli() + 1000*offset}
}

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
		AgingWrites: []Aged{
			aged(table, 0, "kept", false), aged(table, 1, "gone", false), aged(table, 2, "gone", true), aged(table, 3, "kept", false),
			aged(table, 4, "going", false), aged(table, 5, "going", true),
			aged(expiring, 0, "", false), aged(expiring, 1, "", false), aged(expiring, 2, "", false),
		},
		AgingFinal: []Aged{
			aged(table, 3, "kept", false), aged(table, 4, "going", false), aged(table, 5, "going", true), aged(expiring, 1, "", false), aged(expiring, 2, "", false),
		},
		Starts:   []Start{{expiring, 1, began.Add(retention)}},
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
		{"compaction takes the latest value", KeyLost, func(h *History) { h.AgingFinal = h.AgingFinal[1:] }},
		{"compaction keeps the wrong value", KeyLost, func(h *History) { h.AgingFinal[0] = h.AgingWrites[0] }},
		{"tombstone goes before its value", KeyResurrected, func(h *History) { h.AgingFinal = slices.Delete(h.AgingFinal, 2, 3) }},
		{"aborted update shows", Reappeared, func(h *History) { h.AgingFinal = append(h.AgingFinal, aged(table, 9, "kept", false)) }},
		{"retention leaves a hole", Lost, func(h *History) { h.AgingFinal = h.AgingFinal[:4] }},
		{"retention is early", ExpiredEarly, func(h *History) { h.Starts[0].Offset++ }},
		{"retention is early, long after a clock was ahead", ExpiredEarly, func(h *History) {
			h.Starts[0].Offset++
			h.ClocksAhead = []Period{{began.Add(-time.Minute), began}}
		}},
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

func TestAClockThatWasAheadExcusesEarlyRetention(t *testing.T) {
	h := soundHistory()
	h.Starts[0].Offset++
	h.ClocksAhead = []Period{{began, began.Add(2 * time.Second)}}
	require.Empty(t, Check(h))
}

func TestOnlyALatestValueMayStayForLong(t *testing.T) {
	final := soundHistory().AgingFinal
	require.Zero(t, overdue(final, began.Add(retention)))
	require.Equal(t, len(final)-1, overdue(final, began.Add(time.Hour)))
}

func TestGrowthOfAnyResourceIsNotFlat(t *testing.T) {
	before := usage{}
	for name := range allowances {
		before[name] = 100
	}
	require.NoError(t, before.growthSince(before))
	for name := range allowances {
		after := maps.Clone(before)
		after[name] = 160
		require.ErrorContains(t, after.growthSince(before), name)
	}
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
