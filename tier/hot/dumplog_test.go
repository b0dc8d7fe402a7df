//go:build outside

package hot_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/hot"
)

func TestKafkaDumpLogVerifiesAllThreeKindsOfFile(t *testing.T) {
	tools := os.Getenv("FIRN_TOOLS")
	require.NotEmpty(t, tools, "run this with make test-tools")
	dir := t.TempDir()
	l := open(t, dir, hot.OS{})
	for i := range 60 {
		add(t, l, plain(1+i%3, 100, 'x', int64(1000+i*37%50)), 0)
	}
	require.NoError(t, l.Truncate(100))
	fill(t, l, 10, 1)
	require.NoError(t, l.Close())

	paths := append(files(t, dir, "*.log"), files(t, dir, "*index")...)
	out, err := exec.CommandContext(t.Context(), "java", "-cp", filepath.Join(tools, "kafka", "libs", "*"),
		"org.apache.kafka.tools.DumpLogSegments", "--deep-iteration", "--files", strings.Join(paths, ",")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, len(paths), strings.Count(string(out), "Dumping "))
	require.Regexp(t, `(?m)^offset: \d+ position: \d+$`, string(out))
	require.Regexp(t, `(?m)^timestamp: \d+ offset: \d+$`, string(out))
	// The tool says "-1 is followed by" of every segment that does not start at 0, Kafka's own too.
	require.NotRegexp(t, `isvalid: false|(?i)mismatch|out of order|not found|invalid bytes| \d+ is followed by|is empty|exception`, string(out))
}
