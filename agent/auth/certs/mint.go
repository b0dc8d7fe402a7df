package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"net"
	"sync"
	"time"
)

const (
	leafLifetime   = 30 * 24 * time.Hour
	renewAfter     = leafLifetime / 3
	clockTolerance = 24 * time.Hour
)

type root struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// deriveRoot gives the same certificate, byte for byte, wherever the secret is the same.
func deriveRoot(secret, name string) (root, error) {
	scalar, err := derive(secret, name+" root key")
	if err != nil {
		return root{}, err
	}
	scalar[0] &= 0x7f // keeps the scalar below the curve's order
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	if err != nil {
		return root{}, err
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return root{}, err
	}
	fingerprint := sha256.Sum256(public)
	template := &x509.Certificate{
		SerialNumber:          new(big.Int).SetBytes(fingerprint[:16]),
		Subject:               pkix.Name{CommonName: fmt.Sprintf("%s CA %x", name, fingerprint[:4])},
		SubjectKeyId:          fingerprint[:20],
		NotBefore:             time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:              time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	// With no source of randomness, ECDSA signs deterministically (RFC 6979).
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return root{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	return root{certificate: certificate, key: key}, err
}

// leaf is an agent's own certificate, minted on first use and again well before it expires.
type leaf struct {
	root   root
	names  []string
	usages []x509.ExtKeyUsage
	now    func() time.Time

	mu       sync.Mutex
	minted   *tls.Certificate
	mintedAt time.Time
}

func (l *leaf) current() (*tls.Certificate, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now().Round(0) // validity follows the wall clock, jumps included
	if age := now.Sub(l.mintedAt); l.minted == nil || age > renewAfter || age < 0 {
		minted, err := l.mint(now)
		if err != nil {
			return nil, fmt.Errorf("mint a certificate for %q: %w", l.names, err)
		}
		l.minted, l.mintedAt = minted, now
	}
	return l.minted, nil
}

func (l *leaf) mint(now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Firn agent"},
		NotBefore:   now.Add(-clockTolerance),
		NotAfter:    now.Add(leafLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: l.usages,
	}
	for _, name := range l.names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, l.root.certificate, key.Public(), l.root.key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
