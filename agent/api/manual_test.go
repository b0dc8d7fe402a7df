package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
)

func readFromRoot(t *testing.T, patterns ...string) (text string) {
	for _, pattern := range patterns {
		names, _ := filepath.Glob("../../" + pattern)
		require.NotEmpty(t, names, pattern)
		for _, name := range names {
			data, err := os.ReadFile(name)
			require.NoError(t, err)
			text += string(data)
		}
	}
	return text
}

func manualSection(t *testing.T, title string) string {
	_, section, found := strings.Cut(readFromRoot(t, "docs/compatibility.md"), "\n## "+title+"\n")
	require.True(t, found)
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

func TestTheManualListsTheAdvertisedAPIs(t *testing.T) {
	var advertised []string
	for _, api := range askOn[*kmsg.ApiVersionsResponse](startFront(t, auth.Plaintext).connect(), &kmsg.ApiVersionsRequest{}).ApiKeys {
		advertised = append(advertised, strings.TrimSuffix(fmt.Sprintf("%s %d-%d", kmsg.NameForKey(api.ApiKey), api.MinVersion, api.MaxVersion), "-0"))
	}
	var listed []string
	for _, cell := range regexp.MustCompile(`[|,] ([A-Z]\w+ \d+(?:-\d+)?)`).FindAllStringSubmatch(manualSection(t, "APIs"), -1) {
		listed = append(listed, cell[1])
	}
	require.ElementsMatch(t, advertised, listed)
}

func TestTheManualNamesTheClientVersionsThatAreInstalled(t *testing.T) {
	pins := readFromRoot(t, "test/go.mod", "scripts/tools/*.sh", "scripts/tools/*.xml")
	rows := regexp.MustCompile(`(?m)^\| [^|]+ \| (\d[^|]*) \|`).FindAllStringSubmatch(manualSection(t, "Tested clients"), -1)
	require.NotEmpty(t, rows)
	for _, row := range rows {
		for version := range strings.SplitSeq(row[1], ", ") {
			require.Regexp(t, `[=v>]`+regexp.QuoteMeta(version)+`\b`, pins, "no pin gives the version in %s", row[0])
		}
	}
}
