package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"firn/test/harness"
)

type service struct {
	Entrypoint, Command []string
	Environment         map[string]string
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Target    int
		Published string
	}
	Volumes []struct{ Type, Source, Target string }
}

func (s service) variables() (env []string) {
	for name, value := range s.Environment {
		env = append(env, name+"="+value)
	}
	return env
}

func TestComposeFleetServesClientsAndFeedsTheDashboard(t *testing.T) {
	t.Parallel()
	var compose struct{ Services map[string]service }
	text := command(nil, harness.ToolPath(t, "bin/docker-compose"), "--file", inRepo("localstack/compose.yaml"), "config", "--format", "json").Output(t)
	require.NoError(t, json.Unmarshal([]byte(text), &compose))
	if !inOwnNetwork(t, compose.Services) {
		return
	}
	agents := startServices(t, compose.Services)

	host := connect(t, "localhost:9092", kgo.DefaultProduceTopic("orders"))
	inside := connect(t, "agent-1:19092", kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing"))
	require.ElementsMatch(t, []string{"localhost:9092", "localhost:9093", "localhost:9094"}, brokersSeenBy(t, host))
	require.ElementsMatch(t, []string{"agent-1:19092", "agent-2:19092", "agent-3:19092"}, brokersSeenBy(t, inside))
	created, err := kadm.NewClient(host).CreateTopic(t.Context(), 3, -1, nil, "orders")
	require.NoError(t, err)
	require.EqualValues(t, 3, created.ReplicationFactor)
	awaitPage(t, "http://localhost:9292/")

	queries := append(queriesInUse(t), `count(up{job="firn"} == 1) == 3`)
	harness.Eventually(t, "every query returns data", func(ctx context.Context) error {
		if err := errors.Join(host.ProduceSync(ctx, kgo.StringRecord("order")).FirstErr(), inside.PollFetches(ctx).Err(), inside.CommitUncommittedOffsets(ctx)); err != nil {
			return err
		}
		var err error
		queries = slices.DeleteFunc(queries, func(query string) bool {
			failure := returnsData(ctx, "http://prometheus:9090", query)
			err = errors.Join(err, failure)
			return failure == nil
		})
		return err
	})
	rules, err := harness.HTTPGet(t.Context(), "http://prometheus:9090/api/v1/rules")
	require.NoError(t, err)
	require.Contains(t, rules, `"health":"ok"`)
	require.NotContains(t, rules, `"health":"err"`)
	require.NotContains(t, rules, `"state":"firing"`)

	inside.Close()
	for _, agent := range agents {
		agent.Signal(unix.SIGTERM)
	}
	for _, agent := range agents {
		require.Zero(t, agent.Wait())
	}
}

// inOwnNetwork runs the test again in a loopback-only network namespace, where each service's name has an address.
// It reports whether this is that second run.
func inOwnNetwork(t *testing.T, services map[string]service) bool {
	const marker = "FIRN_TEST_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
		require.NoError(t, err)
		defer unix.Close(socket)
		loopback, err := unix.NewIfreq("lo")
		require.NoError(t, err)
		loopback.SetUint16(unix.IFF_UP)
		require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
		return true
	}
	hosts, last := "127.0.0.1 localhost\n", 0
	for name := range services {
		last++
		hosts += fmt.Sprintf("127.0.1.%d %s\n", last, name)
	}
	hostsFile := filepath.Join(t.TempDir(), "hosts")
	writeFile(t, hostsFile, hosts)
	output := command([]string{marker + "=1", toolsVariable(t), "FIRN_TEST_BIN=" + harness.FirnBinary(t), "http_proxy=", "HTTP_PROXY="},
		"unshare", "--map-root-user", "--net", "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hostsFile,
		os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$").Output(t)
	require.Contains(t, output, "--- PASS: "+t.Name())
	return false
}

// startServices does Docker's part with plain processes, for all but Grafana, and returns the agents.
func startServices(t *testing.T, services map[string]service) (agents []*harness.Process) {
	config := t.TempDir()
	for name, s := range services {
		for _, port := range s.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, "%s asks for no login", name)
		}
		for _, volume := range s.Volumes {
			if volume.Type == "bind" {
				writeFile(t, filepath.Join(config, volume.Target), readFile(t, volume.Source))
			}
		}
	}
	minio := services["minio"]
	start(t, "minio", command(append(minio.variables(), searchFirst(harness.ToolPath(t, "bin")), "HOME="+t.TempDir()),
		append([]string{"env", "--chdir", t.TempDir()}, minio.Entrypoint...)...))
	start(t, "prometheus", command(nil, harness.ToolPath(t, "bin/prometheus"), "--web.listen-address=prometheus:9090",
		"--config.file="+config+"/etc/prometheus/prometheus.yml", "--storage.tsdb.path="+t.TempDir()))
	awaitPage(t, "http://minio:9000/minio/health/cluster")

	names := []string{"agent-1", "agent-2", "agent-3"}
	for _, name := range names {
		s := services[name]
		// The image supplies the program and its data folder.
		agents = append(agents, start(t, name, command(append(s.variables(), "FIRN_DATA_DIR="+t.TempDir()),
			append([]string{harness.FirnBinary(t)}, s.Command...)...)))
		for _, port := range s.Ports {
			publish(t, net.JoinHostPort(port.HostIP, port.Published), fmt.Sprintf("%s:%d", name, port.Target))
		}
	}
	for _, name := range names {
		awaitPage(t, "http://"+name+":9292/readyz")
	}
	command(nil, harness.FirnBinary(t), "cluster", "wait", "--agents", "3", "--timeout", "2m").Output(t)
	return agents
}

func publish(t *testing.T, outside, inside string) {
	listener, err := net.Listen("tcp", outside)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", inside); err == nil {
				go pipe(server, client)
				go pipe(client, server)
			} else {
				client.Close()
			}
		}
	}()
}

func connect(t *testing.T, address string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(address))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func brokersSeenBy(t *testing.T, client *kgo.Client) (addresses []string) {
	brokers, err := kadm.NewClient(client).ListBrokers(t.Context())
	require.NoError(t, err)
	for _, broker := range brokers {
		addresses = append(addresses, fmt.Sprintf("%s:%d", broker.Host, broker.Port))
	}
	return addresses
}
