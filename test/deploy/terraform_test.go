package deploy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

const (
	joined  = "CompleteLifecycleAction join CONTINUE"
	drained = "CompleteLifecycleAction drain CONTINUE"

	maxUserDataBytes = 16 << 10
)

// cloud is moto, and the means to run Terraform and the AWS CLI against it.
type cloud struct {
	t         *testing.T
	url, work string
	env       []string
}

func startCloud(t *testing.T) *cloud {
	address := harness.FreeAddress(t)
	c := &cloud{t: t, url: "http://" + address, work: t.TempDir()}
	c.env = []string{"AWS_ENDPOINT_URL=" + c.url, "HOME=" + t.TempDir()}
	start(t, "moto", command(nil, harness.ToolPath(t, "bin/moto_server"), "--host", "127.0.0.1", "--port", portOf(address)))
	awaitPage(t, c.url+"/moto-api/")
	return c
}

func (c *cloud) terraform(args ...string) harness.Command {
	return command([]string{
		"EMULATOR_URL=" + c.url, "WORK_DIR=" + c.work, "TERRAFORM=" + harness.ToolPath(c.t, "bin/tofu"), "TF_VAR_binary=" + harness.FirnBinary(c.t),
		"TF_CLI_CONFIG_FILE=" + os.DevNull, "TF_CLI_ARGS=-no-color", "TF_CLI_ARGS_init=-plugin-dir=" + harness.ToolPath(c.t, "opentofu/plugins"),
	}, append([]string{inRepo("localstack/terraform.sh")}, args...)...)
}

func (c *cloud) aws(args string) harness.Command {
	return command(c.env, append([]string{harness.ToolPath(c.t, "bin/aws"), "--output", "text"}, strings.Fields(args)...)...)
}

func TestExampleAppliesBootsAndDestroys(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	// Most of the bucket's apply is the provider's wait after the lifecycle rule, which the fleet need not share.
	bucket := start(t, "bucket", c.terraform("bucket", "apply", "-auto-approve"))
	c.terraform("example", "validate").Output(t)
	awaitOutput(t, bucket, "aws_s3_bucket.this: Creation complete")
	c.terraform("example", "apply", "-auto-approve").Output(t)
	require.Zero(t, bucket.Wait())
	bucket.Command = c.terraform("bucket", "plan", "-detailed-exitcode")
	bucket.Launch()

	var outputs map[string]struct{ Value string }
	require.NoError(t, json.Unmarshal([]byte(c.terraform("example", "output", "-json").Output(t)), &outputs))
	decoded, err := base64.StdEncoding.DecodeString(c.aws("ec2 describe-launch-template-versions --versions $Latest --launch-template-id " +
		regexp.MustCompile(`lt-[0-9a-f]+`).FindString(c.state()) + " --query LaunchTemplateVersions[0].LaunchTemplateData.UserData").Output(t))
	require.NoError(t, err)
	userData := string(decoded)
	require.Less(t, len(userData), maxUserDataBytes)

	replan := start(t, "plan", c.terraform("example", "plan", "-detailed-exitcode"))
	t.Run("instances", func(t *testing.T) { runInstances(t, c, userData, outputs["shell"].Value, outputs["bootstrap"].Value) })
	require.Zero(t, replan.Wait(), "a second plan has changes:\n%s", replan.Log())
	require.Zero(t, bucket.Wait())

	c.terraform("example", "destroy", "-auto-approve").Output(t)
	require.NotContains(t, c.state(), `"managed"`)
	require.Contains(t, c.aws("s3 ls "+outputs["bucket_url"].Value+"/").Output(t), "cluster.json")
	name, _, _ := strings.Cut(strings.TrimPrefix(outputs["bucket_url"].Value, "s3://"), "/")
	require.Contains(t, c.aws("s3api list-object-versions --query Versions[?!IsLatest].Key --bucket "+name).Output(t), "cluster.json")
}

func TestBadInputsAreRefusedAtPlan(t *testing.T) {
	t.Parallel()
	c := startCloud(t)
	refusals := c.terraform("example", "plan", "-var=agents=2", "-var=zones=2").Try(t).Stderr
	require.Contains(t, refusals, "Choose 3 to 100 agents")
	require.Contains(t, refusals, "Give three subnets, or one")
	refusals = c.terraform("example", "plan", "-var=zones=1", "-var=agents=0", "-var=binary="+inRepo("LICENSE")).Try(t).Stderr
	require.Equal(t, 1, strings.Count(refusals, "Error:"), refusals)
	require.Contains(t, strings.Join(strings.Fields(refusals), " "), "is not a Linux program")
}

