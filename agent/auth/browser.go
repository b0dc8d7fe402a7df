package auth

import "crypto/tls"

// TakesPasswords reports whether some listener lets clients log in with one.
func (p *Policy) TakesPasswords() bool {
	for _, l := range p.listeners {
		if l.Protocol.UsesSASL() {
			return true
		}
	}
	return false
}

// BrowserTLS has the certificate of the Kafka listeners, and is nil if none uses TLS.
// Where those take client certificates it asks for one, but lets a browser without one go on to give a password.
func (p *Policy) BrowserTLS() *tls.Config {
	var config *tls.Config
	for _, l := range p.listeners {
		if l.TLS != nil && (config == nil || l.Protocol == SSL) {
			config = l.TLS
		}
	}
	if config == nil || config.GetConfigForClient == nil {
		return config
	}
	return &tls.Config{MinVersion: config.MinVersion, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		current, err := config.GetConfigForClient(hello)
		if err == nil {
			current.ClientAuth = tls.VerifyClientCertIfGiven
		}
		return current, err
	}}
}
