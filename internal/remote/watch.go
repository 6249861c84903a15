package remote

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A healthy watch becomes more complete every 5 s or so.
const stalledAfter = 15 * time.Second

type watchResponse interface {
	GetLive() bool
	GetCompleteTime() *timestamppb.Timestamp
}

// Watch passes on the latest values and every update, through outages as Call does, until ctx ends.
// It says when updates are held up, and when some cannot be had any more.
func Watch[R watchResponse](ctx context.Context, c *Client, watch iter.Seq2[R, error], deliver func(R) error) error {
	for {
		err := watchUntilError(ctx, c, watch, deliver)
		switch {
		case ctx.Err() != nil:
			return nil
		case status.Code(err) != codes.OutOfRange:
			return err
		}
		c.Say("updates were missed, and only `rekap summaries` has them now (%s); starting again from the latest values", Message(err))
	}
}

func watchUntilError[R watchResponse](ctx context.Context, c *Client, watch iter.Seq2[R, error], deliver func(R) error) error {
	stall := stall{say: c.Say, movedAt: time.Now()}
	cutAt, isOpen, said := time.Now(), false, false
	for response, err := range watch {
		c.noteAnswer(err)
		if err != nil && isOpen {
			cutAt = time.Now()
		}
		switch {
		case err == nil:
			stall.observe(response, time.Now())
			if err := deliver(response); err != nil {
				return err
			}
		case ctx.Err() != nil || !c.retries(err, time.Since(cutAt)):
			return err
		case isOpen:
			c.Say("the watch was cut (%s); it will go on from there", Message(err))
			said = false
		case c.answered && !said && time.Since(cutAt) > time.Second:
			c.Say("waiting: %s", Message(err))
			said = true
		}
		isOpen = err == nil
	}
	return nil
}

// stall goes by whether the complete time moves, so the client's clock need not agree with the server's.
type stall struct {
	say               func(format string, args ...any)
	complete, movedAt time.Time
	said              bool
}

func (s *stall) observe(response watchResponse, now time.Time) {
	switch complete := response.GetCompleteTime(); {
	case complete != nil && complete.AsTime().After(s.complete):
		s.complete, s.movedAt = complete.AsTime(), now
		if s.said {
			s.say("the updates have caught up to %s", s.complete.Format(time.RFC3339))
		}
		s.said = false
	case !response.GetLive():
		s.movedAt = now
	case s.said || now.Sub(s.movedAt) < stalledAfter:
	case s.complete.IsZero():
		s.said = true
		s.say("updates are held up; `rekap status` says why")
	default:
		s.said = true
		s.say("updates are held up, and complete only up to %s; `rekap status` says why", s.complete.Format(time.RFC3339))
	}
}
