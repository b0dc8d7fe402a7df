package differential_test

import (
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

var update = flag.Bool("update", false, "rewrite the table of differences in docs/compatibility.md")

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(harness.Root(), name))
	require.NoError(t, err)
	return string(text)
}

func TestTheManualListsTheIntendedDifferences(t *testing.T) {
	const name, header = "docs/compatibility.md", "| Request | What Firn does | Why |\n|---|---|---|\n"
	before, rest, found := strings.Cut(read(t, name), header)
	require.True(t, found)
	_, after, _ := strings.Cut(rest, "\n\n")
	page := before + header
	for _, i := range intended {
		page += fmt.Sprintf("| %s | %s | %s |\n", i.request, i.what, i.why)
	}
	page += "\n" + after
	if *update {
		require.NoError(t, os.WriteFile(filepath.Join(harness.Root(), name), []byte(page), 0o644))
	}
	require.Equal(t, page, read(t, name), "run: go -C test test ./differential -run Manual -update")
}

// unlistedSettings gives those of Kafka's broker settings that no key or pattern in the tables of docs/settings.md covers.
func unlistedSettings(t *testing.T, keys []string) []string {
	_, tables, _ := strings.Cut(read(t, "docs/settings.md"), "\n## ")
	listed := regexp.MustCompile("`([a-z0-9*.]+\\.[a-z0-9*.]+|listeners)`").FindAllStringSubmatch(tables, -1)
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return slices.ContainsFunc(listed, func(quoted []string) bool {
			matched, _ := path.Match(quoted[1], key)
			return matched
		})
	})
}
