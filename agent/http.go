package agent

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"firn/agent/console"
)

const maxConcurrentScrapes = 8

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
	a.mux.Handle("GET /metrics", promhttp.HandlerFor(a.metrics, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxConcurrentScrapes,
		DisableCompression:  true, // a compressor would keep megabytes in an idle agent
	}))
	server := &http.Server{
		Handler: a.mux, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(a.logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	go func() { _ = server.Serve(console.AlsoTLS(a.httpSocket.listener, a.policy.BrowserTLS())) }()
	a.onClose(server.Close)
	return nil
}
