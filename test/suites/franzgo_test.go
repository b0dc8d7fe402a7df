//go:build suites

package suites_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// brokerTests are franz-go's tests that need a broker, less those of share groups and OAUTHBEARER, and
// TestIssueProduceBrokerTooOldFailsRecords, which skips itself wherever Produce is listed from version 0, as Kafka lists it.
var brokerTests = strings.Fields(`
	848RegexBrokerResolves AddRemovePartitions Client_Produce Client_ProduceLargeMessages ConsumeMaxDecompressBatchBytes
	ConsumeRegex ConsumeTopicRetrieval ConsumeTopicRetrieval_Many DirectPartitionPurge GroupETL GroupSimple HookPollStart
	Issue325 Issue337 Issue434 Issue523 Issue648 Issue769 Issue810 Issue831 Issue865 Issue1034
	IssueFetchLargerThanBrokerMaxReadBytes IssueProduceSyncManualPartitionNegativeDoesNotPanic PauseIssue489 PauseIssueOct2023
	Ping Pooling SCRAMAuth SCRAMAuthBadCredentials TxnEtl UnknownGroupOffsetFetchPinned`)

// TestFranzGosOwnSuite builds the suite, then runs itself again where there is no network but loopback.
func TestFranzGosOwnSuite(t *testing.T) {
	if suite := os.Getenv("FRANZ_GO_SUITE"); suite != "" {
		runFranzGo(t, suite)
		return
	}
	suite := filepath.Join(t.TempDir(), "kgo.test")
	harness.Command{Args: []string{"go", "test", "-c", "-vet=off", "-o", suite, "github.com/twmb/franz-go/pkg/kgo"}}.Output(t)
	isolated := harness.Command{
		Args: []string{"unshare", "--map-root-user", "--net", os.Args[0], "-test.v", "-test.run", "^" + t.Name() + "$"},
		Env:  []string{"FRANZ_GO_SUITE=" + suite},
	}
	for _, name := range []string{"FIRN_TOOLS", "FIRN_TEST_BIN", "FIRN_TEST_TARGET", "FIRN_TEST_LOGS"} {
		isolated.Env = append(isolated.Env, name+"="+os.Getenv(name))
	}
	output := isolated.Output(t)
	require.Contains(t, output, "--- PASS: "+t.Name())
	t.Log(output)
}

func runFranzGo(t *testing.T, suite string) {
	harness.Command{Args: []string{"ip", "link", "set", "lo", "up"}}.Output(t)
	c := harness.StartCluster(t, 3, harness.QuickGroups...)
	withLogin := harness.NewFirn(t, harness.FirnOptions{
		Settings: []string{"listener.security.protocol.map=DEFAULT:SASL_PLAINTEXT"},
		Env:      []string{"FIRN_SECRET=" + harness.FleetSecret, "FIRN_ADMIN_PASSWORD=" + harness.AdminPassword},
	}).Nodes[0]
	withLogin.Start()

	output := harness.Command{
		Args: []string{suite, "-test.v", "-test.parallel", "4", "-test.run", "^Test(" + strings.Join(brokerTests, "|") + ")$"},
		Env: []string{
			"KGO_SEEDS=" + c.Bootstrap(), "KGO_LOG_LEVEL=none", "KGO_TEST_RECORDS=" + cmp.Or(os.Getenv("KGO_TEST_RECORDS"), "5000"),
			"KGO_TEST_SCRAM_SEEDS=" + withLogin.Address, "KGO_TEST_SCRAM=admin:" + harness.AdminPassword,
		},
	}.Output(t)
	t.Log(output)
	for _, name := range brokerTests {
		assert.Contains(t, output, "--- PASS: Test"+name+" ")
	}
	assert.NotContains(t, output, "--- SKIP")
	assert.NotContains(t, output, "skipping validation")
}
