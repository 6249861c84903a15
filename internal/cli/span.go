package cli

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/settings"
)

// readSpan reads --from and --to. One that is empty is returned as nil.
func readSpan(from, to string, in zone) (start, end *timestamppb.Timestamp, err error) {
	bound := func(flag, text string) *timestamppb.Timestamp {
		if text == "" || err != nil {
			return nil
		}
		at, cause := parseInstant(flag, text, in)
		err = cause
		return timestamppb.New(at)
	}
	start, end = bound("--from", from), bound("--to", to)
	if err == nil && start != nil && end != nil && end.AsTime().Before(start.AsTime()) {
		err = settings.Usagef("--to is before --from; swap them")
	}
	return start, end, err
}
