package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"

	"firn/agent/auth"
	"firn/metadata"
)

const defaultListenerName = "DEFAULT"

// planPorts reads the address flags, and refuses to expose anything unguarded, before any port is open.
func (a *Agent) planPorts() (err error) {
	c := a.config
	if len(c.Listen) == 0 {
		c.Listen = []string{DefaultListen}
	}
	if a.clientSockets, err = planSockets("--listen", c.Listen, "--advertise", c.Advertise); err != nil {
		return err
	}
	peers, peersErr := planSockets("--peer-listen", []string{cmp.Or(c.PeerListen, DefaultPeerListen)}, "--peer-advertise", []string{c.PeerAdvertise})
	web, webErr := planSockets("--http-listen", []string{cmp.Or(c.HTTPListen, DefaultHTTPListen)}, "", nil)
	if err := errors.Join(peersErr, webErr); err != nil {
		return err
	}
	a.peerSocket, a.httpSocket = peers[0], web[0]
	if !a.peerSocket.isLoopback() && a.authority == nil && !c.Insecure {
		return fmt.Errorf("--peer-listen %s would be open to the network: set FIRN_SECRET on every agent to the output of `openssl rand -hex 32`, or pass --insecure", a.peerSocket)
	}
	var bound []metadata.Listener
	hostErr := a.peerSocket.pickHost()
	for _, s := range a.clientSockets {
		s.name = cmp.Or(s.name, defaultListenerName)
		host := s.address.IP.String()
		if s.isWildcard() {
			host = net.IPv4zero.String()
		}
		bound = append(bound, metadata.Listener{Name: s.name, Host: host, Port: int32(s.port)})
		hostErr = cmp.Or(hostErr, s.pickHost())
	}
	a.policy, err = auth.NewPolicy(auth.Options{
		Listen: bound, Advertise: a.advertised(), Local: a.static.Local,
		Authority: a.authority, AdminPassword: c.AdminPassword, Insecure: c.Insecure, Logger: a.logger,
	})
	return cmp.Or(err, hostErr)
}

func (a *Agent) openPorts() error {
	for _, s := range slices.Concat(a.clientSockets, []*socket{a.peerSocket, a.httpSocket}) {
		if err := s.open(); err != nil {
			return err
		}
		a.onStop(func() { _ = s.listener.Close() }) // its server has closed it, if the start got that far
	}
	return nil
}

func (a *Agent) advertised() (listeners []metadata.Listener) {
	for _, s := range a.clientSockets {
		listeners = append(listeners, metadata.Listener{Name: s.name, Host: s.advertised.host, Port: int32(s.advertised.port)})
	}
	return listeners
}
