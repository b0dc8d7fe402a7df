package peer

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	frameHeaderBytes = 4 + 8 + 4
	maxBodyBytes     = 128 << 20
	writeTimeout     = 30 * time.Second
)

// frame is one call or its reply: body length, id, timeout, a short name, then the body in JSON.
// A call's name is its method; a reply's is its outcome.
type frame struct {
	id        uint64
	timeoutMs uint32 // 0: none
	name      string
	body      []byte
}

const (
	outcomeOK         = ""
	outcomeKafkaError = "kafka" // the body is a kafkaerr.Error
	outcomeError      = "error" // the body is plain text
)

func (f frame) encode() []byte {
	out := make([]byte, 0, frameHeaderBytes+1+len(f.name)+len(f.body))
	out = binary.BigEndian.AppendUint32(out, uint32(len(f.body)))
	out = binary.BigEndian.AppendUint64(out, f.id)
	out = binary.BigEndian.AppendUint32(out, f.timeoutMs)
	return append(appendShort(out, f.name), f.body...)
}

func writeFrame(conn net.Conn, f frame) error {
	if err := conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	_, err := conn.Write(f.encode())
	return err
}

func readFrame(r io.Reader) (f frame, err error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return f, err
	}
	bodyBytes := int(binary.BigEndian.Uint32(header[:]))
	if err := checkSize(bodyBytes); err != nil {
		return f, err
	}
	f.id, f.timeoutMs = binary.BigEndian.Uint64(header[4:]), binary.BigEndian.Uint32(header[12:])
	if f.name, err = readShort(r); err != nil {
		return f, err
	}
	// Memory follows the bytes that arrive, not the length that was claimed.
	f.body, err = io.ReadAll(io.LimitReader(r, int64(bodyBytes)))
	if err == nil && len(f.body) < bodyBytes {
		err = io.ErrUnexpectedEOF
	}
	return f, err
}

func checkSize(bodyBytes int) error {
	if bodyBytes > maxBodyBytes {
		return fmt.Errorf("a message of %d bytes between agents is over the limit of %d", bodyBytes, maxBodyBytes)
	}
	return nil
}
