package server

import (
	"context"

	"google.golang.org/protobuf/proto"
)

// Refusal is a call that the server turned down before its handler had a request.
type Refusal struct {
	// Call is a gRPC method's full name, or an HTTP method and path.
	Call  string
	Cause error
	// A request with too many items has their number, and its Start up to the first.
	Items int
	Start proto.Message
}

func (s *Server) noteRefusal(ctx context.Context, refusal Refusal) {
	for i := range s.services {
		if hear := s.services[i].Refused; hear != nil {
			hear(ctx, refusal)
		}
	}
}
