package auth

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"firn/agent/auth/certs"
	"firn/metadata"
	"firn/metadata/settings"
)

// Protocol is a listener's security protocol, by Kafka's name.
type Protocol string

// The protocols.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

// UsesSASL reports whether clients must log in.
func (p Protocol) UsesSASL() bool { return p == SASLPlaintext || p == SASLSSL }

// UsesTLS reports whether connections are encrypted.
func (p Protocol) UsesTLS() bool { return p == SSL || p == SASLSSL }

// Listener is how clients are met at one address.
type Listener struct {
	Name     string
	Protocol Protocol
	// TLS is nil unless the protocol uses it.
	TLS *tls.Config
}

// Options are what an agent is started with.
type Options struct {
	// Listen holds the addresses that are bound, and Advertise those that clients are told.
	Listen, Advertise []metadata.Listener
	// Local is nil for the defaults.
	Local *settings.Local
	// Authority is nil without FIRN_SECRET, and AdminPassword empty without FIRN_ADMIN_PASSWORD.
	Authority     *certs.Authority
	AdminPassword string
	Insecure      bool
	Logger        *slog.Logger
}

// Policy is an agent's stance toward clients.
type Policy struct {
	listeners     map[string]Listener
	mechanisms    []string
	authenticates bool
	// admin is nil without an admin password. Its credentials never leave the process.
	admin *metadata.User
	// decoyKey makes up salts for users that do not exist.
	decoyKey  string
	passwords *passwords

	indexing sync.Mutex
	rules    atomic.Pointer[Rules]
}

// NewPolicy picks each listener's protocol, and refuses a listener that would be open to the network.
//
// The protocol is the listener's entry in listener.security.protocol.map, or its name if that is a protocol.
// Otherwise it is SSL if client certificates are required, SASL_SSL with an admin password, and PLAINTEXT without.
func NewPolicy(o Options) (*Policy, error) {
	if o.Local == nil {
		defaults, _ := settings.ParseStatic(nil)
		o.Local = defaults.Local
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	p := &Policy{listeners: map[string]Listener{}, mechanisms: o.Local.SaslEnabledMechanisms, decoyKey: rand.Text(), passwords: newPasswords()}
	if o.Authority != nil {
		p.decoyKey = o.Authority.Tokens()[0] // a real user's salt is also the same on every agent
	}
	secure := sync.OnceValues(o.serverTLS)
	for _, address := range o.Listen {
		l := Listener{Name: address.Name, Protocol: o.protocolOf(address.Name)}
		if err := o.checkExposure(address, l.Protocol); err != nil {
			return nil, err
		}
		p.authenticates = p.authenticates || l.Protocol.UsesSASL() || l.Protocol == SSL && o.Local.SslClientAuth != "none"
		if l.Protocol.UsesTLS() {
			config, err := secure()
			if err != nil {
				return nil, err
			}
			l.TLS = o.withClientAuth(config, l.Protocol)
		}
		p.listeners[l.Name] = l
	}
	switch {
	case p.authenticates && o.Authority == nil:
		return nil, errNoSecret
	case o.AdminPassword != "" && !p.authenticates:
		return nil, errors.New("FIRN_ADMIN_PASSWORD is set but no listener asks for it: name a listener SASL_SSL, or unset the variable")
	case len(p.mechanisms) == 0:
		return nil, errors.New("sasl.enabled.mechanisms is empty: name a mechanism, or leave the setting out")
	case o.AdminPassword != "":
		p.admin = newUser(Admin, o.AdminPassword)
	}
	return p, nil
}

var errNoSecret = errors.New("TLS and logins need FIRN_SECRET: set it on every agent to the output of `openssl rand -hex 32`")

func (o *Options) protocolOf(name string) Protocol {
	for _, entry := range o.Local.ListenerSecurityProtocolMap {
		if listener, protocol, _ := strings.Cut(entry, ":"); strings.EqualFold(strings.TrimSpace(listener), name) {
			return Protocol(strings.ToUpper(strings.TrimSpace(protocol)))
		}
	}
	switch named := Protocol(strings.ToUpper(name)); {
	case slices.Contains([]Protocol{Plaintext, SSL, SASLPlaintext, SASLSSL}, named):
		return named
	case o.Local.SslClientAuth == "required":
		return SSL
	case o.AdminPassword != "":
		return SASLSSL
	default:
		return Plaintext
	}
}

func (o *Options) checkExposure(address metadata.Listener, protocol Protocol) error {
	ip, _ := netip.ParseAddr(address.Host)
	loopback := ip.Unmap().IsLoopback() || strings.EqualFold(address.Host, "localhost")
	if loopback || o.Insecure || protocol == SASLSSL || protocol == SSL && o.Local.SslClientAuth == "required" {
		return nil
	}
	fix := "make it SASL_SSL"
	if o.AdminPassword == "" {
		fix = "set FIRN_SECRET and FIRN_ADMIN_PASSWORD for SASL_SSL"
	}
	return fmt.Errorf("listener %s on %q would be open to the network as %s, without both TLS and logins: %s, or pass --insecure",
		address.Name, address.Host, protocol, fix)
}

// Listener returns one of the listeners that the policy was made for.
func (p *Policy) Listener(name string) (Listener, bool) {
	l, ok := p.listeners[name]
	return l, ok
}

// Authenticates reports whether some listener authenticates. ACLs then apply on every listener.
func (p *Policy) Authenticates() bool { return p.authenticates }

// Mechanisms lists the enabled SASL mechanisms.
func (p *Policy) Mechanisms() []string { return p.mechanisms }

// FixesPasswordOf reports whether a user's password comes from the agent's environment.
func (p *Policy) FixesPasswordOf(user string) bool { return p.admin != nil && user == Admin }
