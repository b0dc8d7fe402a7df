package auth

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"
)

var certificateName = regexp.MustCompile(`^(\*\.)?[\w.-]{1,253}$`)

// serverTLS is the configuration of every TLS listener, before withClientAuth.
func (o *Options) serverTLS() (*tls.Config, error) {
	config, err := o.serverCertificate()
	if err != nil || o.Local.SslClientAuth == "none" {
		return config, err
	}
	caFile := o.Local.FirnTLSClientCAFile
	if caFile == "" {
		return nil, errors.New("ssl.client.auth needs the authority that signs client certificates: set firn.tls.client.ca.file to its PEM file")
	}
	authorities, err := watchFiles(o.Logger, func() (*x509.CertPool, error) { return loadPool(caFile) }, caFile)
	if err != nil {
		return nil, err
	}
	config.ClientAuth = tls.VerifyClientCertIfGiven
	if o.Local.SslClientAuth == "required" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	base := config.Clone()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := base.Clone()
		current.ClientCAs = authorities.current()
		return current, nil
	}
	return config, nil
}

// withClientAuth applies ssl.client.auth to SSL listeners only, as Kafka does.
func (o *Options) withClientAuth(config *tls.Config, protocol Protocol) *tls.Config {
	if protocol != SSL {
		config = config.Clone()
		config.ClientAuth, config.GetConfigForClient = tls.NoClientCert, nil
	}
	return config
}

func (o *Options) serverCertificate() (*tls.Config, error) {
	certFile, keyFile := o.Local.FirnTLSCertFile, o.Local.FirnTLSKeyFile
	if certFile == "" && keyFile == "" {
		if o.Authority == nil {
			return nil, errNoSecret
		}
		for _, name := range o.Local.FirnTLSNames {
			if net.ParseIP(name) == nil && !certificateName.MatchString(name) {
				return nil, fmt.Errorf("firn.tls.names: %.200q is no host name or IP address; write it without a port, as in kafka.example.com", name)
			}
		}
		names := slices.Concat([]string{"localhost", "127.0.0.1", "::1"}, o.Local.FirnTLSNames)
		for _, address := range o.Advertise {
			names = append(names, address.Host)
		}
		slices.Sort(names)
		return o.Authority.ServerTLS(slices.Compact(names)), nil
	}
	pair, err := watchFiles(o.Logger, func() (*tls.Certificate, error) {
		chain, chainErr := readPEM(certFile)
		key, keyErr := readPEM(keyFile)
		pair, err := tls.X509KeyPair(chain, key)
		if err := cmp.Or(chainErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("firn.tls.cert.file and firn.tls.key.file must name a PEM certificate and its key, without a passphrase: %w", err)
		}
		return &pair, nil
	}, certFile, keyFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.current(), nil },
	}, nil
}

// readPEM drops byte order marks, behind which a block would be skipped. Joined files have them in the middle too.
func readPEM(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	return bytes.ReplaceAll(data, []byte("\ufeff"), nil), err
}

func loadPool(file string) (*x509.CertPool, error) {
	data, err := readPEM(file)
	if err != nil {
		return nil, fmt.Errorf("firn.tls.client.ca.file: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("firn.tls.client.ca.file: %s holds no PEM certificate", file)
	}
	return pool, nil
}

// watched is a value that is loaded again when its files have changed.
type watched[T any] struct {
	files  []string
	load   func() (T, error)
	logger *slog.Logger

	mu       sync.Mutex
	modified []time.Time
	value    T
}

func watchFiles[T any](logger *slog.Logger, load func() (T, error), files ...string) (w *watched[T], err error) {
	w = &watched[T]{files: files, load: load, logger: logger}
	w.modified = w.stat()
	w.value, err = load()
	return w, err
}

func (w *watched[T]) stat() []time.Time {
	times := make([]time.Time, len(w.files))
	for i, file := range w.files {
		if info, err := os.Stat(file); err == nil {
			times[i] = info.ModTime()
		}
	}
	return times
}

// current keeps the last good value while the files are unusable, as they are halfway through a replacement.
func (w *watched[T]) current() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if modified := w.stat(); !slices.EqualFunc(modified, w.modified, time.Time.Equal) {
		w.modified = modified
		if value, err := w.load(); err == nil {
			w.value = value
		} else {
			w.logger.Warn("keeping the TLS files that were loaded earlier", "error", err)
		}
	}
	return w.value
}
