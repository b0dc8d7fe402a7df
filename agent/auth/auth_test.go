package auth

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth/certs"
	"firn/metadata"
	"firn/metadata/settings"
)

const password = "correct horse battery staple"

func optionsFor(t testing.TB, name, host string, set ...string) Options {
	static, err := settings.ParseStatic(set)
	require.NoError(t, err)
	authority, err := certs.New("7c1f0e5ab94d2386fd07b6e41a9c58d3e2b8740f6a1d95c3")
	require.NoError(t, err)
	return Options{Listen: []metadata.Listener{{Name: name, Host: host}}, Local: static.Local, Authority: authority, AdminPassword: password}
}

func securePolicy(t testing.TB) *Policy {
	p, err := NewPolicy(optionsFor(t, "DEFAULT", "0.0.0.0"))
	require.NoError(t, err)
	return p
}

func imageWith(t testing.TB, static map[string]string, acls ...metadata.ACL) *metadata.Image {
	records := []metadata.Record{(&metadata.Cluster{Static: static}).Record()}
	for _, acl := range acls {
		records = append(records, acl.Record())
	}
	image, err := metadata.Empty().Apply(records, 1)
	require.NoError(t, err)
	return image
}

func TestNothingIsOpenToTheNetworkUnasked(t *testing.T) {
	l, _ := securePolicy(t).Listener("DEFAULT")
	require.Equal(t, SASLSSL, l.Protocol)

	for _, name := range []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "MAPPED"} {
		for _, host := range []string{"", "0.0.0.0", "::", "192.0.2.1", "broker.example"} {
			_, err := NewPolicy(optionsFor(t, name, host, "listener.security.protocol.map=mapped:plaintext"))
			require.ErrorContains(t, err, "--insecure", "%s on %q", name, host)
		}
	}
	o := Options{Listen: []metadata.Listener{{Name: "DEFAULT", Host: "0.0.0.0"}}}
	_, err := NewPolicy(o)
	require.ErrorContains(t, err, "FIRN_ADMIN_PASSWORD")
	o.Insecure = true
	open, err := NewPolicy(o)
	require.NoError(t, err)
	require.Nil(t, open.Rules(metadata.Empty()))
	o.AdminPassword = password
	_, err = NewPolicy(o)
	require.ErrorIs(t, err, errNoSecret)
}

