package agent

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"firn/agent/console"
	"firn/wire"
)

const (
	maxConcurrentScrapes = 8
	maxHTTPConnections   = 512
)

// serveHTTP starts before anything that can wait, so that a waiting agent can be probed and scraped.
func (a *Agent) serveHTTP() error {
	a.mux = http.NewServeMux()
	a.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "alive") })
	a.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		phase := a.phase.Load()
		if phase != phaseReady {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = fmt.Fprintln(w, phase)
	})
	a.mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		if phase := a.phase.Load(); phase != phaseReady {
			http.Error(w, fmt.Sprintf("This agent is %s. Its log says more.", phase), http.StatusServiceUnavailable)
		} else {
			http.NotFound(w, r)
		}
	})
	a.mux.HandleFunc("GET /metrics", a.metricsHandler())
	server := &http.Server{
		Handler: a.mux, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(a.logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	listener := console.AlsoTLS(newestOnly{a.httpSocket.listener, wire.NewNewest(maxHTTPConnections)}, a.policy.BrowserTLS())
	go func() { _ = server.Serve(listener) }()
	a.onClose(server.Close)
	return nil
}

func (a *Agent) metricsHandler() http.HandlerFunc {
	scrapes := semaphore.NewWeighted(maxConcurrentScrapes)
	return func(w http.ResponseWriter, r *http.Request) {
		ofScraper := prometheus.NewRegistry()
		if c := a.console.Load(); c != nil {
			lag, admitted := c.Lag(w, r)
			if !admitted {
				return
			}
			ofScraper.MustRegister(lag)
		}
		if !scrapes.TryAcquire(1) {
			http.Error(w, fmt.Sprintf("%d scrapes are under way; try again.", maxConcurrentScrapes), http.StatusServiceUnavailable)
			return
		}
		defer scrapes.Release(1)
		// A compressor would keep megabytes in an idle agent.
		promhttp.HandlerFor(prometheus.Gatherers{a.metrics, ofScraper}, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	}
}

// newestOnly lets no crowd of strangers keep a health check out.
type newestOnly struct {
	net.Listener
	newest *wire.Newest
}

func (l newestOnly) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.newest.Add(conn)
	}
	return conn, err
}
