// Package certs derives certificate authorities from the fleet's secret, so that agents need no certificate files.
package certs

import (
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	minSecretChars   = 32
	minDistinctChars = 10

	// peerName is the one name in every peer certificate: holding the secret is the identity, whatever the address.
	peerName = "peer.firn.invalid"
)

// Authority signs with the first of its secrets and trusts all of them.
// Peers and clients have separate roots, so a certificate shown to clients never opens a peer port.
type Authority struct {
	peerRoots   []root
	clientRoots []root
	tokens      []string
	now         func() time.Time
}

// New derives the authority of one secret, or of two during a rotation. It refuses a weak secret.
func New(secrets ...string) (*Authority, error) {
	if len(secrets) == 0 {
		return nil, errors.New("no secret given: set FIRN_SECRET")
	}
	a := &Authority{now: time.Now}
	for _, secret := range secrets {
		if err := a.trust(strings.TrimSpace(secret)); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *Authority) trust(secret string) error {
	if err := checkStrength(secret); err != nil {
		return err
	}
	peers, peersErr := deriveRoot(secret, "Firn peers")
	clients, clientsErr := deriveRoot(secret, "Firn")
	token, tokenErr := derive(secret, "loopback token")
	if err := errors.Join(peersErr, clientsErr, tokenErr); err != nil {
		return fmt.Errorf("derive keys from the secret: %w", err)
	}
	a.peerRoots = append(a.peerRoots, peers)
	a.clientRoots = append(a.clientRoots, clients)
	a.tokens = append(a.tokens, hex.EncodeToString(token))
	return nil
}

// checkStrength matters because anyone who sees a certificate can test guesses of the secret offline.
func checkStrength(secret string) error {
	distinct := map[rune]bool{}
	for _, char := range secret {
		distinct[char] = true
	}
	repeats := secret != "" && strings.Contains((secret + secret)[1:2*len(secret)-1], secret)
	if len(secret) < minSecretChars || len(distinct) < minDistinctChars || repeats {
		return fmt.Errorf("the secret is too easy to guess: it needs at least %d random characters; make one with `openssl rand -hex 32`", minSecretChars)
	}
	return nil
}

func derive(secret, purpose string) ([]byte, error) {
	return hkdf.Key(sha256.New, []byte(secret), []byte("firn secret v1"), purpose, sha256.Size)
}

// PEM is what clients must trust: one certificate for each secret.
func (a *Authority) PEM() []byte {
	var out []byte
	for _, r := range a.clientRoots {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.certificate.Raw})...)
	}
	return out
}

// Tokens are passwords that only holders of a secret know. Present the first and accept any.
func (a *Authority) Tokens() []string { return a.tokens }

// ServerTLS serves clients with a certificate for the given host names and IP addresses, renewed as it ages.
func (a *Authority) ServerTLS(names []string) *tls.Config {
	own := &leaf{root: a.clientRoots[0], names: names, usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, now: a.now}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own.current() },
	}
}

// PeerTLS is the mutual TLS configuration for both ends of a link between agents.
func (a *Authority) PeerTLS() *tls.Config {
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	own := &leaf{root: a.peerRoots[0], names: []string{peerName}, usages: usages, now: a.now}
	trusted := x509.NewCertPool()
	for _, r := range a.peerRoots {
		trusted.AddCert(r.certificate)
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		ServerName:                  peerName,
		RootCAs:                     trusted,
		ClientCAs:                   trusted,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		GetCertificate:              func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own.current() },
		GetClientCertificate:        func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own.current() },
	}
}
