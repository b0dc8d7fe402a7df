package agent

import (
	"slices"

	"firn/agent/api"
	"firn/agent/console"
)

// serveConsole shows on the HTTP port what the Kafka ports serve.
func (a *Agent) serveConsole(server *api.Server) {
	names := slices.Concat(a.static.Local.FirnTLSNames, []string{a.httpSocket.host, a.peerSocket.advertised.host})
	for _, listener := range a.advertised() {
		names = append(names, listener.Host)
	}
	started := console.Start(a.mux, console.Options{
		Member: a.member, Replicas: a.replicas, Groups: server.Groups, Status: server.Status, Peers: a.peers, Traffic: server.Traffic,
		Policy: a.policy, Names: names, Insecure: a.config.Insecure, Logger: a.logger, Metrics: a.metrics,
	})
	a.console.Store(started)
	a.onStop(started.Close)
}
