package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Bucket is where a fleet keeps its data.
type Bucket struct {
	URL string
	Env []string // what an agent needs to reach it
	Dir string   // the folder that holds its objects
}

// FileBucket makes an empty file:// bucket.
func FileBucket(t T) Bucket {
	dir := t.TempDir()
	return Bucket{URL: "file://" + dir, Dir: dir}
}

// FirnOptions describes a fleet. The zero value is one agent on a file bucket.
type FirnOptions struct {
	Agents   int
	Bucket   Bucket
	Settings []string // each "key=value", for --set
	Args     []string // more flags for every agent
	Env      []string
	Client   []kgo.Opt // becomes Cluster.ClientOptions
	Secure   bool      // SASL_SSL, with Client logged in as admin
	// Proxied routes peer traffic through proxies, for Cut, Delay and Heal.
	Proxied bool
}

// Firn is a fleet of `firn agent` processes.
type Firn struct {
	*Cluster
	Bucket Bucket

	options FirnOptions
	network network
}

// StartFirn starts a fleet and waits until every agent serves clients.
func StartFirn(t T, options FirnOptions) *Firn {
	t.Helper()
	f := NewFirn(t, options)
	f.Start()
	return f
}

// NewFirn prepares a fleet without starting it.
func NewFirn(t T, options FirnOptions) *Firn {
	t.Helper()
	if options.Bucket.URL == "" {
		options.Bucket = FileBucket(t)
	}
	if options.Secure {
		newSecurity(t).applyToFirn(&options)
	}
	f := &Firn{Cluster: &Cluster{Name: "firn", ClientOptions: options.Client, t: t}, Bucket: options.Bucket, options: options}
	for range max(1, options.Agents) {
		f.AddAgent()
	}
	return f
}

// AddAgent prepares one more agent, with extra flags, for the caller to start.
func (f *Firn) AddAgent(flags ...string) *Node {
	t := f.t
	n := &Node{Address: FreeAddress(t), PeerAddress: FreeAddress(t), HTTPAddress: FreeAddress(t), DataDir: filepath.Join(t.TempDir(), "data")}
	n.LogDir = filepath.Join(n.DataDir, "logs")
	args := []string{
		FirnBinary(t), "agent", "--bucket", f.Bucket.URL, "--data-dir", n.DataDir,
		"--listen", n.Address, "--peer-listen", n.PeerAddress, "--http-listen", n.HTTPAddress,
	}
	for _, setting := range f.options.Settings {
		args = append(args, "--set", setting)
	}
	command := Command{Args: append(append(args, f.options.Args...), flags...)}
	command.Env = append(append(command.Env, f.Bucket.Env...), f.options.Env...)
	n.Process = NewProcess(t, fmt.Sprintf("firn-%d", len(f.network.nodes)+1), command)
	f.network.add(n)
	if f.options.Proxied {
		n.proxy = newProxy(t, n.PeerAddress, f.network.caller)
		n.Command.Args = append(n.Command.Args, "--peer-advertise", n.proxy.Address)
	}
	n.ready = func(ctx context.Context) error {
		_, err := HTTPGet(ctx, "http://"+n.HTTPAddress+"/readyz")
		return err
	}
	f.Nodes = append(f.Nodes, n)
	return n
}

// WaitVoters waits until three agents hold a vote on the metadata, so that the
// fleet can lose any one. All agents must be running.
func (f *Firn) WaitVoters() {
	f.t.Helper()
	Eventually(f.t, "three agents vote", func(context.Context) error {
		voters := 0.0
		for _, n := range f.Nodes {
			voters += n.Metric("firn_metadata_voter")
		}
		if voters != 3 {
			return fmt.Errorf("%v do", voters)
		}
		return nil
	})
}

// Metric sums the samples of an agent's metric that have all the labels, each
// written `name="value"`. It fails the test if the agent has no such sample.
func (n *Node) Metric(name string, labels ...string) (sum float64) {
	n.t.Helper()
	page, err := HTTPGet(n.t.Context(), "http://"+n.HTTPAddress+"/metrics")
	require.NoError(n.t, err)
	found := false
	for line := range strings.Lines(page) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			require.NoError(n.t, err)
			sum, found = sum+value, true
		}
	}
	require.True(n.t, found, "%s has no metric %s%v", n.Name, name, labels)
	return sum
}

// HTTPGet returns a page, or an error unless the status is 200.
func HTTPGet(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
