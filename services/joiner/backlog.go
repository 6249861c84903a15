package joiner

import (
	"context"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Unprocessed returns what the join in a file has yet to commit of its inputs. It need not be running.
func Unprocessed(ctx context.Context, file string, runtime engine.Config) ([]stream.Extent, error) {
	j, err := spec.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return engine.Unprocessed(ctx, &newRunner(j, Config{Engine: runtime}).config.Engine)
}
