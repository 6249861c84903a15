package server

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rekap/rekap/internal/server/api"
)

// transportStream is the part of gRPC's own stream that tells a message's size before it has arrived, as no
// public interface does. If a new version changes these methods, every test that makes a call will say so.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
}

type transportReader struct{ transportStream }

func (r transportReader) Read(p []byte) (int, error) {
	data, err := r.transportStream.Read(len(p))
	defer data.Free()
	return data.CopyTo(p), err
}

// receiveWithinBudget must come after the guard, so that nothing is read from a caller who is not admitted.
func (s *Server) receiveWithinBudget(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	transport, ok := grpc.ServerTransportStreamFromContext(stream.Context()).(transportStream)
	if !ok {
		return status.Error(codes.Internal, "rekap was built with a version of gRPC that it cannot read requests from")
	}
	own := &share{budget: s.budget, waits: call.IsClientStream}
	ctx := context.WithValue(stream.Context(), shareKey{}, own)
	return handle(service, &budgetedStream{streamWithContext{stream, ctx}, s, own, transport, call})
}

type budgetedStream struct {
	streamWithContext
	server    *Server
	share     *share
	transport transportStream
	call      *grpc.StreamServerInfo
}

// SendMsg ends the use of a single request, which a watch would otherwise hold forever.
func (s *budgetedStream) SendMsg(message any) error {
	if !s.call.IsClientStream {
		s.share.hold(nil)
	}
	return s.ServerStream.SendMsg(message)
}

func (s *budgetedStream) RecvMsg(into any) error {
	s.share.hold(nil)
	var header [5]byte // whether the message is compressed, and its size
	if err := s.transport.ReadMessageHeader(header[:]); errors.Is(err, io.EOF) && s.call.IsClientStream {
		return io.EOF
	} else if err != nil {
		return asStatus(err)
	}
	message, isPacked := into.(proto.Message), header[0] == 1
	refusal := Refusal{Call: s.call.FullMethod}
	cost := func(data []byte) (int64, error) {
		items, err := countItems(data, message)
		if err != nil {
			refusal.Items, refusal.Start = items, message
		}
		return DecodedCost(len(data), items), err
	}
	costAsItArrives := cost
	if isPacked {
		costAsItArrives = func([]byte) (int64, error) { return DecodedCost(MaxRequestBytes, MaxRequestItems), nil }
	}
	data, err := s.share.receive(s.ctx, transportReader{s.transport}, int64(binary.BigEndian.Uint32(header[1:])), costAsItArrives)
	if err == nil && isPacked {
		if data, err = unpack(data, s.transport.RecvCompress()); err == nil {
			_, err = cost(data)
		}
	}
	if err == nil {
		return asStatus(proto.Unmarshal(data, message))
	}
	refusal.Cause = asStatus(err)
	if s.ctx.Err() == nil {
		s.server.noteRefusal(s.ctx, refusal)
	}
	return refusal.Cause
}

func asStatus(err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	return api.InvalidField("request", "is damaged or cut short (%v); send it again", err)
}

func unpack(data []byte, compression string) ([]byte, error) {
	compressor := encoding.GetCompressor(compression)
	if compressor == nil {
		return nil, errors.New("it is compressed, but does not say how")
	}
	unpacked, err := compressor.Decompress(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	data, err = io.ReadAll(io.LimitReader(unpacked, MaxRequestBytes+1))
	if len(data) > MaxRequestBytes {
		return nil, ErrTooLarge
	}
	return data, err
}

// countItems counts the items of a request's lists without decoding them. If there are too many, it decodes up to the first.
func countItems(data []byte, message proto.Message) (items int, _ error) {
	fields := message.ProtoReflect().Descriptor().Fields()
	var list string
	var start []byte
	for read := 0; read < len(data); {
		number, _, size := protowire.ConsumeField(data[read:])
		if size < 0 {
			return items, protowire.ParseError(size)
		}
		read += size
		if field := fields.ByNumber(number); field != nil && field.IsList() {
			if items == 0 {
				list, start = string(field.Name()), data[:read]
			}
			items++
		}
	}
	if items <= MaxRequestItems {
		return items, nil
	}
	_ = proto.Unmarshal(start, message) // the first item only tells whose request this was
	return items, api.InvalidField(list, "has %d items, and a request takes at most %d; split it", items, MaxRequestItems)
}
