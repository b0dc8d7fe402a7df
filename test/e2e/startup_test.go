package e2e_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// requireRefusal runs an agent that must stop with one line naming the cause and the fix.
func requireRefusal(t *testing.T, agent harness.Command, cause, fix string) {
	t.Helper()
	result := agent.Try(t)
	output := strings.TrimSpace(result.Stdout + result.Stderr)
	require.Positive(t, result.ExitCode, output)
	require.NotContains(t, output, "\n")
	require.Regexp(t, "(?i)"+cause, output)
	require.Regexp(t, "(?i)"+fix, output)
	require.NotContains(t, output, harness.SecretKey)
}

func agentOn(t *testing.T, bucket harness.Bucket, env ...string) harness.Command {
	return harness.NewFirn(t, harness.FirnOptions{Bucket: bucket, Env: env}).Nodes[0].Command
}

// carelessStore is an S3 server that ignores the conditions on a write.
func carelessStore(t *testing.T, bucket string) (address string) {
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket(bucket))
	s3 := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("If-Match")
		r.Header.Del("If-None-Match")
		s3.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestAnUnusableBucketStopsAFirstStart(t *testing.T) {
	minio := harness.StartMinIO(t)
	for _, sdk := range []harness.SDK{harness.AWSSDK, harness.MinIOSDK} {
		t.Run(string(sdk)+" missing", func(t *testing.T) {
			requireRefusal(t, agentOn(t, sdk.Bucket(minio.Address, "absent")), "absent.*not exist", "create")
		})
		t.Run(string(sdk)+" unreachable", func(t *testing.T) {
			requireRefusal(t, agentOn(t, sdk.Bucket(harness.FreeAddress(t), "any")), "reach", "check")
		})
		t.Run(string(sdk)+" forbidden", func(t *testing.T) {
			requireRefusal(t, agentOn(t, minio.NewBucket(sdk), "AWS_ACCESS_KEY_ID=stranger"), "denied|refuse|forbid", "AWS_ACCESS_KEY_ID|credentials")
		})
		t.Run(string(sdk)+" S3 ignores conditions", func(t *testing.T) {
			requireRefusal(t, agentOn(t, sdk.Bucket(carelessStore(t, "careless"), "careless")), "conditional", "upgrade|use ")
		})
	}
}

func TestAPortInUseStopsAStart(t *testing.T) {
	for _, flag := range []string{"--listen", "--peer-listen", "--http-listen"} {
		t.Run(flag, func(t *testing.T) {
			agent := agentOn(t, harness.Bucket{})
			address := agent.Args[slices.Index(agent.Args, flag)+1]
			taken, err := net.Listen("tcp", address)
			require.NoError(t, err)
			defer taken.Close()
			requireRefusal(t, agent, address+".*in use", flag)
		})
	}
}

func TestADataFolderInUseStopsAStartAndSparesItsOwner(t *testing.T) {
	f := harness.StartFirn(t, harness.FirnOptions{})
	f.CreateTopic("kept", 1)
	write(t, f.Cluster, "kept", []string{"before"})
	requireRefusal(t, f.AddAgent("--data-dir", f.Nodes[0].DataDir).Command, "in use|using", "--data-dir")
	write(t, f.Cluster, "kept", []string{"after"})
	require.Equal(t, []string{"before", "after"}, read(t, f.Cluster, "kept", 2))
}

func TestAnAgentRefusesToListenOffLoopbackUnlessInsecure(t *testing.T) {
	agent := agentOn(t, harness.Bucket{})
	agent.Args[slices.Index(agent.Args, "--listen")+1] = "0.0.0.0:9092"
	// In a network namespace of its own, in case it does listen.
	agent.Args = append([]string{"unshare", "--map-root-user", "--net"}, agent.Args...)
	requireRefusal(t, agent, "0.0.0.0", "--insecure")
}

func TestFirnDevSaysWhereItIsAndKeepsDataOverARestart(t *testing.T) {
	address, dir := harness.FreeAddress(t), t.TempDir()
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	dev := harness.NewProcess(t, "dev", harness.Command{Args: []string{harness.FirnBinary(t), "dev", "--port", port, "--data-dir", dir}})
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.AllowAutoTopicCreation())
	require.NoError(t, err)
	defer client.Close()
	for offset := range int64(2) {
		dev.Launch()
		harness.Eventually(t, "it answers", func(ctx context.Context) error {
			require.True(t, dev.Running())
			return client.Ping(ctx)
		})
		record := &kgo.Record{Topic: "greetings", Value: []byte("hello")}
		require.NoError(t, client.ProduceSync(patiently(t), record).FirstErr())
		require.Equal(t, offset, record.Offset)
		require.Zero(t, dev.Terminate())
	}
	require.Contains(t, dev.Log(), ":"+port)
	require.Contains(t, dev.Log(), dir)
}

func TestAnIdleAgentFitsIn64MiBAndAnswersItsProbes(t *testing.T) {
	f := harness.StartFirn(t, harness.FirnOptions{})
	f.CreateTopic("first", 1)
	write(t, f.Cluster, "first", []string{"hello"})
	require.Less(t, f.ResidentBytes(), int64(64<<20))
	_, err := harness.HTTPGet(patiently(t), "http://"+f.Nodes[0].HTTPAddress+"/healthz")
	require.NoError(t, err)
	require.Positive(t, f.Nodes[0].Metric("firn_bucket_requests_total", `op="put"`))
}
