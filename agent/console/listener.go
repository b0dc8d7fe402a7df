package console

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"time"
)

const (
	// tlsHandshake is the first byte that a TLS client sends, and no HTTP method begins with it.
	tlsHandshake  = 0x16
	firstByteTime = 10 * time.Second
)

// AlsoTLS makes one port take both plain and TLS connections, so that probes and scrapes need no certificate
// while passwords are encrypted. Without a config it returns inner.
func AlsoTLS(inner net.Listener, config *tls.Config) net.Listener {
	if config == nil {
		return inner
	}
	l := &mixedListener{Listener: inner, config: config, accepted: make(chan accepted)}
	l.open, l.close = context.WithCancel(context.Background())
	go l.run()
	return l
}

type mixedListener struct {
	net.Listener
	config   *tls.Config
	accepted chan accepted
	open     context.Context
	close    context.CancelFunc
}

type accepted struct {
	conn net.Conn
	err  error
}

func (l *mixedListener) run() {
	for l.open.Err() == nil {
		if conn, err := l.Listener.Accept(); err != nil {
			l.deliver(accepted{err: err}) // the server's pause after an error paces this loop
		} else {
			go l.sort(conn)
		}
	}
}

// sort has a goroutine of its own, so that a silent client holds up no other.
func (l *mixedListener) sort(raw net.Conn) {
	first := make([]byte, 1)
	raw.SetReadDeadline(time.Now().Add(firstByteTime))
	_, err := io.ReadFull(raw, first)
	raw.SetReadDeadline(time.Time{})
	var conn net.Conn = &rewound{raw, io.MultiReader(bytes.NewReader(first), raw)}
	if first[0] == tlsHandshake {
		conn = tls.Server(conn, l.config)
	}
	if err != nil || !l.deliver(accepted{conn: conn}) {
		_ = raw.Close()
	}
}

func (l *mixedListener) deliver(a accepted) bool {
	select {
	case l.accepted <- a:
		return true
	case <-l.open.Done():
		return false
	}
}

func (l *mixedListener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *mixedListener) Close() error {
	l.close()
	return l.Listener.Close()
}

// rewound is a connection with its first byte put back.
type rewound struct {
	net.Conn
	reader io.Reader
}

func (r *rewound) Read(p []byte) (int, error) { return r.reader.Read(p) }
