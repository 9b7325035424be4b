package rpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"muster/hdfsutil/internal/remote"
	"muster/internal/wire"
)

// maxReply is Hadoop's own limit. The first bytes of an HTTP or TLS server's
// answer read as a larger length.
const maxReply = 128 << 20

var errNotRPC = fmt.Errorf("%w: the answer is not Hadoop RPC; hdfs:// needs the NameNode's RPC port (often 8020), and its web port needs webhdfs://",
	errors.ErrUnsupported)

// A conn makes one call at a time.
type conn struct {
	net.Conn
	address string
	broken  bool
	expiry  *time.Timer
}

func (c *conn) interrupt() { _ = c.SetDeadline(time.Unix(1, 0)) }

func (c *conn) exchange(callID int32, request ...wire.Message) (wire.Message, error) {
	const success, failure = 0, 1 // The third status is fatal to the connection.
	c.broken = true
	if _, err := c.Write(Frame(request...)); err != nil {
		return nil, err
	}
	var length uint32
	if err := binary.Read(c, binary.BigEndian, &length); err != nil {
		return nil, fmt.Errorf("no answer: %w", err)
	}
	if length > maxReply {
		return nil, errNotRPC
	}
	packet := make([]byte, length)
	if _, err := io.ReadFull(c, packet); err != nil {
		return nil, fmt.Errorf("half an answer: %w", err)
	}
	header, rest, ok := wire.Next(packet) // An RpcResponseHeaderProto.
	if status := header.Int(2); ok && status != success {
		c.broken = status != failure
		return nil, remote.NewException(header.Text(4), header.Text(5))
	}
	reply, _, whole := wire.Next(rest)
	if !ok || !whole || int32(header.Int(1)) != callID {
		return nil, errNotRPC
	}
	c.broken = false
	return reply, nil
}
