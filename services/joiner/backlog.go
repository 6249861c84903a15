package joiner

import (
	"context"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Unprocessed returns what the join in a file has yet to commit of its inputs. It need not be running.
func Unprocessed(ctx context.Context, file File, runtime engine.Config) ([]stream.Extent, error) {
	j, err := file.Read()
	if err != nil {
		return nil, err
	}
	return engine.Unprocessed(ctx, &newRunner(j, Config{Engine: runtime}).config.Engine)
}
