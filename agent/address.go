package agent

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

var (
	listenerName = regexp.MustCompile(`^[A-Z0-9_-]{0,64}$`)
	hostName     = regexp.MustCompile(`^[\w.:%-]{0,253}$`)
)

// endpoint is the value of an address flag: [NAME=]HOST:PORT, or NAME://HOST:PORT as Kafka writes it.
type endpoint struct {
	flag string
	name string
	host string
	port int
}

func parseEndpoint(flag, text string) (endpoint, error) {
	e := endpoint{flag: flag}
	address := strings.TrimSpace(text)
	if name, rest, named := strings.Cut(strings.Replace(address, "://", "=", 1), "="); named {
		e.name, address = strings.ToUpper(strings.TrimSpace(name)), strings.TrimSpace(rest)
	}
	host, portText, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil || !listenerName.MatchString(e.name) || !hostName.MatchString(host) {
		return e, fmt.Errorf("%s %.200q is not an address: write HOST:PORT, as in %s", flag, text, DefaultListen)
	}
	e.host, e.port = host, int(port)
	return e, nil
}

// parseEndpoints skips blank values, and refuses two of one name.
func parseEndpoints(flag string, texts []string) (endpoints []endpoint, err error) {
	for _, text := range texts {
		if strings.TrimSpace(text) == "" {
			continue
		}
		e, err := parseEndpoint(flag, text)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(endpoints, func(other endpoint) bool { return other.name == e.name }) {
			return nil, fmt.Errorf("two %s values have the same name: give each its own, as in %s INSIDE=%s", flag, flag, e)
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

func (e endpoint) isWildcard() bool { return e.host == "" || net.ParseIP(e.host).IsUnspecified() }

// socket is a port to listen on, and the address by which others reach it.
type socket struct {
	endpoint
	address    *net.TCPAddr
	advertised endpoint
	listener   net.Listener
}

// planSockets pairs the values of a listen flag with those of its advertise flag. It opens nothing.
func planSockets(listenFlag string, listen []string, advertiseFlag string, advertise []string) ([]*socket, error) {
	listens, listenErr := parseEndpoints(listenFlag, listen)
	adverts, advertiseErr := parseEndpoints(advertiseFlag, advertise)
	if err := errors.Join(listenErr, advertiseErr); err != nil {
		return nil, err
	}
	if len(listens) == 0 {
		return nil, fmt.Errorf("%s is empty: write HOST:PORT", listenFlag)
	}
	sockets := make([]*socket, len(listens))
	for i, e := range listens {
		address, err := net.ResolveTCPAddr("tcp", e.String())
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w; use an address of this machine", listenFlag, e, err)
		}
		sockets[i] = &socket{endpoint: e, address: address, advertised: e}
		sockets[i].advertised.flag = advertiseFlag
	}
	for _, e := range adverts {
		i := slices.IndexFunc(listens, func(l endpoint) bool { return l.name == e.name || (len(listens) == 1 && e.name == "") })
		if i < 0 {
			return nil, fmt.Errorf("%s %s matches no %s: give both the same NAME=", advertiseFlag, e, listenFlag)
		}
		if e.isWildcard() {
			return nil, fmt.Errorf("%s %s cannot be connected to: give the name or address by which others reach this agent", advertiseFlag, e)
		}
		sockets[i].advertised = e
	}
	return sockets, nil
}

func (s *socket) isLoopback() bool { return s.address.IP.IsLoopback() }

func (s *socket) open() error {
	listener, err := net.ListenTCP("tcp", s.address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%s is in use: stop the program that has it, or choose another port with %s: %w", s, s.flag, syscall.EADDRINUSE)
	case err != nil:
		return fmt.Errorf("%w; choose an address of this machine, and a port above 1023, with %s", err, s.flag)
	}
	s.listener = listener
	s.port = listener.Addr().(*net.TCPAddr).Port
	if s.advertised.port == 0 {
		s.advertised.port = s.port
	}
	return nil
}

// pickHost replaces a wildcard in the advertised address by this machine's first address on a network.
func (s *socket) pickHost() error {
	if !s.advertised.isWildcard() {
		return nil
	}
	addresses, err := net.InterfaceAddrs()
	for _, wantV4 := range []bool{true, false} {
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() && (network.IP.To4() != nil) == wantV4 {
				s.advertised.host = network.IP.String()
				return nil
			}
		}
	}
	return errors.Join(fmt.Errorf("this machine has no network address to advertise for %s: set %s", s, s.advertised.flag), err)
}
