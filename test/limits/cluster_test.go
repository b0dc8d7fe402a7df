package limits

import (
	"crypto/rand"
	"encoding/base64"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

func parkAndResume(t *testing.T, f *harness.Firn) {
	for _, n := range f.Nodes {
		t.Logf("%s: at most %d MiB resident before the park", n.Name, n.PeakResidentBytes()>>20)
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range f.Nodes {
		require.Zero(t, n.Wait())
		n.Wipe()
	}
	f.Start()
}

func TestAClusterHoldsItsPartitionsAndNoMore(t *testing.T) {
	const limit = 100_000
	held := sized(1000, limit)
	f := start(t, harness.FirnOptions{})
	create := func(topic string, partitions int) error {
		admin := f.Admin()
		admin.SetTimeoutMillis(100_000)
		_, err := admin.CreateTopic(patiently(t), int32(partitions), 1, nil, topic)
		return err
	}
	require.NoError(t, create("held", held))
	require.ErrorIs(t, create("more", limit-held+1), kerr.PolicyViolation)

	parkAndResume(t, f)
	require.Len(t, f.WaitInSync("held").Topics["held"].Partitions, held)
}

// randomUsers do not compress, and take about 9.6 KB each.
func randomUsers(count int) *kmsg.AlterUserSCRAMCredentialsRequest {
	request := &kmsg.AlterUserSCRAMCredentialsRequest{}
	for range count {
		noise := make([]byte, 3000+4096)
		_, _ = rand.Read(noise)
		request.Upsertions = append(request.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: base64.StdEncoding.EncodeToString(noise[:3000]), Salt: noise[3000:], SaltedPassword: noise[:32],
			Mechanism: int8(kadm.ScramSha256), Iterations: 4096,
		})
	}
	return request
}

func TestFullMetadataCanStillChangeVotersParkAndResume(t *testing.T) {
	f := start(t, harness.FirnOptions{})
	conn, users := harness.Dial(t, f.Nodes[0].Address), 0
	for _, step := range []int{500, 20} {
		for refused := false; !refused; {
			require.Less(t, users, 3000, "there is no limit")
			result := conn.Do(randomUsers(step)).(*kmsg.AlterUserSCRAMCredentialsResponse).Results[0]
			if refused = result.ErrorCode != 0; refused {
				require.Contains(t, *result.ErrorMessage, "at most 24 MiB")
			} else {
				users += step
			}
		}
	}
	require.Greater(t, users, 2500)

	if *full {
		capMemory(t, f.AddAgent())
		capMemory(t, f.AddAgent())
		f.Start()
		f.WaitVoters()
	}
	parkAndResume(t, f)
	described := harness.Dial(t, f.Nodes[0].Address).Do(&kmsg.DescribeUserSCRAMCredentialsRequest{})
	require.Len(t, described.(*kmsg.DescribeUserSCRAMCredentialsResponse).Results, users)
}