// allowedByScan is the rule as Kafka states it, with no index.
func allowedByScan(acls []metadata.ACL, who Identity, op kmsg.ACLOperation, name string, openWithoutACLs bool) bool {
	allowed, covered := false, false
	for _, a := range acls {
		prefixed := a.PatternType == kmsg.ACLResourcePatternTypePrefixed
		if prefixed && !strings.HasPrefix(name, a.ResourceName) || !prefixed && a.ResourceName != name && a.ResourceName != "*" {
			continue
		}
		covered = true
		if !slices.Contains([]string{who.Principal, "User:*"}, a.Principal) || !slices.Contains([]string{who.Host, "*"}, a.Host) {
			continue
		}
		named := a.Operation == op || a.Operation == kmsg.ACLOperationAll
		if a.Permission == kmsg.ACLPermissionTypeDeny && named {
			return false
		}
		implied := op == kmsg.ACLOperationDescribe && a.Operation == kmsg.ACLOperationWrite ||
			op == kmsg.ACLOperationDescribeConfigs && a.Operation == kmsg.ACLOperationAlterConfigs
		allowed = allowed || a.Permission == kmsg.ACLPermissionTypeAllow && (named || implied)
	}
	return allowed || !covered && openWithoutACLs
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func TestTheIndexAgreesWithAScanOfEveryACL(t *testing.T) {
	p, r := securePolicy(t), rand.New(rand.NewPCG(5, 6))
	operations := []kmsg.ACLOperation{kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationDescribeConfigs}
	who := NewIdentity("a", netip.MustParseAddr("::ffff:10.0.0.1"))
	for range 2000 {
		acls := make([]metadata.ACL, r.IntN(8))
		for i := range acls {
			acls[i] = metadata.ACL{
				ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: pick(r, "*", "x", "xy", "xyz", "y"),
				PatternType: pick(r, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed),
				Principal:   pick(r, "User:a", "User:b", "User:*"), Host: pick(r, "*", "10.0.0.1", "10.0.0.2"),
				Operation:  pick(r, append(operations, kmsg.ACLOperationAll)...),
				Permission: pick(r, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny),
			}
		}
		open := r.IntN(4) == 0
		rules := p.Rules(imageWith(t, map[string]string{"allow.everyone.if.no.acl.found": fmt.Sprint(open)}, acls...))
		for _, op := range operations {
			some := false
			for _, name := range []string{"x", "xy", "xyz", "y", "x_", "xy_", "xyz_", "y_", "*_", "other"} {
				want := allowedByScan(acls, who, op, name, open)
				some = some || want
				require.Equal(t, want, rules.Allowed(who, kmsg.ACLResourceTypeTopic, name).Has(op), "%v on %s under %+v", op, name, acls)
			}
			require.Equal(t, some, rules.AllowsSome(who, op, kmsg.ACLResourceTypeTopic), "%v under %+v", op, acls)
		}
	}
}

func TestSuperUsersNeedNoACL(t *testing.T) {
	rules := securePolicy(t).Rules(imageWith(t, map[string]string{"super.users": "User:ops; User:CN=a,O=b"}))
	for user, want := range map[string]bool{Admin: true, "ops": true, "CN=a,O=b": true, "app": false, Anonymous: false} {
		require.Equal(t, want, rules.Allowed(NewIdentity(user, netip.IPv6Loopback()), kmsg.ACLResourceTypeCluster, ClusterName).Has(kmsg.ACLOperationAlter), user)
	}
	require.False(t, rules.Allowed(Identity{}, kmsg.ACLResourceTypeCluster, ClusterName).Has(kmsg.ACLOperationAlter))
}

func BenchmarkAllowed(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		var acls []metadata.ACL
		for i := range count {
			acls = append(acls, metadata.ACL{
				ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: fmt.Sprintf("team-%05d", i), PatternType: kmsg.ACLResourcePatternTypePrefixed,
				Principal: "User:app", Host: "*", Operation: kmsg.ACLOperationWrite, Permission: kmsg.ACLPermissionTypeAllow,
			})
		}
		rules, who := securePolicy(b).Rules(imageWith(b, nil, acls...)), NewIdentity("app", netip.IPv6Loopback())
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				rules.Allowed(who, kmsg.ACLResourceTypeTopic, "team-00007.orders")
			}
		})
	}
}

func TestA2OnlyTheExactNonceAndItsDoubledFormAreAccepted(t *testing.T) {
	p := securePolicy(t)
	finish := func(noncePrefix, password string) (string, error) {
		const first = "n=admin,r=mine"
		login := p.NewLogin(t.Context(), "SCRAM-SHA-256", metadata.Empty())
		challenge, _, err := login.Step([]byte("n,," + first))
		require.NoError(t, err)
		combined, _, _ := strings.Cut(string(challenge[2:]), ",")
		salted, err := pbkdf2.Key(sha256.New, password, p.admin.Credentials[metadata.ScramSHA256].Salt, MinIterations, sha256.Size)
		require.NoError(t, err)
		final, proof := "c=biws,r="+noncePrefix+combined, mac(sha256.New, salted, "Client Key")
		transcript := first + "," + string(challenge) + "," + final
		subtle.XORBytes(proof, proof, mac(sha256.New, digest(sha256.New, proof), transcript))
		reply, user, err := login.Step([]byte(final + ",p=" + base64.StdEncoding.EncodeToString(proof)))
		if err == nil {
			require.Equal(t, "v="+base64.StdEncoding.EncodeToString(mac(sha256.New, mac(sha256.New, salted, "Server Key"), transcript)), string(reply))
		}
		return user, err
	}
	for prefix, want := range map[string]string{"": Admin, "mine": Admin, "other": "", "minemine": ""} {
		user, err := finish(prefix, password)
		require.Equal(t, want, user, prefix)
		require.Equal(t, want == "", err != nil)
		_, err = finish(prefix, "wrong")
		require.Error(t, err)
	}
}

