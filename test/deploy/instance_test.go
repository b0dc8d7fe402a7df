package deploy

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// instance stands in for an EC2 instance: a folder for its disk, a loopback address, and one
// server that plays the metadata service, Auto Scaling and systemd.
type instance struct {
	t             *testing.T
	root, address string
	env           []string
	units         map[string]*harness.Process

	mu       sync.Mutex
	metadata map[string]string
	// calls holds what Auto Scaling was told, such as "RecordLifecycleActionHeartbeat join".
	calls []string
	// refreshing says whether the group is in an instance refresh.
	refreshing bool
	// killOnStop makes the next stop of the agent fail.
	killOnStop bool
}

const metadataToken = "token"

// newInstance takes the variables that lead the AWS CLI to the emulator.
func newInstance(t *testing.T, cloud []string, zone string) *instance {
	in := &instance{
		t: t, root: t.TempDir(), refreshing: true,
		address: fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254)),
	}
	in.metadata = map[string]string{
		"instance-id": "i-0123456789abcdef0", "local-ipv4": in.address, "placement/availability-zone-id": zone,
		"autoscaling/target-lifecycle-state": "InService",
	}
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, metadataToken) })
	mux.HandleFunc("GET /latest/meta-data/{key...}", in.serveMetadata)
	mux.HandleFunc("POST /{$}", in.serveAutoScaling)
	mux.HandleFunc("POST /systemctl", in.serveSystemctl)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	bin := filepath.Join(in.root, "usr/bin")
	writeFile(t, bin+"/systemctl", "#!/bin/sh\nexec curl -sSf --noproxy '*' --data-urlencode \"args=$*\" "+server.URL+"/systemctl\n")
	in.env = slices.Concat(cloud, []string{
		searchFirst(bin, harness.ToolPath(t, "bin")), "INSTANCE_ROOT=" + in.root,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + server.URL, "AWS_ENDPOINT_URL_AUTO_SCALING=" + server.URL,
	})
	in.units = map[string]*harness.Process{}
	for _, unit := range []string{"firn.service", "firn-lifecycle.service"} {
		in.units[unit] = harness.NewProcess(t, zone+"-"+unit, harness.Command{})
	}
	return in
}

func (in *instance) agent() *harness.Process { return in.units["firn.service"] }

func (in *instance) boot(userData string) harness.Result {
	// The script must have no way to a real machine that the stand-ins leave open.
	require.Equal(in.t, 1, strings.Count(userData, "//169.254"))
	require.Contains(in.t, userData, "${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254")
	require.Contains(in.t, userData, `cd "${INSTANCE_ROOT:-}/"`)
	require.Contains(in.t, userData, "root=${INSTANCE_ROOT:-}\n")
	script := filepath.Join(in.root, "user-data")
	writeFile(in.t, script, userData)
	return command(in.env, "bash", script).Try(in.t)
}

func (in *instance) change(edit func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	edit()
}

func (in *instance) called(call string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Contains(in.calls, call)
}

func (in *instance) await(what string, happened func() bool) {
	in.t.Helper()
	harness.Eventually(in.t, what, func(context.Context) error {
		if !happened() {
			return fmt.Errorf("not on %s", in.agent().Name)
		}
		return nil
	})
}

func (in *instance) awaitCall(call string) {
	in.t.Helper()
	in.await(call, func() bool { return in.called(call) })
}

func (in *instance) serveMetadata(w http.ResponseWriter, r *http.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch value, ok := in.metadata[r.PathValue("key")]; {
	case r.Header.Get("X-aws-ec2-metadata-token") != metadataToken:
		w.WriteHeader(http.StatusUnauthorized)
	case !ok:
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, value)
	}
}

func (in *instance) serveAutoScaling(w http.ResponseWriter, r *http.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	action := r.FormValue("Action")
	call := strings.TrimSpace(strings.Join([]string{action, r.FormValue("LifecycleHookName"), r.FormValue("LifecycleActionResult")}, " "))
	in.calls = append(in.calls, call)
	if call == drained && (in.agent().Running() || in.agent().Wait() != 0) {
		in.t.Errorf("%s was given up before it had drained", in.agent().Name)
	}
	refreshes := "<member><Status>Successful</Status><EndTime>2020-01-01T00:00:00Z</EndTime></member>"
	if in.refreshing {
		refreshes += "<member><Status>InProgress</Status></member>"
	}
	fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><InstanceRefreshes>%s</InstanceRefreshes></%[1]sResult></%[1]sResponse>", action, refreshes)
}

func (in *instance) serveSystemctl(w http.ResponseWriter, r *http.Request) {
	switch args := r.FormValue("args"); args {
	case "daemon-reload":
	case "enable --now firn.service firn-lifecycle.service":
		in.startUnit("firn.service")
		in.startUnit("firn-lifecycle.service")
	case "start firn.service":
		in.startUnit("firn.service")
	case "stop firn.service":
		in.change(func() {
			if in.killOnStop {
				in.killOnStop = false
				in.agent().Kill()
			}
		})
		in.agent().Terminate()
	case "show --value --property ExecMainCode firn.service":
		const exited, killed = 1, 2
		fmt.Fprintln(w, map[bool]int{true: exited, false: killed}[in.agent().Wait() >= 0])
	case "show --value --property ExecMainStatus firn.service":
		fmt.Fprintln(w, in.agent().Wait())
	default:
		in.t.Errorf("unexpected: systemctl %s", args)
		w.WriteHeader(http.StatusBadRequest)
	}
}

// startUnit follows the unit's ExecStart, Environment and EnvironmentFile, with their paths under the instance's folder.
func (in *instance) startUnit(name string) {
	c := harness.Command{Env: slices.Clone(in.env)}
	for line := range strings.Lines(readFile(in.t, filepath.Join(in.root, "etc/systemd/system", name))) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key {
		case "ExecStart":
			c.Args = strings.Fields(value)
			c.Args[0] = filepath.Join(in.root, "usr/bin", c.Args[0])
		case "Environment":
			c.Env = append(c.Env, strings.Fields(strings.ReplaceAll(value, "=/", "="+in.root+"/"))...)
		case "EnvironmentFile":
			for _, pair := range regexp.MustCompile(`(?m)^(\w+)='([^']*)'$`).FindAllStringSubmatch(readFile(in.t, in.root+value), -1) {
				c.Env = append(c.Env, pair[1]+"="+pair[2])
			}
		}
	}
	in.units[name].Command = c
	in.units[name].Launch()
}
