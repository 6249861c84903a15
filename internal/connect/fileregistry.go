package connect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// fileRegistry keeps the remote connectors of a process with an embedded broker, whose
// topics any local program may read and which never forgets a deleted connector's password.
type fileRegistry struct {
	path string
	// released is where they were kept before. It is nil once that has been moved.
	released *topicRegistry
	configs  map[string]registration
}

type registryFile struct {
	Format     int                     `json:"format"`
	Connectors map[string]registration `json:"connectors"`
}

func (r *fileRegistry) load(ctx context.Context) (map[string]registration, error) {
	if r.released == nil {
		return r.configs, nil
	}
	content, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = r.migrate(ctx)
	} else if err == nil {
		err = r.decode(content)
	}
	if err == nil { // also after a crash in the middle of the migration
		err = r.released.kafka.DeleteTopic(ctx, r.released.topic)
	}
	if err == nil {
		r.released = nil
	}
	return r.configs, err
}

func (r *fileRegistry) decode(content []byte) error {
	var file registryFile
	if err := json.Unmarshal(content, &file); err != nil || file.Format != registryFormat {
		return stream.Fatalf("%s is damaged or from a newer rekap; run that rekap, restore the file, or delete it and register the connectors again", r.path)
	}
	r.configs = file.Connectors
	return nil
}

func (r *fileRegistry) migrate(ctx context.Context) error {
	configs, err := r.released.load(ctx)
	if err != nil || len(configs) == 0 {
		return err
	}
	return r.write(configs)
}

func (r *fileRegistry) store(_ context.Context, name string, stored registration) error {
	next := map[string]registration{}
	maps.Copy(next, r.configs)
	stored.Format = registryFormat
	next[name] = stored
	if stored.Config == nil {
		delete(next, name)
	}
	return r.write(next)
}

func (r *fileRegistry) write(configs map[string]registration) error {
	content, _ := json.Marshal(registryFile{registryFormat, configs}) // strings always marshal
	err := os.MkdirAll(filepath.Dir(r.path), 0o700)
	if err == nil {
		err = maybe.WriteFile(r.path, content, 0o600)
	}
	if err != nil {
		return fmt.Errorf("the change is not stored: %w", err)
	}
	r.configs = configs
	return nil
}
