// Package deploy tests what surrounds the program: terraform/, localstack/, monitoring/ and the releases.
package deploy

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// TestMain lets all tests run at once, since the longest mostly waits.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

func inRepo(path string) string { return filepath.Join(harness.Root(), path) }

func command(env []string, args ...string) harness.Command {
	return harness.Command{Args: args, Env: env}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o755))
}

func searchFirst(dirs ...string) string {
	return "PATH=" + strings.Join(append(dirs, os.Getenv("PATH")), ":")
}

// toolsVariable is needed because commands inherit no FIRN_ variable.
func toolsVariable(t *testing.T) string { return "FIRN_TOOLS=" + harness.ToolPath(t, ".") }

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func start(t *testing.T, name string, c harness.Command) *harness.Process {
	process := harness.NewProcess(t, name, c)
	process.Launch()
	return process
}

func awaitPage(t *testing.T, url string) {
	t.Helper()
	harness.Eventually(t, url+" answers", func(ctx context.Context) error {
		_, err := harness.HTTPGet(ctx, url)
		return err
	})
}

func awaitOutput(t *testing.T, process *harness.Process, text string) {
	t.Helper()
	harness.Eventually(t, process.Name+" prints "+text, func(context.Context) error {
		if strings.Contains(process.Log(), text) {
			return nil
		}
		require.True(t, process.Running(), "%s exited", process.Name)
		return fmt.Errorf("it has printed %q", process.Log())
	})
}

// The README's example, after `firn dev`.
const (
	produceGreeting = "echo hello | firn produce greetings"
	consumeGreeting = "firn consume greetings --max 1"
)

func shell(t *testing.T, env []string, script string) string {
	t.Helper()
	return command(env, "env", "--chdir", t.TempDir(), "bash", "-euo", "pipefail", "-c", script).Output(t)
}
