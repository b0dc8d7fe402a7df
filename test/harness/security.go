package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// Dummy secrets of a secure cluster, whose super user is "admin".
const (
	AdminPassword = "firn-test-password"
	FleetSecret   = "firn-test-fleet-secret-0123456789abcdef0123456789abcdef"
)

// security is SASL_SSL with a self-signed certificate for 127.0.0.1.
type security struct {
	certFile, keyFile, bothFile string
	client                      []kgo.Opt
}

func newSecurity(t T) security {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour)}
	template.Subject.CommonName = "firn-test"
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	roots, dir := x509.NewCertPool(), t.TempDir()
	roots.AppendCertsFromPEM(certPEM)
	save := func(name, text string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	return security{
		certFile: save("cert.pem", string(certPEM)), keyFile: save("key.pem", string(keyPEM)), bothFile: save("both.pem", string(keyPEM)+string(certPEM)),
		client: []kgo.Opt{kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(plain.Auth{User: "admin", Pass: AdminPassword}.AsMechanism())},
	}
}

func (s security) applyToFirn(o *FirnOptions) {
	o.Env = append(o.Env, "FIRN_SECRET="+FleetSecret, "FIRN_ADMIN_PASSWORD="+AdminPassword)
	o.Settings = append(o.Settings, "firn.tls.cert.file="+s.certFile, "firn.tls.key.file="+s.keyFile)
	o.Client = append(o.Client, s.client...)
}

// kafkaSettings secures clients, replication, and the client that keeps tiering's metadata.
func (s security) kafkaSettings() []string {
	const login = "org.apache.kafka.common.security.plain.PlainLoginModule required username=\"admin\" password=%[1]q user_admin=%[1]q;"
	const tiering = "rlmm.config.remote.log.metadata.common.client."
	return []string{
		"listener.security.protocol.map=CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN",
		"listener.name.client.plain.sasl.jaas.config=" + fmt.Sprintf(login, AdminPassword),
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + s.bothFile,
		"ssl.truststore.type=PEM", "ssl.truststore.location=" + s.certFile,
		tiering + "security.protocol=SASL_SSL", tiering + "sasl.mechanism=PLAIN", tiering + "sasl.jaas.config=" + fmt.Sprintf(login, AdminPassword),
		tiering + "ssl.truststore.type=PEM", tiering + "ssl.truststore.location=" + s.certFile,
	}
}
