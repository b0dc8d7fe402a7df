package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"firn/agent"
	"firn/agent/auth"
	"firn/agent/auth/certs"
	"firn/agent/status"
)

// connection holds the flags that every client command has. Of such a command, only these are also variables.
type connection struct {
	flags *pflag.FlagSet

	bootstrap, user, mechanism string
	tls                        bool
	caPath, certPath, keyPath  string
	timeout                    time.Duration
	json                       bool
}

func newConnection(timeout time.Duration) *connection {
	c := &connection{flags: pflag.NewFlagSet("", pflag.ContinueOnError), timeout: timeout}
	c.flags.SortFlags = false
	c.flags.BoolVar(&c.json, "json", false, "print JSON")
	c.flags.StringVarP(&c.bootstrap, "bootstrap", "b", agent.DefaultListen, "`HOST:PORT` of an agent, or several with commas")
	c.flags.Var((*durationFlag)(&c.timeout), "timeout", "how long to wait for the cluster (0 for no limit)")
	c.flags.StringVar(&c.user, "user", "", "`NAME` to log in as, with the password in FIRN_PASSWORD or FIRN_PASSWORD_FILE")
	c.flags.StringVar(&c.mechanism, "mechanism", "SCRAM-SHA-512", "`NAME` of the login's mechanism: SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN")
	c.flags.BoolVar(&c.tls, "tls", false, "use TLS (implied by a login and by the flags below)")
	c.flags.StringVar(&c.caPath, "tls-ca", "", "PEM `FILE` to trust (default the CA of FIRN_SECRET, or else the system's)")
	c.flags.StringVar(&c.certPath, "tls-cert", "", "PEM `FILE` with a client certificate")
	c.flags.StringVar(&c.keyPath, "tls-key", "", "PEM `FILE` with its key")
	return c
}

func (c *connection) seeds() (seeds []string) {
	for _, seed := range listSeparator.Split(clean(c.bootstrap), -1) {
		// Kafka's own settings write an address as PLAINTEXT://host:port.
		if _, address, found := strings.Cut(seed, "://"); found {
			seed = address
		}
		if seed != "" {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}

func (c *connection) options() ([]kgo.Opt, error) {
	if len(c.seeds()) == 0 {
		return nil, errors.New("--bootstrap is empty: give an agent's HOST:PORT")
	}
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(status.Key.Int16(), 0)
	options := []kgo.Opt{
		kgo.SeedBrokers(c.seeds()...), kgo.ClientID("firn"), kgo.SoftwareNameAndVersion(status.ClientName, "1"),
		kgo.MaxVersions(versions), kgo.MetadataMinAge(250 * time.Millisecond), kgo.DisableClientMetrics(),
	}
	login, err := c.login()
	if err != nil {
		return nil, err
	}
	if login != nil {
		options = append(options, kgo.SASL(login))
	}
	if !c.flags.Changed("tls") {
		c.tls = login != nil || c.caPath != "" || c.certPath != "" || c.keyPath != ""
	}
	if !c.tls {
		return options, nil
	}
	config, err := c.tlsConfig()
	return append(options, kgo.DialTLSConfig(config)), err
}

// login is nil without a password. On an agent's host, the agent's own variables log in as admin.
func (c *connection) login() (sasl.Mechanism, error) {
	c.user = clean(c.user)
	password, err := readSecret("FIRN_PASSWORD")
	if err == nil && password == "" && (c.user == "" || c.user == auth.Admin) {
		if password, err = readSecret("FIRN_ADMIN_PASSWORD"); password != "" {
			c.user = auth.Admin
		}
	}
	switch {
	case err != nil || password == "" && c.user == "":
		return nil, err
	case password == "":
		return nil, fmt.Errorf("there is no password for %q: set FIRN_PASSWORD or FIRN_PASSWORD_FILE", c.user)
	case c.user == "":
		return nil, errors.New("FIRN_PASSWORD is set without a user: pass --user NAME, or set FIRN_USER")
	}
	switch strings.ToUpper(clean(c.mechanism)) {
	case "SCRAM-SHA-512":
		return scram.Auth{User: c.user, Pass: password}.AsSha512Mechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: c.user, Pass: password}.AsSha256Mechanism(), nil
	case "PLAIN":
		return plain.Auth{User: c.user, Pass: password}.AsMechanism(), nil
	}
	return nil, fmt.Errorf("--mechanism %q: use SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN", c.mechanism)
}

func (c *connection) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	trusted, err := c.trustedPEM()
	if err != nil {
		return nil, err
	}
	if trusted != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(clean(string(trusted)))) {
			return nil, fmt.Errorf("--tls-ca %s holds no PEM certificate: make the file with `firn cluster ca`", c.caPath)
		}
	}
	if c.certPath != "" || c.keyPath != "" {
		pair, err := tls.LoadX509KeyPair(c.certPath, c.keyPath)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// trustedPEM is nil for the system's roots.
func (c *connection) trustedPEM() ([]byte, error) {
	if c.caPath != "" {
		content, err := os.ReadFile(c.caPath)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		return content, nil
	}
	secrets, err := readFleetSecrets()
	if err != nil || secrets == nil {
		return nil, err
	}
	authority, err := certs.New(secrets...)
	if err != nil {
		return nil, fmt.Errorf("FIRN_SECRET: %w", err)
	}
	return authority.PEM(), nil
}
