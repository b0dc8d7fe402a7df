package settings

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md")

const manualStart = "# Settings\n\n" +
	"A topic's own config wins over a default set at run time (`kafka-configs --entity-type brokers --entity-default`), which wins over\n" +
	"`--set KEY=VALUE`. The `--set` values of the agent that started last hold for the whole fleet. Keys mean what they do in Kafka, and\n" +
	"an unknown one is refused. Unless set, `default.replication.factor` grows to 3 with the fleet, and `min.insync.replicas` is 2 from\n" +
	"three copies up. Segments roll at 128 MiB or one hour at the latest.\n\n" +
	"A `--set` value that guards data better than the default stays when a later agent leaves it out, until one gives another value. These are\n" +
	"longer retention of records, tombstones and offsets, a cleanup policy without `delete`, a compaction lag, flushing, and more copies or in-sync replicas.\n\n" +
	"`go test ./metadata/settings -update` writes this page from the code.\n"

func quoted(words ...string) string {
	if len(words) == 0 || words[0] == "" {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

func manual() string {
	page := bytes.NewBufferString(manualStart)
	for _, section := range []struct {
		title string
		keys  catalog
	}{
		{"Topics", topicCatalog}, {"Groups", groupCatalog}, {"The fleet", catalogOf(brokerFields)}, {"One agent, by `--set` only", localCatalog},
	} {
		fmt.Fprintf(page, "\n## %s\n\n| Key | Default | Default set by | Notes |\n|---|---|---|---|\n", section.title)
		for _, d := range section.keys.sorted() {
			var from []string
			for _, s := range d.from {
				from = append(from, s.key)
			}
			note := quoted(d.allowed...)
			if d.idle != "" {
				note = "No effect: " + d.idle
			} else if d.static {
				note = "By `--set` only"
			}
			fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", d.key, quoted(*cmp.Or(d.fallback, new(""))), quoted(from...), note)
		}
	}
	for i, families := range [][]family{idleFamilies, refusedFamilies} {
		fmt.Fprintf(page, "\n## %s\n\n| Keys | Reason |\n|---|---|\n", []string{"Accepted without effect", "Refused"}[i])
		for _, f := range families {
			fmt.Fprintf(page, "| %s | %s |\n", quoted(strings.Fields(f.patterns)...), f.reason)
		}
	}
	return page.String()
}

func TestTheManualListsEverySetting(t *testing.T) {
	const path = "../../docs/settings.md"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(manual()), 0o644))
	}
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, manual(), string(page), "run: go test ./metadata/settings -update")
}