func (c *cloud) state() string {
	return readFile(c.t, filepath.Join(c.work, "example/example/terraform.tfstate"))
}

// runInstances takes the user data through a fleet's life: a refresh's gate, clients, a spot notice, a park and a resume.
func runInstances(t *testing.T, c *cloud, userData, login, bootstrap string) {
	tampered := regexp.MustCompile(`BINARY_SHA256='\w+'`).ReplaceAllString(userData, "BINARY_SHA256='"+strings.Repeat("0", 64)+"'")
	refused := newInstance(t, c.env, "tampered")
	require.Contains(t, refused.boot(tampered).Stderr, "does not have the checksum")
	require.NoFileExists(t, refused.root+"/usr/bin/firn")

	boot := func(zone string, refreshing bool) *instance {
		in := newInstance(t, c.env, zone)
		in.change(func() { in.refreshing = refreshing })
		result := in.boot(userData)
		require.Zero(t, result.ExitCode, result.Stderr)
		return in
	}
	first := boot("zone-a", true)
	first.awaitCall("DescribeInstanceRefreshes")
	first.change(func() { first.calls = nil })
	first.awaitCall("RecordLifecycleActionHeartbeat join")
	require.False(t, first.called(joined), "a refresh went on with one agent")
	fleet := []*instance{first, boot("zone-b", true), boot("zone-c", true)}
	for _, in := range fleet {
		in.awaitCall(joined)
	}

	checkSecrets(t, first, userData, c.state())
	status := shell(t, first.env, login+"export FIRN_BOOTSTRAP="+first.address+":9092\n"+produceGreeting+"\ncat firn-ca.pem; firn cluster status")
	for _, zone := range []string{"zone-a", "zone-b", "zone-c"} {
		require.Contains(t, status, zone)
	}
	checkCertificate(t, first, status, bootstrap)
	stranger := command(first.env, "bash", "-c", "cd "+t.TempDir()+"\n"+login+"FIRN_PASSWORD=wrong FIRN_BOOTSTRAP="+first.address+":9092 "+consumeGreeting).Try(t)
	require.NotZero(t, stranger.ExitCode)
	require.Contains(t, strings.ToLower(stranger.Stderr), "password")

	first.change(func() { first.metadata["spot/instance-action"] = `{"action": "terminate"}` })
	require.Zero(t, first.agent().Wait())
	fleet[1].change(func() { fleet[1].killOnStop = true })
	for _, in := range fleet {
		in.change(func() { in.metadata["autoscaling/target-lifecycle-state"] = "Terminated" })
	}
	for _, in := range fleet {
		in.awaitCall(drained)
	}
	require.True(t, fleet[1].called("RecordLifecycleActionHeartbeat drain"))

	resumed := boot("zone-d", false)
	resumed.awaitCall(joined)
	require.Equal(t, "hello\n", shell(t, resumed.env, "firn-instance cli "+strings.TrimPrefix(consumeGreeting, "firn ")))
	resumed.change(func() { resumed.metadata["autoscaling/target-lifecycle-state"] = "Terminated" })
	resumed.awaitCall(drained)
}

func checkSecrets(t *testing.T, in *instance, userData, state string) {
	path := in.root + "/etc/firn/firn.env"
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	secrets := regexp.MustCompile(`FIRN_(?:SECRET|ADMIN_PASSWORD)='(\w{48})'`).FindAllStringSubmatch(readFile(t, path), -1)
	require.Len(t, secrets, 2)
	for _, secret := range secrets {
		require.NotContains(t, userData+state+in.agent().Log()+in.units["firn-lifecycle.service"].Log(), secret[1])
	}
}

// checkCertificate connects as a client that came through the load balancer does.
func checkCertificate(t *testing.T, in *instance, authority, bootstrap string) {
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(authority)))
	name, _, err := net.SplitHostPort(bootstrap)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	conn, err := (&tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: name}}).DialContext(ctx, "tcp", in.address+":9092")
	require.NoError(t, err)
	conn.Close()
}
