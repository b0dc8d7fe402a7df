package api_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent"
	"firn/agent/agenttest"
	"firn/wire/batch"
)

// panicLog keeps the first line of an agent's log that tells of a panic, which the agent itself survives.
type panicLog struct{ line atomic.Pointer[string] }

func (l *panicLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("panicked")) {
		l.line.CompareAndSwap(nil, new(string(line)))
	}
	return len(line), nil
}

// populate gives every list one entry and every name the value "t", so that a request reaches the depths of its handler.
func populate(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("t")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetBytes(batch.Build(batch.NoProducer, []batch.Record{{Key: []byte("t")}}))
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		populate(v.Index(0))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				populate(value)
			}
		}
	}
}

// FuzzRequests sends any body, as any request, to a running agent. Requests change what later ones find,
// so an input that fails may need those before it: the panic's stack is the evidence.
func FuzzRequests(f *testing.F) {
	var log panicLog
	fleet := agenttest.Start(f, agenttest.Options{
		Settings:  []string{"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"},
		Configure: func(_ int, config *agent.Config) { config.Logger = slog.New(slog.NewTextHandler(&log, nil)) },
	})
	client := fleet.Client(kgo.AllowAutoTopicCreation(), kgo.TransactionalID("t"))
	require.NoError(f, client.BeginTransaction())
	require.NoError(f, client.ProduceSync(f.Context(), &kgo.Record{Topic: "t"}).FirstErr())
	_, err := kadm.NewClient(client).FetchOffsets(f.Context(), "t")
	require.NoError(f, err)
	address := fleet.Agents[0].Address()
	for _, api := range agenttest.Dial(f, address).Do(kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse).ApiKeys {
		// Later inputs need the topic.
		if api.ApiKey == kmsg.DeleteTopics.Int16() {
			continue
		}
		for _, version := range []int16{api.MinVersion, api.MaxVersion} {
			request := kmsg.RequestForKey(api.ApiKey)
			populate(reflect.ValueOf(request).Elem())
			request.SetVersion(version)
			f.Add(uint8(api.ApiKey), uint8(version), request.AppendTo(nil))
		}
	}
	f.Fuzz(func(t *testing.T, key, version uint8, body []byte) {
		header := []byte{0, key, 0, version, 0, 0, 0, 1, 0, 0}
		if request := kmsg.RequestForKey(int16(key)); request != nil {
			if request.SetVersion(int16(version)); request.IsFlexible() {
				header = append(header, 0)
			}
		}
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.(*net.TCPConn).SetLinger(0)) // or the ports would run out
		// A request may rightly wait, or get no answer.
		conn.SetDeadline(time.Now().Add(100 * time.Millisecond))
		_, _ = conn.Write(append(append(binary.BigEndian.AppendUint32(nil, uint32(len(header)+len(body))), header...), body...))
		_, _ = io.ReadFull(conn, make([]byte, 8))
		if line := log.line.Load(); line != nil {
			t.Fatal(*line)
		}
	})
}
