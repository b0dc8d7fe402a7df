package peer

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"syscall"
)

const (
	magic           = "FIRN"
	protocolVersion = 1
)

// hello opens every link: the magic, a version byte, then two short strings.
// The answer is one short string, which is empty or the reason for refusing.
// Both are read without a buffer, so the service gets the connection untouched.
type hello struct {
	version byte
	cluster string
	service string
}

func greet(conn io.ReadWriter, h hello) error {
	if max(len(h.cluster), len(h.service)) > math.MaxUint8 {
		return fmt.Errorf("the name of cluster %q or service %q is too long", h.cluster, h.service)
	}
	message := appendShort(appendShort(append([]byte(magic), protocolVersion), h.cluster), h.service)
	if _, err := conn.Write(message); err != nil {
		return fmt.Errorf("no handshake (do both agents have the same FIRN_SECRET?): %w", err)
	}
	refusal, err := readShort(conn)
	if err != nil {
		return fmt.Errorf("no answer (do both agents have the same FIRN_SECRET?): %w", err)
	}
	if refusal != "" {
		return fmt.Errorf("refused: %q", refusal)
	}
	return nil
}

func readHello(r io.Reader) (h hello, err error) {
	var start [len(magic) + 1]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return h, err
	}
	if string(start[:len(magic)]) != magic {
		return h, errors.New("not Firn's peer protocol")
	}
	h.version = start[len(magic)]
	if h.cluster, err = readShort(r); err != nil {
		return h, err
	}
	h.service, err = readShort(r)
	return h, err
}

func answer(w io.Writer, refusal error) error {
	reason := ""
	if refusal != nil {
		reason = refusal.Error()
	}
	_, err := w.Write(appendShort(nil, reason))
	return err
}

func appendShort(out []byte, s string) []byte { return append(append(out, byte(len(s))), s...) }

func readShort(r io.Reader) (string, error) {
	var length [1]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return "", err
	}
	s := make([]byte, length[0])
	_, err := io.ReadFull(r, s)
	return string(s), err
}

// hungUp tells port probes and abandoned dials from real refusals.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, syscall.ECONNRESET)
}