func TestAProvenPasswordSkipsTheQueueUntilItChanges(t *testing.T) {
	p := securePolicy(t)
	withPassword := func(password string) *metadata.Image {
		image, err := metadata.Empty().Apply([]metadata.Record{newUser("app", password).Record()}, 1)
		require.NoError(t, err)
		return image
	}
	image := withPassword("first")
	ok, err := p.CheckPassword(t.Context(), image, "app", "first")
	require.NoError(t, err)
	require.True(t, ok)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	ok, _ = p.CheckPassword(ended, image, "app", "first")
	require.True(t, ok)
	_, err = p.CheckPassword(ended, image, "app", "wrong")
	require.ErrorIs(t, err, context.Canceled)

	for _, later := range []*metadata.Image{withPassword("second"), metadata.Empty()} {
		ok, err = p.CheckPassword(t.Context(), later, "app", "first")
		require.NoError(t, err)
		require.False(t, ok)
	}
}

func FuzzNoTokenLogsInWithoutThePassword(f *testing.F) {
	f.Add(uint8(0), []byte("\x00admin\x00guess"), []byte(""))
	f.Add(uint8(1), []byte("n,,n=admin,r=abc"), []byte("c=biws,r=abcabc,p=AAAA"))
	f.Add(uint8(2), []byte("n,a=x,n==2C,r="), []byte(",,"))
	p := securePolicy(f)
	f.Fuzz(func(t *testing.T, mechanism uint8, first, second []byte) {
		login := p.NewLogin(t.Context(), p.mechanisms[int(mechanism)%len(p.mechanisms)], metadata.Empty())
		for _, token := range [][]byte{first, second} {
			_, user, err := login.Step(token)
			if err != nil || strings.Contains(string(token), password) {
				return
			}
			require.Empty(t, user)
		}
	})
}

// writeCertificate stores a self-signed certificate with its key, as one PEM file with the given age, a BOM and CRLF.
func writeCertificate(t *testing.T, path, name string, age time.Duration) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: name, Organization: []string{"Shop"}}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(nil, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	asWindowsSavesIt := "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")
	require.NoError(t, os.WriteFile(path, []byte(asWindowsSavesIt), 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	pair, err := tls.X509KeyPair(text, text)
	require.NoError(t, err)
	return pair
}

func TestMutualTLSNamesTheClientAndFollowsItsFiles(t *testing.T) {
	serverFile, clientFile := filepath.Join(t.TempDir(), "server.pem"), filepath.Join(t.TempDir(), "client.pem")
	server, client := writeCertificate(t, serverFile, "broker", time.Hour), writeCertificate(t, clientFile, "app", time.Hour)
	o := optionsFor(t, "DEFAULT", "0.0.0.0", "ssl.client.auth=required",
		"firn.tls.cert.file="+serverFile, "firn.tls.key.file="+serverFile, "firn.tls.client.ca.file="+clientFile)
	o.AdminPassword = ""
	p, err := NewPolicy(o)
	require.NoError(t, err)
	listener, _ := p.Listener("DEFAULT")
	socket, err := tls.Listen("tcp", "127.0.0.1:0", listener.TLS)
	require.NoError(t, err)
	defer socket.Close()
	userOf := func(trusted tls.Certificate, shown ...tls.Certificate) string {
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "broker", Certificates: shown}
		config.RootCAs.AddCert(trusted.Leaf)
		far, err := net.Dial("tcp", socket.Addr().String())
		require.NoError(t, err)
		defer far.Close()
		go func() { _ = tls.Client(far, config).Handshake() }()
		near, err := socket.Accept()
		require.NoError(t, err)
		defer near.Close()
		near.SetDeadline(time.Now().Add(time.Minute))
		if near.(*tls.Conn).Handshake() != nil {
			return "refused"
		}
		return CertificateUser(near.(*tls.Conn).ConnectionState())
	}
	require.Equal(t, "CN=app,O=Shop", userOf(server, client))
	require.Equal(t, "refused", userOf(server))

	newServer, newClient := writeCertificate(t, serverFile, "broker", 0), writeCertificate(t, clientFile, "next", 0)
	require.Equal(t, "refused", userOf(newServer, client))
	require.Equal(t, "CN=next,O=Shop", userOf(newServer, newClient))
}

func TestANameThatNoCertificateCanHoldStopsTheStart(t *testing.T) {
	for name, ok := range map[string]bool{"kafka.example.com": true, "*.example.com": true, "2001:db8::1": true, "kafka:9092": false, "bücher.example": false} {
		_, err := NewPolicy(optionsFor(t, "DEFAULT", "0.0.0.0", "firn.tls.names="+name))
		require.Equal(t, ok, err == nil, "%s: %v", name, err)
	}
}
