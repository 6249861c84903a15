package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// ExplainStall takes the error of a read that did not reach the end of an extent. If an open
// transaction keeps the read from there, it names that instead. The context may have ended.
func (c *Cluster) ExplainStall(ctx context.Context, group string, extent stream.Extent, err error) error {
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefTransaction+2*time.Second)
	defer cancel()
	if open, _ := c.OpenTransaction(ctx, group, extent); open != nil { // otherwise the first error stands
		return errors.New(open.String())
	}
	return err
}
