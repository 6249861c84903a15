package connect

import (
	"context"
	"fmt"
	"net/http"

	"github.com/rekap/rekap/internal/settings"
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

// change stores what decide makes of a name's registration, and returns once that runs. One without a config is no connector.
func (w *Worker) change(ctx context.Context, name string, decide func(stored *registration) error) error {
	if _, isFile := w.files[name]; isFile {
		return refuse(http.StatusConflict, "Connector %s already exists, from a --connector file; change that file, or start without it", name)
	}
	return w.inTurn(ctx, func() error {
		if err := w.refresh(ctx); err != nil {
			return err
		}
		stored := w.registered[name]
		if stored.Config != nil && w.find(name) == nil {
			return refuse(http.StatusConflict, "Connector %s already exists, in another service; send the request there", name)
		}
		if err := decide(&stored); err != nil {
			return err
		}
		if err := w.registry.store(ctx, name, stored); err != nil {
			return err
		}
		return w.refresh(ctx)
	})
}

func (w *Worker) register(ctx context.Context, c Connector, replace bool) (created bool, err error) {
	err = w.change(ctx, c.Name, func(stored *registration) error {
		created = stored.Config == nil
		if !created && !replace {
			return refuse(http.StatusConflict, "Connector %s already exists", c.Name)
		}
		if created && len(w.registered) >= maxRegistered {
			return refuse(http.StatusBadRequest, "%d connectors are registered, which is the most; delete one first", maxRegistered)
		}
		if created {
			stored.State = c.State
		}
		return w.configure(c.Name, stored, c.Config)
	})
	return created, err
}

func (w *Worker) configure(name string, stored *registration, config Config) error {
	if err := config.unmask(stored.Config); err != nil {
		return invalid(err)
	}
	stored.Config = config
	return invalid(w.validate(w.remote(name, *stored)))
}

// patch removes the settings that are empty.
func (w *Worker) patch(ctx context.Context, name string, changes Config) error {
	return w.change(ctx, name, func(stored *registration) error {
		if stored.Config == nil {
			return notFound(name)
		}
		// Passwords go through their masks, so that none follows a changed URL.
		c := Connector{Name: name, Config: stored.Config.masked()}
		for key, value := range changes {
			if c.Config[key] = value; value == "" {
				delete(c.Config, key)
			}
		}
		if err := c.complete(name); err != nil {
			return invalid(err)
		}
		return w.configure(name, stored, c.Config)
	})
}

// invalid returns nil for nil.
func invalid(cause error) error {
	if cause == nil {
		return nil
	}
	return refuse(http.StatusBadRequest, "Connector configuration is invalid and contains the following %d error(s):\n%w", len(settings.KeyErrors(cause)), cause)
}

// BadRequestf is for an error of a Task that the sender of a request must correct.
func BadRequestf(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

func (w *Worker) unregister(ctx context.Context, name string) error {
	return w.change(ctx, name, func(stored *registration) error {
		if stored.Config == nil {
			return notFound(name)
		}
		*stored = registration{}
		return nil
	})
}

// setState lasts until the process ends for a connector from a file, as in a standalone worker.
func (w *Worker) setState(ctx context.Context, name string, state State) error {
	r, err := w.lookUp(ctx, name)
	switch {
	case err != nil:
		return err
	case state != Running && r.task.Unstoppable != "":
		return BadRequestf("%s", r.task.Unstoppable)
	case !r.Remote:
		return w.inTurn(ctx, func() error {
			w.files[name].State = state
			w.reconcile()
			return nil
		})
	}
	return w.change(ctx, name, func(stored *registration) error {
		if stored.State = state; stored.Config == nil {
			return notFound(name)
		}
		return nil
	})
}

// setOffsets keeps its turn, so that this instance does not resume the connector meanwhile.
func (w *Worker) setOffsets(ctx context.Context, name string, offsets []Offset) error {
	return w.inTurn(ctx, func() error {
		if err := w.refresh(ctx); err != nil {
			return err
		}
		switch r := w.find(name); {
		case r == nil:
			return notFound(name)
		case r.State != Stopped:
			return BadRequestf("Connectors must be in the STOPPED state before their offsets can be modified; send PUT /connectors/%s/stop first", name)
		case r.failure.Err() != nil:
			return invalid(r.failure.Err())
		default:
			return r.task.SetOffsets(ctx, offsets)
		}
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
