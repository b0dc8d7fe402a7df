package security_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"firn/test/harness"
)

var mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// certificateUser is how Java writes the subject of clientCertificate.
const certificateUser = `1.2.840.113549.1.9.1=#1603614062,CN=app,O=Shop\, Inc. \#1\=best,DC=example`

// clientCertificate is self-signed, and follows its key.
func clientCertificate(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	template.Subject.ExtraNames = []pkix.AttributeTypeAndValue{
		{Type: asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("example")}},
		{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: "Shop, Inc. #1=best"},
		{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: "app"},
		{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})) + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}

// site is an agent with a minted certificate and three listeners: SASL_SSL, mutual TLS and SASL_PLAINTEXT.
type site struct {
	*harness.Firn
	sasl, mutual, inside    string
	caFile, certificateFile string
	tls                     *tls.Config
}

func startSite(t *testing.T) *site {
	ca, certificate, mutual := authority(t, secrets...), clientCertificate(t), harness.FreeAddress(t)
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(certificate))
	require.NoError(t, err)
	s := &site{
		mutual: strings.Replace(mutual, "127.0.0.1", "localhost", 1), inside: harness.FreeAddress(t), caFile: save(t, ca), certificateFile: save(t, certificate),
		tls: &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}},
	}
	s.tls.RootCAs.AppendCertsFromPEM([]byte(ca))
	s.Firn = harness.StartFirn(t, harness.FirnOptions{
		Env: secrets, Client: []kgo.Opt{kgo.DialTLSConfig(s.tls), as("admin")},
		Args: []string{"--listen", "SSL=" + mutual, "--advertise", "SSL=" + s.mutual, "--listen", "INSIDE=" + s.inside},
		Settings: []string{
			"listener.security.protocol.map=INSIDE:SASL_PLAINTEXT", "ssl.client.auth=requested",
			"firn.tls.client.ca.file=" + saveAsWindowsDoes(t, certificate[max(0, strings.Index(certificate, "-----BEGIN CERT")):]),
			"group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=1",
		},
	})
	s.sasl = s.Bootstrap()
	s.CreateTopic("orders", 1)
	return s
}

// pasted saves the client settings that docs/security.md gives, with the blanks filled in.
func (s *site) pasted(t *testing.T, client, mechanism, user, password string) (path string) {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "security.md"))
	require.NoError(t, err)
	block := regexp.MustCompile("# " + client + "\n[^`]+").Find(page)
	require.NotEmpty(t, block)
	changes := []string{"SCRAM-SHA-512", mechanism, "admin", user, "...", password, "=ca.pem", "=" + s.caFile}
	if mechanism == "PLAIN" {
		changes = append(changes, "scram.Scram", "plain.Plain")
	}
	return save(t, strings.NewReplacer(changes...).Replace(string(block)))
}

func TestEveryClientLogsInByEveryMechanism(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	// The others use the user and the ACLs that Kafka's tools make.
	require.True(t, t.Run("Java and its tools", s.checkJava))
	t.Run("kcat", s.checkKcat)
	t.Run("franz-go", s.checkFranzGo)
	t.Run("confluent-kafka and kafka-python", func(t *testing.T) {
		out := harness.Python(t, "testdata/logins.py", s.sasl, s.mutual, s.caFile, s.certificateFile, userPassword).Output(t)
		require.Equal(t, 8, strings.Count(out, "read back"), out)
	})
}

