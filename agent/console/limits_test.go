package console_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/agent/agenttest"
	"firn/tier/bucket/buckettest"
)

func TestACrowdOfSilentConnectionsKeepsNobodyOut(t *testing.T) {
	t.Parallel()
	address := agenttest.Start(t, agenttest.Options{}).Agents[0].HTTPAddress()
	var crowd []net.Conn
	for range 513 {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		crowd = append(crowd, conn)
	}
	browser{t, "http://" + address, http.DefaultClient}.shows("/", "Agents serving 1 of 1")
	// Sooner than the 10 s after which a silent connection is closed anyway.
	require.NoError(t, crowd[0].SetReadDeadline(time.Now().Add(5*time.Second)))
	_, err := crowd[0].Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestPagesPastTheLimitsAreRefusedWhileTheBucketHangsAndWorkAfterwards(t *testing.T) {
	t.Parallel()
	const visitors = 12
	f := agenttest.Start(t, agenttest.Options{Settings: fewInternalPartitions})
	client, b := f.Client(), browser{t, "http://" + f.Agents[0].HTTPAddress(), http.DefaultClient}
	createTopic(t, client, "log", 1, 1, map[string]*string{"local.retention.ms": new("1")})
	produce(t, client, numbered("log", 0, 5)...)
	require.NoError(t, f.Agents[0].Replicas().Flush(t.Context()))
	b.shows("/topic?name=log", "0 on disk, 5 in segment objects")

	hanging, release := context.WithCancel(t.Context())
	defer release()
	f.Bucket.SetHook(func(_ context.Context, call buckettest.Call, do func() error) error {
		if call.Op == buckettest.ReadAt {
			<-hanging.Done()
		}
		return do()
	})
	statuses := make(chan int, visitors)
	for range visitors {
		go func() {
			status, _ := b.get("/records?topic=log")
			statuses <- status
		}()
	}
	b.shows("/metrics", "firn_produced_bytes_total")
	require.Equal(t, http.StatusServiceUnavailable, <-statuses)
	release()
	for range visitors - 1 {
		require.Contains(t, []int{http.StatusOK, http.StatusServiceUnavailable}, <-statuses)
	}
	requireNumbers(t, b.shows("/records?topic=log"), 0, 5)
}
