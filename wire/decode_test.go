package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEmptyEntriesAreChargedForWhatTheyDecodeTo(t *testing.T) {
	const roomEntries = 10_000
	server := &Server{budget: newBudget(2 * roomEntries * entryBytes)}
	decode := func(message kmsg.Request) (*reservation, error) {
		r := &Request{Header: Header{Version: message.GetVersion()}, Body: message.AppendTo(nil), conn: &Conn{server: server}}
		return &r.conn.reservation, r.Decode(kmsg.RequestForKey(message.Key()))
	}
	keys := func(count int) kmsg.Request {
		return &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, count)}
	}
	tagged := &kmsg.DescribeTopicPartitionsRequest{Topics: make([]kmsg.DescribeTopicPartitionsRequestTopic, 1000)}
	for i := range tagged.Topics {
		tagged.Topics[i].UnknownTags.Set(7, nil)
	}

	held, err := decode(keys(roomEntries - 2000))
	require.NoError(t, err)
	for _, message := range []kmsg.Request{keys(3000), tagged} {
		_, err = decode(message)
		require.ErrorContains(t, err, "queued.max.request.bytes")
	}
	_, err = decode(&kmsg.SyncGroupRequest{GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: make([]byte, 1<<20)}}})
	require.NoError(t, err, "bytes are not entries")

	held.release()
	_, err = decode(keys(maxEntries + 1))
	require.ErrorContains(t, err, "send smaller ones")
	_, err = decode(tagged)
	require.NoError(t, err)
}
