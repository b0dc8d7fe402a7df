package certs

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	secretA = "0f3b7c1d9e2a4856b0c7d3e1f9a24c68"
	secretB = "9a1e5d7b3c0f2846e8b1d5a7c3f09e42"
)

func authority(t *testing.T, secrets ...string) *Authority {
	t.Helper()
	a, err := New(secrets...)
	require.NoError(t, err)
	return a
}

func TestOneSecretAlwaysGivesTheSameCertificate(t *testing.T) {
	require.Equal(t, authority(t, secretA).PEM(), authority(t, " "+secretA+"\r\n").PEM())
	require.NotEqual(t, authority(t, secretA).PEM(), authority(t, secretB).PEM())
	require.Equal(t, append(authority(t, secretA).PEM(), authority(t, secretB).PEM()...), authority(t, secretA, secretB).PEM())
}

func TestWeakSecretsAreRefusedWithoutBeingShown(t *testing.T) {
	for _, weak := range []string{"hunter2", secretA[:31], strings.Repeat("ab", 40), strings.Repeat("password1234", 3)} {
		_, err := New(secretB, weak)
		require.ErrorContains(t, err, "openssl rand")
		require.NotContains(t, err.Error(), weak)
	}
	_, err := New("")
	require.Error(t, err)
}

func TestAServerCertificateIsRenewedAndOpensNoPeerPort(t *testing.T) {
	a, now := authority(t, secretA), time.Now()
	a.now = func() time.Time { return now }
	config := a.ServerTLS([]string{"kafka.test", "192.0.2.1", peerName})
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(a.PEM()))
	for range 4 {
		served, err := config.GetCertificate(nil)
		require.NoError(t, err)
		leaf, err := x509.ParseCertificate(served.Certificate[0])
		require.NoError(t, err)
		verify := func(roots *x509.CertPool, name string) error {
			_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: now})
			return err
		}
		require.NoError(t, verify(trusted, "kafka.test"))
		require.NoError(t, verify(trusted, "192.0.2.1"))
		require.Error(t, verify(trusted, "other.test"))
		require.Error(t, verify(a.PeerTLS().ClientCAs, peerName))
		now = now.Add(leafLifetime * 2 / 3)
	}
}
