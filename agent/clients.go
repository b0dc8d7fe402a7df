package agent

import (
	"firn/agent/api"
	"firn/agent/coordinator"
	"firn/agent/group"
	"firn/agent/status"
	"firn/agent/txn"
)

// serveClients starts the coordinators, and then answers on the Kafka ports.
func (a *Agent) serveClients() error {
	groups := group.Open(group.Options{Member: a.member, Replicas: a.replicas, Logger: a.logger, Metrics: a.metrics})
	a.onStop(groups.Close)
	transactions := txn.Start(txn.Options{
		Fleet: a.member, Log: coordinator.Replicas(a.replicas), Groups: groups, Peers: a.peers, Logger: a.logger, Metrics: a.metrics,
	})
	a.onStop(transactions.Close)
	fleetStatus := status.New(status.Options{Member: a.member, Replicas: a.replicas, Peers: a.peers, Bucket: a.bucket, Logger: a.logger})
	server := api.New(api.Deps{
		Fleet:        a.member,
		Policy:       a.policy,
		Replicas:     a.replicas,
		Groups:       groups,
		Transactions: transactions,
		Status:       fleetStatus,
		Logger:       a.logger,
		Metrics:      a.metrics,
	})
	a.onStop(server.Close)
	a.serveConsole(server)
	for _, s := range a.clientSockets {
		go func() {
			if err := server.Serve(s.listener, s.name); err != nil {
				a.logger.Error("cannot serve clients", "listener", s.name, "error", err)
			}
		}()
	}
	return nil
}
