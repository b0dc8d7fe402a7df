package agent_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/agent"
	"firn/agent/agenttest"
	"firn/tier/bucket/buckettest"
)

const patience = 90 * time.Second

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestABadStartNamesItsFixInOneLineAndFoundsNothing(t *testing.T) {
	running := agenttest.Start(t, agenttest.Options{})
	taken := running.Agents[0].Address()
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for want, change := range map[string]func(*agent.Config){
		"another port with --listen":      func(c *agent.Config) { c.Listen = []string{taken} },
		"another port with --peer-listen": func(c *agent.Config) { c.PeerListen = taken },
		"another port with --http-listen": func(c *agent.Config) { c.HTTPListen = taken },
		"in use by another agent":         func(c *agent.Config) { c.DataDir = running.Configs[0].DataDir },
		"that this user can write":        func(c *agent.Config) { c.DataDir = file },
		"pass --data-dir":                 func(c *agent.Config) { c.DataDir = "" },
		"pass --bucket":                   func(c *agent.Config) { c.Bucket = nil },
		"cannot use the bucket":           func(c *agent.Config) { c.Bucket.(*buckettest.Faulty).SetDown(true) },
		"FIRN_ADMIN_PASSWORD for SASL":    func(c *agent.Config) { c.Listen = []string{":0"} },
		"set FIRN_SECRET on every agent":  func(c *agent.Config) { c.PeerListen = "0.0.0.0:0" },
		"too easy to guess":               func(c *agent.Config) { c.Secrets = []string{"secret"} },
		"write HOST:PORT":                 func(c *agent.Config) { c.Listen = []string{"9092"} },
		"cannot be connected to":          func(c *agent.Config) { c.Advertise = []string{"0.0.0.0:9092"} },
		"matches no --listen":             func(c *agent.Config) { c.Advertise = []string{"OUTSIDE=localhost:1"} },
		"have the same name":              func(c *agent.Config) { c.Listen = []string{"a=127.0.0.1:0", " A://127.0.0.1:0 "} },
		"--set":                           func(c *agent.Config) { c.Settings = []string{"num.partitions=none"} },
	} {
		t.Run(want, func(t *testing.T) {
			b := buckettest.New(t)
			config := agent.Config{Bucket: b, DataDir: t.TempDir(), Listen: []string{"127.0.0.1:0"}, PeerListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0"}
			change(&config)
			_, err := agent.Start(within(t, patience), config)
			require.ErrorContains(t, err, want)
			require.NotContains(t, err.Error(), "\n")
			b.SetDown(false)
			_, _, err = b.Get(t.Context(), "cluster.json")
			require.Error(t, err)
		})
	}
}

func get(t *testing.T, address, path string) (status int, body string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}

func TestAnAgentWhoseVotersAreGoneIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{})
	status, _ := get(t, f.Agents[0].HTTPAddress(), "/readyz")
	require.Equal(t, http.StatusOK, status)
	f.Halt(0)

	config := f.Configs[0]
	config.DataDir = t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- agent.Run(ctx, config, time.Millisecond, func(*agent.Agent) {}) }()
	require.Eventually(t, func() bool {
		status, body := get(t, config.HTTPListen, "/readyz")
		return status == http.StatusServiceUnavailable && body == "waiting for the cluster's metadata\n"
	}, patience, 10*time.Millisecond)
	status, _ = get(t, config.HTTPListen, "/healthz")
	require.Equal(t, http.StatusOK, status)
	require.Eventually(t, func() bool {
		_, metrics := get(t, config.HTTPListen, "/metrics")
		return strings.Contains(metrics, "firn_metadata_waiting")
	}, patience, 10*time.Millisecond)

	cancel()
	require.ErrorContains(t, <-ended, "keep the data folder")
	_, err := net.Dial("tcp", config.HTTPListen)
	require.Error(t, err)
}

func TestP9AnAgentWithoutLoginsNeitherJoinsNorResumesASecuredCluster(t *testing.T) {
	t.Parallel()
	f := agenttest.Start(t, agenttest.Options{Configure: func(_ int, c *agent.Config) {
		c.Secrets, c.AdminPassword = []string{"start-test-secret-0123456789abcdefghijklmnop"}, "dummy"
	}})
	forgetful := f.Configs[0]
	forgetful.DataDir, forgetful.AdminPassword = t.TempDir(), ""
	forgetful.Listen, forgetful.PeerListen, forgetful.HTTPListen = []string{"127.0.0.1:0"}, "127.0.0.1:0", "127.0.0.1:0"
	_, err := agent.Start(within(t, patience), forgetful)
	require.ErrorContains(t, err, "FIRN_ADMIN_PASSWORD")

	f.Stop(0)
	forgetful.DataDir, forgetful.Secrets = t.TempDir(), nil
	_, err = agent.Start(within(t, patience), forgetful)
	require.ErrorContains(t, err, "FIRN_ADMIN_PASSWORD")

	// An empty disk resumes only a cluster that is still parked.
	f.Configs[0].DataDir, f.Configs[0].AdminPassword, f.Configs[0].Insecure = t.TempDir(), "", true
	f.Restart(0)
}
