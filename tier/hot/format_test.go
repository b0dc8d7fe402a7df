package hot

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/producer"
)

func withChecksum(body []byte) []byte {
	return binary.BigEndian.AppendUint32(body[:len(body):len(body)], checksum(body))
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	_, err := decodeState(withChecksum([]byte(stateMagic + "\x02")))
	require.ErrorContains(t, err, "FRNS format version 2 was written by a newer Firn")
	require.False(t, unusable(err), "recovery must not drop it as damaged")
}

func FuzzStateAndHistory(f *testing.F) {
	h := newHistory()
	h.epochs = Epochs{{1, 0}, {4, 9}}
	for _, seed := range [][]byte{h.encode(), state{summary{End: 9}, []producer.Aborted{{ProducerID: 1}}, h.encode()}.encode()} {
		f.Add(seed[:len(seed)-4])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		data := withChecksum(body)
		if s, err := decodeState(data); err == nil {
			require.Equal(t, data, s.encode())
		}
		if h, err := decodeHistory(data); err == nil {
			again, err := decodeHistory(h.encode())
			require.NoError(t, err)
			require.Equal(t, h.epochs, again.epochs)
		}
	})
}
