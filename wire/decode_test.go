package wire

import (
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives every list two items, and every other field that has a length some bytes.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("text")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0))
		fill(v.Index(1))
	case reflect.Struct:
		for description, value := range v.Fields() {
			if description.IsExported() {
				fill(value)
			}
		}
	}
}

func listItems(v reflect.Value) (items int) {
	switch v.Kind() {
	case reflect.Pointer:
		return listItems(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			items += listItems(v.Field(i))
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			items += 1 + listItems(v.Index(i))
		}
	}
	return items
}

func TestLayoutsAgreeWithKmsgOnEveryVersionOfEveryRequest(t *testing.T) {
	// Only Kafka's brokers send these, which have lists in tagged fields. A layout cannot describe that.
	unserved := []kmsg.Key{kmsg.BrokerHeartbeat}
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		for version, l := range layouts[key]() {
			if slices.Contains(unserved, key) {
				break
			}
			sent, decoded := key.Request(), key.Request()
			fill(reflect.ValueOf(sent).Elem())
			sent.SetVersion(int16(version))
			decoded.SetVersion(int16(version))
			body := sent.AppendTo(nil)
			require.NoError(t, decoded.ReadFrom(body))

			c := entryCounter{Reader: kbin.Reader{Src: body}, flexible: sent.IsFlexible(), limit: maxEntries}
			c.walk(l)
			require.True(t, c.Ok() && len(c.Src) == 0, "%s v%d", key.Name(), version)
			require.GreaterOrEqual(t, c.entries, listItems(reflect.ValueOf(decoded)), "%s v%d", key.Name(), version)
			if !sent.IsFlexible() {
				require.Equal(t, listItems(reflect.ValueOf(decoded)), c.entries, "%s v%d", key.Name(), version)
			}
		}
	}
}

func FuzzNoRequestDecodesToMoreEntriesThanWereCounted(f *testing.F) {
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.SyncGroup, kmsg.DescribeTopicPartitions} {
		request := key.Request()
		fill(reflect.ValueOf(request).Elem())
		request.SetVersion(request.MaxVersion())
		f.Add(key.Int16(), request.MaxVersion(), request.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, key, version int16, body []byte) {
		counted := countEntries(&Header{Key: kmsg.Key(key), Version: version}, body, maxEntries)
		if request := kmsg.RequestForKey(key); request != nil && version >= 0 && version <= request.MaxVersion() && key != kmsg.BrokerHeartbeat.Int16() {
			if request.SetVersion(version); request.ReadFrom(body) == nil {
				require.GreaterOrEqual(t, counted, listItems(reflect.ValueOf(request)))
			}
		}
	})
}

func TestEntriesAreChargedBeforeTheyAreDecoded(t *testing.T) {
	const groupBytes = 2
	groups := func(count int) []byte {
		return requestFrame(kmsg.DescribeGroups, 1, string(binary.BigEndian.AppendUint32(nil, uint32(count)))+strings.Repeat("\x00", groupBytes*count+1))
	}
	charged := make(chan int64, 2)
	_, listener := serve(t, Limits{}, func(r *Request) {
		charged <- r.conn.reservation.bytes.Load()
		r.NoReply()
	})
	c := dial(t, listener)
	send(t, c, groups(2000))
	require.EqualValues(t, 2000*entryBytes, <-charged)
	send(t, c, groups(maxEntries+1))
	requireClosed(t, c)
	require.Empty(t, charged)
}

func TestARequestIsNotClosedAsStalledWhileTheAgentWorksOnIt(t *testing.T) {
	c, began := &Conn{frames: new(FrameReader), sender: new(Sender)}, time.Now()
	c.LoggedIn()
	contended := new(lane)
	contended.waiting.Store(1)
	c.reservation.hold(contended, grant{bytes: 1 << 20})
	verdictAfter := func(d time.Duration) string {
		reason, _ := c.watch.verdict(c, Limits{}, began.Add(d))
		return reason
	}
	require.Empty(t, verdictAfter(0))
	require.Equal(t, "stalled", verdictAfter(2*stallTime))
	c.reservation.agentsTurn.Store(true)
	require.Empty(t, verdictAfter(2*stallTime))
	require.Equal(t, "stalled", verdictAfter(2*handlingTime))
}
