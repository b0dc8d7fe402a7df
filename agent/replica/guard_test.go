package replica

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/producer"
	"firn/wire/batch"
)

func TestGuardAdmitsOnlyWhatTheCoordinatorWasAskedAbout(t *testing.T) {
	const id = 7
	w, a, _, _ := trio(t)
	p := a.process.partitions[0]
	write := func(b batch.Batch, origin producer.Origin, g Guard) error {
		_, _, err := p.Append(new(Burst), Append{Batch: b, Origin: origin, LeaderEpoch: -1, Guard: g}, w.now)
		return err
	}
	records := func(epoch int16, sequence int32) batch.Batch {
		return batch.Build(batch.Producer{ID: id, Epoch: epoch, BaseSequence: sequence, Transactional: true}, []batch.Record{{}})
	}
	guard := func(epoch int16, sequence int32) Guard {
		g, verify, err := p.Guard(id, epoch, sequence, w.now)
		require.NoError(t, err)
		require.True(t, verify)
		return g
	}
	marker := func(epoch int16) batch.Batch {
		return batch.BuildMarker(batch.Marker{ProducerID: id, ProducerEpoch: epoch}, 0)
	}

	require.ErrorIs(t, write(records(0, 0), producer.FromClient, Guard{}), ErrUnverified)

	first := guard(0, 0)
	require.ErrorIs(t, write(records(0, 1), producer.FromClient, guard(0, 1)), kerr.OutOfOrderSequenceNumber)
	require.NoError(t, write(records(0, 0), producer.FromClient, first))

	overtaken := guard(0, 1)
	require.NoError(t, write(marker(0), producer.FromCoordinator, Guard{}))
	require.ErrorIs(t, write(records(0, 1), producer.FromClient, overtaken), kerr.InvalidTxnState)

	next := guard(1, 0)
	require.NoError(t, write(marker(1), producer.FromCoordinatorV2, Guard{}))
	require.NoError(t, write(records(1, 0), producer.FromClientV2, next), "that marker ended the transaction before")
}
