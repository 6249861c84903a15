package connect

import (
	"context"
	"fmt"
	"net/http"
)

const maxRegistered = 100

// refusal is an error with its HTTP status. Any other error is one that should pass.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

func notFound(name string) error {
	return refuse(http.StatusNotFound, "Connector %.200s not found", name)
}

// load waits until the registry has been read once, so that a restart never shows an empty list.
func (w *Worker) load(ctx context.Context) error {
	if w.loaded.Load() {
		return nil
	}
	return w.inTurn(ctx, func() error { return w.refresh(ctx) })
}

func (w *Worker) lookUp(ctx context.Context, name string) (*running, error) {
	if r := w.find(name); r != nil {
		return r, nil
	}
	// It may have been registered with another instance a moment ago.
	if err := w.inTurn(ctx, func() error { return w.refresh(ctx) }); err != nil {
		return nil, err
	}
	if r := w.find(name); r != nil {
		return r, nil
	}
	return nil, notFound(name)
}

// change stores what decide makes of a name's registered config, and returns once that runs. Nil is no connector.
func (w *Worker) change(ctx context.Context, name string, decide func(stored Config) (Config, error)) error {
	if _, isFile := w.files[name]; isFile {
		return refuse(http.StatusConflict, "Connector %s already exists, from a --connector file; change that file, or start without it", name)
	}
	return w.inTurn(ctx, func() error {
		if err := w.refresh(ctx); err != nil {
			return err
		}
		stored := w.registered[name]
		if stored != nil && w.find(name) == nil {
			return refuse(http.StatusConflict, "Connector %s already exists, in another service; send the request there", name)
		}
		config, err := decide(stored)
		if err != nil {
			return err
		}
		if err := w.registry.store(ctx, name, config); err != nil {
			return err
		}
		return w.refresh(ctx)
	})
}

func (w *Worker) register(ctx context.Context, c Connector, replace bool) (created bool, err error) {
	c.Remote = true
	err = w.change(ctx, c.Name, func(stored Config) (Config, error) {
		created = stored == nil
		if !created && !replace {
			return nil, refuse(http.StatusConflict, "Connector %s already exists", c.Name)
		}
		if created && len(w.registered) >= maxRegistered {
			return nil, refuse(http.StatusBadRequest, "%d connectors are registered, which is the most; delete one first", maxRegistered)
		}
		err := c.Config.unmask(stored)
		if err == nil {
			err = w.validate(c)
		}
		if err != nil {
			return nil, invalid(err)
		}
		return c.Config, nil
	})
	return created, err
}

func invalid(cause error) error {
	return refuse(http.StatusBadRequest, "Connector configuration is invalid: %w", cause)
}

func (w *Worker) unregister(ctx context.Context, name string) error {
	return w.change(ctx, name, func(stored Config) (Config, error) {
		if stored == nil {
			return nil, notFound(name)
		}
		return nil, nil
	})
}

// restartByName acts on this instance only.
func (w *Worker) restartByName(ctx context.Context, name string) error {
	return w.inTurn(ctx, func() error {
		r := w.find(name)
		if r == nil {
			return notFound(name)
		}
		w.restart(r.Connector)
		return nil
	})
}