func (s *site) checkJava(t *testing.T) {
	var script, wants []string
	step := func(want string, words ...string) {
		script, wants = append(script, strings.Join(words, "\t")), append(wants, want)
	}
	admin := s.pasted(t, "Java", "SCRAM-SHA-512", "admin", harness.AdminPassword)
	tool := func(want, line string, more ...string) {
		step(want, append(append(strings.Fields(line), more...), "--bootstrap-server", s.sasl, "--command-config", admin)...)
	}
	app := func(mechanism string) string { return s.pasted(t, "Java", mechanism, "app", userPassword) }
	const onApp = " --entity-type users --entity-name app"
	for _, mechanism := range mechanisms[1:] {
		tool("Completed", "configs --alter --add-config "+mechanism+"=[password="+userPassword+"]"+onApp)
	}
	tool("Completed", "configs --alter --add-config producer_byte_rate=9000000,consumer_byte_rate=8000000"+onApp)
	tool(`(?s)consumer_byte_rate=8000000.*SCRAM-SHA-256=iterations=4096, SCRAM-SHA-512=iterations=4096`, "configs --describe"+onApp)
	tool("Completed", "configs --alter --add-config producer_byte_rate=7000000 --entity-type clients --entity-default")
	tool(`default client-id.*producer_byte_rate=7000000`, "configs --describe --entity-type clients")
	tool("Completed", "configs --alter --delete-config producer_byte_rate,consumer_byte_rate"+onApp)
	tool(`^SCRAM credential configs for user-principal 'app'.*\n$`, "configs --describe --entity-type users")

	step("AuthorizationException", "roundtrip", s.sasl, app("PLAIN"))
	tool("Adding", "acls --add --allow-principal User:app --producer --topic orders")
	step("GroupAuthorizationException", "roundtrip", s.sasl, app("PLAIN"))
	tool("Adding", "acls --add --allow-principal User:app --consumer --topic orders --group app- --resource-pattern-type prefixed")
	tool(`(?s)name=app-, patternType=PREFIXED.*principal=User:app, host=\*, operation=READ`, "acls --list")
	for _, mechanism := range mechanisms {
		step("read back", "roundtrip", s.sasl, app(mechanism))
		step("SaslAuthenticationException", "roundtrip", s.sasl, s.pasted(t, "Java", mechanism, "app", "wrong"))
	}

	step(regexp.QuoteMeta(certificateUser+"\n"), "subject", s.certificateFile)
	tool("Adding", "acls --add --producer --consumer --topic orders --group * --allow-principal", "User:"+certificateUser)
	withoutCertificate := fmt.Sprintf("security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location=%s\n", s.caFile)
	step("AuthorizationException", "roundtrip", s.mutual, save(t, withoutCertificate))
	step("read back", "roundtrip", s.mutual, save(t, withoutCertificate+"ssl.keystore.type=PEM\nssl.keystore.location="+s.certificateFile))

	tool("Adding", "acls --add --deny-principal User:app --deny-host 127.0.0.1 --operation Write --topic *")
	step("AuthorizationException", "roundtrip", s.sasl, app("PLAIN"))
	tool("", "acls --remove --force --deny-principal User:app --deny-host 127.0.0.1 --operation Write --topic *")

	const onFleet = " --entity-type brokers --entity-default"
	tool("Completed", "configs --alter --add-config connections.max.reauth.ms=2000"+onFleet)
	step("logged in again", "reauthenticate", s.sasl, app("SCRAM-SHA-256"))
	tool("Completed", "configs --alter --delete-config connections.max.reauth.ms"+onFleet)

	tool("Completed", "configs --alter --add-config SCRAM-SHA-256=[password=gone] --entity-type users --entity-name gone")
	tool("Completed", "configs --alter --delete-config SCRAM-SHA-256 --entity-type users --entity-name gone")
	step("SaslAuthenticationException", "roundtrip", s.sasl, s.pasted(t, "Java", "SCRAM-SHA-256", "gone", "gone"))

	outputs := strings.Split(harness.Java(t, "kafka", "testdata/Steps.java").WithStdin(strings.Join(script, "\n")).Output(t), "=== end\n")
	require.Len(t, outputs, len(script)+1)
	for i, want := range wants {
		assert.Regexp(t, want, outputs[i], script[i])
	}
}

// checkKcat has a librdkafka that is old enough to double its SCRAM nonce.
func (s *site) checkKcat(t *testing.T) {
	ways := map[string][]string{"mutual": {
		"-b", s.mutual, "-X", "security.protocol=SSL", "-X", "ssl.ca.location=" + s.caFile,
		"-X", "ssl.certificate.location=" + s.certificateFile, "-X", "ssl.key.location=" + s.certificateFile,
	}}
	for _, mechanism := range mechanisms {
		ways[mechanism] = []string{"-F", s.pasted(t, "librdkafka", mechanism, "app", userPassword)}
	}
	for way, args := range ways {
		s.Kcat(append(args, "-P", "-t", "orders", "-m", "60")...).WithStdin(way).Output(t)
		require.Equal(t, way+"\n", s.Kcat(append(args, "-C", "-t", "orders", "-m", "60", "-o", "-1", "-c", "1")...).Output(t))
	}
}

func (s *site) checkFranzGo(t *testing.T) {
	write := func(options ...kgo.Opt) error {
		client, err := kgo.NewClient(options...)
		require.NoError(t, err)
		defer client.Close()
		if err := client.Ping(patiently(t)); err != nil {
			return err
		}
		return client.ProduceSync(patiently(t), &kgo.Record{Topic: "orders"}).FirstErr()
	}
	require.NoError(t, write(kgo.SeedBrokers(s.mutual), kgo.DialTLSConfig(s.tls)))
	for password, want := range map[string]error{userPassword: nil, "wrong": kerr.SaslAuthenticationFailed} {
		login := scram.Auth{User: "app", Pass: password}
		for _, mechanism := range []sasl.Mechanism{plain.Auth{User: "app", Pass: password}.AsMechanism(), login.AsSha256Mechanism(), login.AsSha512Mechanism()} {
			require.ErrorIs(t, write(kgo.SeedBrokers(s.sasl), kgo.SASL(mechanism), kgo.DialTLSConfig(s.tls)), want, mechanism.Name())
			require.ErrorIs(t, write(kgo.SeedBrokers(s.inside), kgo.SASL(mechanism)), want, mechanism.Name())
		}
	}
}
