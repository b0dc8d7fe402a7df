package security_test

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

const nextSecret = "firn-test-next-secret-fedcba9876543210fedcba9876543210"

// secureFleet has minted certificates. Its clients trust whichever authorities they were given last.
type secureFleet struct {
	*harness.Firn
	trusted atomic.Pointer[x509.CertPool]
}

func (f *secureFleet) trust(t *testing.T, env ...string) {
	pool := x509.NewCertPool()
	require.True(t, pool.AppendCertsFromPEM([]byte(authority(t, env...))))
	f.trusted.Store(pool)
}

func (f *secureFleet) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&tls.Dialer{Config: &tls.Config{RootCAs: f.trusted.Load()}}).DialContext(ctx, network, address)
}

func TestASecureFleetThroughItsLife(t *testing.T) {
	t.Parallel()
	f := &secureFleet{}
	f.trust(t, secrets...)
	f.Firn = harness.StartFirn(t, harness.FirnOptions{
		Agents: 3, Args: []string{"--log-level", "debug"}, Client: []kgo.Opt{kgo.Dialer(f.dial), as("admin")},
		Env: []string{"FIRN_SECRET_FILE=" + saveAsWindowsDoes(t, harness.FleetSecret), "FIRN_ADMIN_PASSWORD_FILE=" + saveAsWindowsDoes(t, harness.AdminPassword)},
	})
	f.WaitVoters()
	f.CreateTopic("orders", 3)
	f.CreateTopic("payroll", 1)
	addUsers(t, f.Cluster, "app")
	addACLs(t, f.Cluster, aclOf(t, "app", "topic:write", "orders"))

	for _, n := range f.Nodes {
		requirePeerPortShut(t, n)
		requireNATSShut(t, n)
	}
	f.rotate(t)
	f.requireRightsKept(t)
	f.requireNoSecretShown(t)

	f.loseDisks(t, syscall.SIGTERM)
	f.Start()
	f.requireRightsKept(t)

	f.loseDisks(t, syscall.SIGKILL)
	recovery := harness.Command{Args: []string{harness.FirnBinary(t), "cluster", "recover", "--bucket", f.Bucket.URL, "--yes"}}
	require.Contains(t, recovery.Output(t), "Recovered")
	f.Start()
	f.requireRightsKept(t)
	f.requireNoSecretShown(t)
}

func (f *secureFleet) loseDisks(t *testing.T, signal syscall.Signal) {
	for _, n := range f.Nodes {
		n.Signal(signal)
	}
	for _, n := range f.Nodes {
		require.Equal(t, signal == syscall.SIGTERM, n.Wait() == 0)
		n.Wipe()
	}
}

// rotate takes the steps of docs/security.md. Every record needs two agents, so it is written only if they can talk.
func (f *secureFleet) rotate(t *testing.T) {
	client := clientAs(t, f.Cluster, "app", kgo.DefaultProduceTopic("orders"), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	write := func() {
		require.NoError(t, client.ProduceSync(patiently(t), kgo.StringRecord("a"), kgo.StringRecord("b"), kgo.StringRecord("c")).FirstErr())
	}
	for _, env := range [][]string{
		{"FIRN_SECRET=" + harness.FleetSecret, "FIRN_SECOND_SECRET=" + nextSecret},
		{"FIRN_SECRET=" + nextSecret, "FIRN_SECOND_SECRET=" + harness.FleetSecret},
		{"FIRN_SECRET=" + nextSecret},
	} {
		f.trust(t, env...)
		for _, n := range f.Nodes {
			require.Zero(t, n.Terminate())
			write()
			n.Command.Env = append([]string{"FIRN_ADMIN_PASSWORD=" + harness.AdminPassword}, env...)
			n.Start()
			f.WaitInSync()
		}
	}
	write()
	f.trust(t, secrets...)
	_, err := f.dial(patiently(t), "tcp", f.Nodes[0].Address)
	require.ErrorAs(t, err, new(x509.UnknownAuthorityError))
	f.trust(t, "FIRN_SECRET="+nextSecret)
}

func (f *secureFleet) requireRightsKept(t *testing.T) {
	client := clientAs(t, f.Cluster, "app")
	defer client.Close()
	require.NoError(t, client.ProduceSync(patiently(t), &kgo.Record{Topic: "orders"}).FirstErr())
	require.ErrorIs(t, client.ProduceSync(patiently(t), &kgo.Record{Topic: "payroll"}).FirstErr(), kerr.TopicAuthorizationFailed)
}

// answerTo is all that the other end sends until it hangs up.
func answerTo(t *testing.T, conn net.Conn, message string) string {
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(harness.Patience))
	_, _ = io.WriteString(conn, message) // a refusal may come first
	answer, err := io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	return string(answer)
}

