package server

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
)

const (
	pipeBufferBytes = 256 << 10
	// A process imports files and answers its page's queries. It has no need to administer itself.
	pipeRights = Read | Write
)

// Pipe is how a process calls its own services: in memory, so without TLS or credentials.
type Pipe struct{ listener *bufconn.Listener }

// NewPipe returns one whose calls wait until a server has it and runs.
func NewPipe() *Pipe { return &Pipe{bufconn.Listen(pipeBufferBytes)} }

// DialOption sends a client through the pipe, whatever its address.
func (p *Pipe) DialOption() grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return p.listener.DialContext(ctx) })
}

func isPipe(address net.Addr) bool { return address.Network() == "bufconn" }

type exceptOnPipe struct {
	credentials.TransportCredentials
}

func (c exceptOnPipe) ServerHandshake(connection net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if isPipe(connection.RemoteAddr()) {
		return insecure.NewCredentials().ServerHandshake(connection)
	}
	return c.TransportCredentials.ServerHandshake(connection)
}
