package console

import (
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"firn/agent/auth"
	"firn/metadata"
)

var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
}

// guard decides who reaches the console.
type guard struct {
	policy   *auth.Policy
	image    func() *metadata.Image
	insecure bool
	// names matches host names as a browser matches a certificate's: in any case, and with wildcards.
	names x509.Certificate

	logger       *slog.Logger
	failureLog   *rate.Limiter
	failedLogins prometheus.Counter
}

func newGuard(o Options) *guard {
	return &guard{
		policy: o.Policy, image: o.Member.Image, insecure: o.Insecure,
		names:  x509.Certificate{DNSNames: append([]string{"localhost"}, o.Names...)},
		logger: o.Logger, failureLog: rate.NewLimiter(1, 10),
		failedLogins: promauto.With(o.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "firn_console_failed_logins_total", Help: "Wrong passwords given to the web console.",
		}),
	}
}

// screen answers, and returns false, unless the request came by a name and a connection that are safe.
func (g *guard) screen(w http.ResponseWriter, r *http.Request) bool {
	for name, value := range safetyHeaders {
		w.Header().Set(name, value)
	}
	switch {
	case !g.knowsHost(r.Host):
		http.Error(w, "The console does not answer to this host name. Use the agent's IP address, or add the name to firn.tls.names.", http.StatusMisdirectedRequest)
	case g.shielded(r) || g.policy.Authenticates() && r.TLS != nil:
		return true
	case g.policy.Authenticates() && g.policy.BrowserTLS() != nil:
		http.Redirect(w, r, "https://"+r.Host+r.URL.RequestURI(), http.StatusTemporaryRedirect)
	default:
		http.Error(w, "Without both TLS and logins, the console answers only on loopback. "+
			"Tunnel to this port, set FIRN_SECRET and FIRN_ADMIN_PASSWORD, or pass --insecure.", http.StatusForbidden)
	}
	return false
}

func (g *guard) shielded(r *http.Request) bool { return g.insecure || clientOf(r).IsLoopback() }

// isStranger reports whether a request makes no attempt to get in, and would not without one.
func (g *guard) isStranger(r *http.Request) bool {
	if !g.policy.Authenticates() {
		return !g.shielded(r) || !g.knowsHost(r.Host)
	}
	_, _, hasPassword := r.BasicAuth()
	return !hasPassword && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0)
}

// knowsHost keeps out a foreign site that has pointed its own name at this agent. An IP address cannot be so pointed.
func (g *guard) knowsHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return net.ParseIP(host) != nil || g.names.VerifyHostname(host) == nil
}

func clientOf(r *http.Request) netip.Addr {
	address, _ := netip.ParseAddrPort(r.RemoteAddr)
	return address.Addr()
}

// admit screens a request and finds who sent it. If it returns false, it has answered.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) (who auth.Identity, ok bool) {
	if !g.screen(w, r) {
		return who, false
	}
	user := auth.Anonymous
	if r.TLS != nil {
		user = auth.CertificateUser(*r.TLS)
	}
	if user == auth.Anonymous && g.policy.Authenticates() {
		if user, ok = g.logIn(w, r); !ok {
			return who, false
		}
	}
	return auth.NewIdentity(user, clientOf(r)), true
}

func (g *guard) logIn(w http.ResponseWriter, r *http.Request) (user string, ok bool) {
	if !g.policy.TakesPasswords() {
		http.Error(w, "This fleet knows its users by their certificates. Open the console with https:// and a client certificate.", http.StatusForbidden)
		return "", false
	}
	if user, password, given := r.BasicAuth(); given {
		ok, err := g.policy.CheckPassword(r.Context(), g.image(), user, password)
		if err != nil {
			http.Error(w, errBusy.Error(), http.StatusServiceUnavailable)
			return "", false
		}
		if ok {
			return user, true
		}
		if g.failedLogins.Inc(); g.failureLog.Allow() {
			g.logger.Warn("a login to the console failed", "client", r.RemoteAddr)
		}
		time.Sleep(auth.FailedLoginDelay)
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="Firn", charset="UTF-8"`)
	http.Error(w, "Log in with the name and password that you use for Kafka clients.", http.StatusUnauthorized)
	return "", false
}