// requirePeerPortShut sends a greeting that a holder of the secret would get an answer to.
func requirePeerPortShut(t *testing.T, n *harness.Node) {
	const greeting, failures = "FIRN\x01\x00\x03rpc", "firn_peer_failed_handshakes_total"
	pem := []byte(clientCertificate(t))
	own, err := tls.X509KeyPair(pem, pem)
	require.NoError(t, err)
	before := n.Metric(failures)
	require.Empty(t, answerTo(t, harness.Dial(t, n.PeerAddress), greeting))
	for _, shown := range []*tls.Certificate{{}, &own} {
		config := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil }}
		require.Empty(t, answerTo(t, tls.Client(harness.Dial(t, n.PeerAddress), config), greeting))
	}
	// TLS sends its alert before the agent learns of the failure.
	harness.Eventually(t, "the failures are counted", func(context.Context) error {
		if counted := n.Metric(failures) - before; counted < 3 {
			return fmt.Errorf("%v of 3 are", counted)
		}
		return nil
	})
}

func tokenOf(t *testing.T, secret string) string {
	token, err := hkdf.Key(sha256.New, []byte(secret), []byte("firn secret v1"), "loopback token", sha256.Size)
	require.NoError(t, err)
	return hex.EncodeToString(token)
}

// requireNATSShut tries every port of the agent but its three public ones.
func requireNATSShut(t *testing.T, n *harness.Node) {
	var ports []string
	harness.Eventually(t, "NATS has its client port, its route port and one that leads to the next voter", func(context.Context) error {
		ports = slices.DeleteFunc(n.Listening(), func(a string) bool { return a == n.Address || a == n.PeerAddress || a == n.HTTPAddress })
		if len(ports) != 3 {
			return fmt.Errorf("it has %v", ports)
		}
		return nil
	})
	connect := func(password string) string {
		return fmt.Sprintf("CONNECT {\"user\":\"firn\",\"pass\":%q,\"lang\":\"go\"}\r\n", password)
	}
	var withToken string
	for _, port := range ports {
		require.True(t, strings.HasPrefix(port, "127.0.0.1:"), port)
		for _, login := range []string{"", "CONNECT {}\r\n", connect(tokenOf(t, nextSecret))} {
			require.NotContains(t, answerTo(t, harness.Dial(t, port), login+"PING\r\nBYE\r\n"), "PONG")
		}
		withToken += answerTo(t, harness.Dial(t, port), connect(tokenOf(t, harness.FleetSecret))+"PING\r\nBYE\r\n")
	}
	require.Contains(t, withToken, "PONG")
}

// requireNoSecretShown reads the debug logs, the metrics, the bucket and the disks.
func (f *secureFleet) requireNoSecretShown(t *testing.T) {
	places := map[string]string{}
	readFiles(t, f.Bucket.Dir, places)
	require.True(t, anyHolds(places, "User:app"), "the bucket's metadata was not read")
	for _, n := range f.Nodes {
		page, err := harness.HTTPGet(patiently(t), "http://"+n.HTTPAddress+"/metrics")
		require.NoError(t, err)
		places[n.Name+" metrics"], places[n.Name+" log"] = page, n.Log()
		readFiles(t, n.DataDir, places)
	}
	for _, secret := range []string{harness.FleetSecret, nextSecret, tokenOf(t, harness.FleetSecret), tokenOf(t, nextSecret), harness.AdminPassword, userPassword} {
		for place, text := range places {
			if strings.Contains(text, secret) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(secret))) {
				t.Errorf("%s holds %q", place, secret)
			}
		}
	}
}

func anyHolds(places map[string]string, part string) (found bool) {
	for _, text := range places {
		found = found || strings.Contains(text, part)
	}
	return found
}

// readFiles adds each file under dir, followed by what its first zstd frame holds.
func readFiles(t *testing.T, dir string, places map[string]string) {
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if at := strings.Index(string(data), "\x28\xb5\x2f\xfd"); at >= 0 {
			inflated, _ := decoder.DecodeAll(data[at:], nil) // other bytes may follow the frame
			data = append(data, inflated...)
		}
		places[path] = string(data)
		return err
	}))
}

func TestAWeakSecretStopsAStart(t *testing.T) {
	for _, secret := range []string{"hunter2", strings.Repeat("0123456789", 4)} {
		result := harness.NewFirn(t, harness.FirnOptions{Env: []string{"FIRN_SECRET=" + secret}}).Nodes[0].Command.Try(t)
		require.Positive(t, result.ExitCode)
		require.Contains(t, result.Stderr, "openssl rand -hex 32")
		require.NotContains(t, result.Stderr, secret)
	}
}
