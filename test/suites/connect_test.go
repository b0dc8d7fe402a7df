//go:build suites

package suites_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

func TestDistributedConnectWritesExactlyOnceThoughAWorkerIsKilled(t *testing.T) {
	t.Parallel()
	c, plugins := harness.StartCluster(t, 3, harness.QuickGroups...), buildConnectors(t)
	addresses := []string{harness.FreeAddress(t), harness.FreeAddress(t)}
	workers := []*harness.Process{startWorker(t, c, plugins, addresses[0]), startWorker(t, c, plugins, addresses[1])}
	file := save(t, "")
	putConnector(t, addresses[0], "source", `{"connector.class": "Numbers$Source", "transaction.boundary": "interval",
		"topic.creation.default.partitions": 1, "topic.creation.default.replication.factor": -1}`)
	putConnector(t, addresses[1], "sink", fmt.Sprintf(`{"connector.class": "Numbers$Sink", "topics": "numbers", "file": %q}`, file))
	awaitLines(t, file, 20)

	killed := slices.Index(addresses, sourceWorker(t, addresses[0]))
	workers[killed].Kill()
	survivor := addresses[1-killed]
	harness.Eventually(t, "the other worker has the source", func(context.Context) error {
		if at := sourceWorker(t, survivor); at != survivor {
			return fmt.Errorf("%s has it", at)
		}
		return nil
	})

	// More than all that the killed worker can have written.
	ends, err := c.Admin().ListEndOffsets(t.Context(), "numbers")
	require.NoError(t, err)
	want := make([]string, ends["numbers"][0].Offset+20)
	var got []string
	for i, r := range readCommitted(t, c, "numbers", len(want)) {
		want[i], got = strconv.Itoa(i), append(got, string(r.Value))
	}
	require.Equal(t, want, got)
	require.Subset(t, awaitLines(t, file, len(want)), want)
}

// buildConnectors compiles testdata/Numbers.java and returns a folder for plugin.path.
func buildConnectors(t *testing.T) string {
	plugins := t.TempDir()
	services := filepath.Join(plugins, "numbers", "META-INF", "services")
	require.NoError(t, os.MkdirAll(services, 0o755))
	for service, class := range map[string]string{"source.SourceConnector": "Numbers$Source", "sink.SinkConnector": "Numbers$Sink"} {
		require.NoError(t, os.WriteFile(filepath.Join(services, "org.apache.kafka.connect."+service), []byte(class), 0o644))
	}
	harness.Java(t, "kafka", "com.sun.tools.javac.Main", "-proc:none", "-d", filepath.Join(plugins, "numbers"), "testdata/Numbers.java").Output(t)
	return plugins
}

func startWorker(t *testing.T, c *harness.Cluster, plugins, address string) *harness.Process {
	properties := save(t, strings.Join([]string{
		"bootstrap.servers=" + c.Bootstrap(), "group.id=workers", "listeners=http://" + address,
		"plugin.path=" + plugins, "plugin.discovery=service_load",
		"config.storage.topic=configs", "offset.storage.topic=offsets", "status.storage.topic=statuses",
		"key.converter=org.apache.kafka.connect.storage.StringConverter", "value.converter=org.apache.kafka.connect.storage.StringConverter",
		"exactly.once.source.support=enabled", "consumer.isolation.level=read_committed", "offset.flush.interval.ms=500",
		// Take over from a dead worker soon.
		"scheduled.rebalance.max.delay.ms=0", "session.timeout.ms=6000", "heartbeat.interval.ms=500",
		"consumer.session.timeout.ms=6000", "consumer.heartbeat.interval.ms=500",
	}, "\n"))
	worker := harness.NewProcess(t, "worker-"+address, harness.Java(t, "kafka", "org.apache.kafka.connect.cli.ConnectDistributed", properties))
	worker.Launch()
	return worker
}

func putConnector(t *testing.T, address, name, config string) {
	harness.Eventually(t, "Connect takes the "+name, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+address+"/connectors/"+name+"/config", strings.NewReader(config))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("%s: %s", response.Status, body)
		}
		return nil
	})
}

// sourceWorker asks a worker for the address of the one that runs the source's task.
func sourceWorker(t *testing.T, asked string) string {
	var task struct {
		State  string `json:"state"`
		Worker string `json:"worker_id"`
	}
	harness.Eventually(t, "the source runs", func(ctx context.Context) error {
		page, err := harness.HTTPGet(ctx, "http://"+asked+"/connectors/source/tasks/0/status")
		if err != nil {
			return err
		}
		require.NoError(t, json.Unmarshal([]byte(page), &task))
		if task.State != "RUNNING" {
			return fmt.Errorf("its status is %s", page)
		}
		return nil
	})
	return task.Worker
}

// awaitLines waits until the sink has written that many different lines. A sink may repeat some.
func awaitLines(t *testing.T, file string, count int) (lines []string) {
	harness.Eventually(t, fmt.Sprint("the sink has ", count, " lines"), func(context.Context) error {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		if lines = slices.Compact(slices.Sorted(strings.FieldsSeq(string(text)))); len(lines) < count {
			return fmt.Errorf("it has %d", len(lines))
		}
		return nil
	})
	return lines
}
