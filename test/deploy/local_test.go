package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

func TestLocalFleetParksInMinIOAndResumes(t *testing.T) {
	t.Parallel()
	dir, firn := t.TempDir(), harness.FirnBinary(t)
	run := func(script string) string {
		fleet := start(t, "local", command([]string{
			"LOCAL_DIR=" + dir, "FIRN=" + firn, "MINIO=" + harness.ToolPath(t, "bin/minio"), "MINIO_PORT=" + portOf(harness.FreeAddress(t)),
		}, inRepo("localstack/local.sh"), "--port", "0"))
		// Only the script can stop its children.
		defer func() {
			fleet.Signal(syscall.SIGINT)
			require.Zero(t, fleet.Wait())
			require.Contains(t, fleet.Log(), "Everything is in the bucket")
		}()
		awaitOutput(t, fleet, "Ctrl-C")
		bootstrap := regexp.MustCompile(`Bootstrap +(\S+)`).FindStringSubmatch(fleet.Log())[1]
		return shell(t, []string{searchFirst(filepath.Dir(firn)), "FIRN_BOOTSTRAP=" + bootstrap}, script)
	}
	run(produceGreeting)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "agents")))
	require.Equal(t, "hello\n", run(consumeGreeting))
}
