package console

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/agent/auth"
	"firn/agent/auth/certs"
	"firn/metadata"
)

func guardOf(t *testing.T, listener, password string, insecure bool) *guard {
	authority, err := certs.New("console-test-secret-0123456789abcdefghijklmnop")
	require.NoError(t, err)
	policy, err := auth.NewPolicy(auth.Options{
		Listen: []metadata.Listener{{Name: listener, Host: "127.0.0.1"}}, Authority: authority, AdminPassword: password,
	})
	require.NoError(t, err)
	g := newGuard(Options{Policy: policy, Insecure: insecure, Names: []string{"", "agent_1", "*.firn.test"}, Logger: slog.New(slog.DiscardHandler)})
	g.image = metadata.Empty
	return g
}

func answerTo(g *guard, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	if _, ok := g.admit(w, r); ok {
		w.WriteHeader(http.StatusNoContent)
	}
	return w
}

func TestP9OffLoopbackTheConsoleNeedsTLSAndALogin(t *testing.T) {
	const near, far, in = "127.0.0.1:4000", "192.0.2.7:4000", http.StatusNoContent
	for name, c := range map[string]struct {
		listener, adminPassword, from, given string
		encrypted, insecure                  bool
		want                                 int
	}{
		"no logins, near":            {listener: "PLAINTEXT", from: near, want: in},
		"no logins, far":             {listener: "PLAINTEXT", from: far, want: http.StatusForbidden},
		"no logins, far, encrypted":  {listener: "SSL", from: far, encrypted: true, want: http.StatusForbidden},
		"no logins, far, insecure":   {listener: "PLAINTEXT", from: far, insecure: true, want: in},
		"near, no password":          {listener: "SASL_SSL", adminPassword: "right", from: near, want: http.StatusUnauthorized},
		"near, password":             {listener: "SASL_SSL", adminPassword: "right", from: near, given: "right", want: in},
		"far, clear, no password":    {listener: "SASL_SSL", adminPassword: "right", from: far, want: http.StatusTemporaryRedirect},
		"far, clear, password":       {listener: "SASL_SSL", adminPassword: "right", from: far, given: "right", want: http.StatusTemporaryRedirect},
		"far, clear, no TLS at all":  {listener: "SASL_PLAINTEXT", adminPassword: "right", from: far, given: "right", want: http.StatusForbidden},
		"far, encrypted, password":   {listener: "SASL_SSL", adminPassword: "right", from: far, given: "right", encrypted: true, want: in},
		"far, encrypted, wrong":      {listener: "SASL_SSL", adminPassword: "right", from: far, given: "wrong", encrypted: true, want: http.StatusUnauthorized},
		"far, insecure, password":    {listener: "SASL_SSL", adminPassword: "right", from: far, given: "right", insecure: true, want: in},
		"far, insecure, no password": {listener: "SASL_SSL", adminPassword: "right", from: far, insecure: true, want: http.StatusUnauthorized},
	} {
		t.Run(name, func(t *testing.T) {
			r := httptest.NewRequest(http.MethodGet, "/topics?q=a", nil)
			r.Host, r.RemoteAddr = "localhost:9292", c.from
			if c.encrypted {
				r.TLS = new(tls.ConnectionState)
			}
			if c.given != "" {
				r.SetBasicAuth(auth.Admin, c.given)
			}
			w := answerTo(guardOf(t, c.listener, c.adminPassword, c.insecure), r)
			require.Equal(t, c.want, w.Code)
			require.Equal(t, c.want == http.StatusUnauthorized, w.Header().Get("WWW-Authenticate") != "")
			if c.want == http.StatusTemporaryRedirect {
				require.Equal(t, "https://localhost:9292/topics?q=a", w.Header().Get("Location"))
			}
		})
	}
}

func TestOnlyKnownHostNamesAreAnswered(t *testing.T) {
	g := guardOf(t, "PLAINTEXT", "", true)
	for _, host := range []string{"localhost", "LocalHost.:9292", "127.0.0.1:9292", "[::1]:9292", "10.1.2.3", "agent_1:9292", "a.firn.test"} {
		require.True(t, g.knowsHost(host), host)
	}
	for _, host := range []string{"", ":9292", "other.test", "localhost.other.test", "127.0.0.1.other.test:9292", "a.b.firn.test"} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Host = host
		require.Equal(t, http.StatusMisdirectedRequest, answerTo(g, r).Code, host)
	}
}
