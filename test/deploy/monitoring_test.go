package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

func TestAlertsFireWhenTheyShouldAndAreExplained(t *testing.T) {
	t.Parallel()
	command(nil, harness.ToolPath(t, "bin/promtool"), "test", "rules", inRepo("monitoring/alerts_test.yml")).Output(t)

	cases, page := readFile(t, inRepo("monitoring/alerts_test.yml")), readFile(t, inRepo("docs/monitoring.md"))
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, inRepo("monitoring/alerts.yml")), -1)
	require.Len(t, alerts, strings.Count(page, "\n### Firn"))
	for _, alert := range alerts {
		require.Contains(t, cases, "- alertname: "+alert[1]+"\n")
		require.Contains(t, page, "\n### "+alert[1]+"\n")
	}
}

// queriesInUse lists the dashboard's queries, and each metric that an alert or the manual names.
func queriesInUse(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, inRepo("monitoring/dashboard.json"))), &dashboard))
	variables := strings.NewReplacer("$job", "firn", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	text := readFile(t, inRepo("monitoring/alerts.yml")) + readFile(t, inRepo("docs/monitoring.md"))
	for _, name := range regexp.MustCompile(`\bfirn_\w+`).FindAllString(text, -1) {
		if name != "firn_cluster_awaited_agent" { // exists only during a wait
			queries = append(queries, fmt.Sprintf(`{__name__=~"%s(_count)?"}`, name))
		}
	}
	return queries
}

func returnsData(ctx context.Context, prometheus, query string) error {
	page, err := harness.HTTPGet(ctx, prometheus+"/api/v1/query?query="+url.QueryEscape(query))
	if err != nil {
		return err
	}
	var answer struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	if err := json.Unmarshal([]byte(page), &answer); err != nil {
		return err
	}
	for _, sample := range answer.Data.Result {
		if sample.Value[1] != "NaN" {
			return nil
		}
	}
	return fmt.Errorf("no data from %s", query)
}
