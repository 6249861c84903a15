// Package api holds what rekap's gRPC services do alike: errors, pages and summaries as messages.
package api

import (
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Error returns a status with an ErrorInfo, so that clients need not parse the
// message. Metadata is pairs of key and value.
func Error(code codes.Code, reason, message string, metadata ...string) error {
	info := &errdetails.ErrorInfo{Domain: "rekap", Reason: reason, Metadata: map[string]string{}}
	for i := 0; i+1 < len(metadata); i += 2 {
		info.Metadata[metadata[i]] = metadata[i+1]
	}
	plain := status.New(code, message)
	if detailed, err := plain.WithDetails(info); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

// InvalidField refuses a request because of one of its fields.
func InvalidField(field, format string, args ...any) error {
	return Error(codes.InvalidArgument, "INVALID_FIELD", field+" "+fmt.Sprintf(format, args...), "field", field)
}

// Unavailable reports an error that should pass, so that the caller tries again.
func Unavailable(cause error) error { return Error(codes.Unavailable, "NOT_READY", cause.Error()) }
