package connect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/server/setaside"
)

// This often a worker looks for connectors that were registered with another instance.
const refreshInterval = 3 * time.Second

// Worker runs the connectors of one process. Add its plugins, then its files, then run it.
type Worker struct {
	log     *slog.Logger
	plugins []Plugin
	// files change only in their states, and in turn.
	files map[string]*Connector
	// Providers are for the remote connectors. Version stands for that of every plugin.
	Providers Providers
	Version   string

	// turn holds a token while Run runs and nobody is using the registry, or starting or stopping a connector.
	turn       chan struct{}
	registry   registry
	registered map[string]registration
	// life is the tasks' context. fail ends it, and Run.
	life context.Context
	fail context.CancelCauseFunc
	// loaded is set once the registry has been read.
	loaded atomic.Bool

	mu      sync.Mutex
	running map[string]*running
}

// NewWorker returns a worker with no plugins, which keeps remote connectors on the topic.
func NewWorker(cluster *kafka.Cluster, topic string, log *slog.Logger) *Worker {
	return &Worker{
		log: log, files: map[string]*Connector{}, running: map[string]*running{},
		turn: make(chan struct{}, 1), registry: &topicRegistry{kafka: cluster, topic: topic, log: log},
	}
}

// KeepInFolder makes the worker keep remote connectors in a private file, and move those of its topic there.
func (w *Worker) KeepInFolder(path string) {
	if topic, ok := w.registry.(*topicRegistry); ok {
		w.registry = &fileRegistry{path: filepath.Join(path, topic.topic+".json"), released: topic}
	}
}

// AddPlugin makes the worker run connectors of the plugin's classes.
func (w *Worker) AddPlugin(plugin Plugin) { w.plugins = append(w.plugins, plugin) }

// AddFile checks a connector from the command line, which will run as long as the worker.
func (w *Worker) AddFile(c Connector) error {
	if _, taken := w.files[c.Name]; taken {
		return fmt.Errorf("two connectors are named %s; rename one", c.Name)
	}
	if err := w.validate(c); err != nil {
		return err
	}
	w.files[c.Name] = &c
	return nil
}

// Handles reports whether the connector is of any plugin's kind.
func (w *Worker) Handles(c Connector) bool {
	return slices.ContainsFunc(w.plugins, func(plugin Plugin) bool { return plugin.Handles(c) })
}

func (w *Worker) validate(c Connector) error {
	plugin, err := w.pluginOf(c)
	if err == nil {
		var task Task
		if task, err = plugin.Prepare(c); err == nil && c.State != Running && task.Unstoppable != "" {
			err = errors.New(task.Unstoppable)
		}
	}
	return err
}

func (w *Worker) pluginOf(c Connector) (Plugin, error) {
	var classes []string
	for _, plugin := range w.plugins {
		if plugin.Handles(c) {
			return plugin, nil
		}
		classes = append(classes, plugin.Classes[0])
	}
	return Plugin{}, fmt.Errorf("connector.class: %.200q does not run here, only %s; sinks run in `rekap sink`, sources in `rekap perekam`, and both in `rekap up`",
		c.Class(), strings.Join(classes, " and "))
}

// Run works until ctx ends or a connector from a file fails permanently.
func (w *Worker) Run(ctx context.Context) error {
	w.life, w.fail = context.WithCancelCause(ctx)
	defer w.fail(nil)
	w.reconcile() // files do not wait for Kafka
	w.turn <- struct{}{}
	w.fail(retry.Loop(w.life, w.log, new(retry.Problem), w.follow))
	<-w.turn
	for _, r := range w.all() {
		r.stop()
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(w.life)
}

func (w *Worker) follow(ctx context.Context) error {
	for {
		if err := w.inTurn(ctx, func() error { return w.refresh(ctx) }); err != nil {
			return err
		}
		select {
		case <-time.After(refreshInterval):
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *Worker) inTurn(ctx context.Context, work func() error) error {
	select {
	case <-w.turn:
		defer func() { w.turn <- struct{}{} }()
		return work()
	case <-ctx.Done():
		return fmt.Errorf("waiting for another change to the connectors: %w", context.Cause(ctx))
	}
}

func (w *Worker) refresh(ctx context.Context) error {
	registered, err := w.registry.load(ctx)
	if err != nil {
		return fmt.Errorf("reading the registered connectors: %w", err)
	}
	w.registered = registered
	w.reconcile()
	w.loaded.Store(true)
	return nil
}

// reconcile makes what runs agree with the files and the registry.
func (w *Worker) reconcile() {
	wanted := map[string]Connector{}
	for name, c := range w.files {
		wanted[name] = *c
	}
	for name, stored := range w.registered {
		c := w.remote(name, stored)
		_, isFile := w.files[name]
		if _, err := w.pluginOf(c); err == nil && !isFile { // another class is another service's to run
			wanted[name] = c
		}
	}
	for _, r := range w.all() {
		if _, ok := wanted[r.Name]; !ok {
			r.stop()
			w.mu.Lock()
			delete(w.running, r.Name)
			w.mu.Unlock()
			w.log.Info("stopped a connector", "connector", r.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if r := w.find(name); r == nil || r.State != wanted[name].State || !maps.Equal(r.Config, wanted[name].Config) {
			w.restart(wanted[name])
		}
	}
}

func (w *Worker) remote(name string, stored registration) Connector {
	return Connector{Name: name, Config: stored.Config, State: stored.State, Remote: true, Providers: w.Providers}
}

// restart starts a connector, once any earlier one of its name has stopped.
func (w *Worker) restart(c Connector) {
	if earlier := w.find(c.Name); earlier != nil {
		earlier.stop()
	}
	if c.State == Running {
		w.log.Info("starting a connector", "connector", c.Name)
	} else {
		w.log.Info("a connector waits to be resumed", "connector", c.Name, "state", c.State)
	}
	plugin, _ := w.pluginOf(c) // only connectors that have one get here
	r := start(w.life, plugin, w.Version, c, func(err error) {
		if c.Remote || c.Isolated {
			w.log.Error("a connector failed; repair the cause, and restart it", "connector", c.Name, "cause", err)
		} else {
			w.fail(fmt.Errorf("connector %s: %w", c.Name, err))
		}
	})
	if len(r.task.Tuning) > 0 {
		w.log.Info("these settings only tune Kafka Connect, and have no effect here", "connector", c.Name, "settings", strings.Join(r.task.Tuning, ","))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running[c.Name] = r
}

func (w *Worker) find(name string) *running {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.running[name]
}

// all returns the connectors by name.
func (w *Worker) all() []*running {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.SortedFunc(maps.Values(w.running), func(a, b *running) int { return strings.Compare(a.Name, b.Name) })
}

// SetAsideTopics implements setaside.Jobs. It includes connectors that have failed.
func (w *Worker) SetAsideTopics() (topics []*setaside.Topic) {
	for _, r := range w.all() {
		topics = append(topics, r.task.SetAside...)
	}
	return topics
}

// Reports returns those of the connectors of one plugin.
func (w *Worker) Reports(ctx context.Context, plugin Plugin) []jobstatus.Report {
	// Side by side and briefly: a connector whose server is silent must not hold up the status.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	own := slices.DeleteFunc(w.all(), func(r *running) bool { return !plugin.Handles(r.Connector) })
	reports := make([]jobstatus.Report, len(own))
	var asked sync.WaitGroup
	for i, r := range own {
		asked.Go(func() { reports[i] = r.report(ctx) })
	}
	asked.Wait()
	return reports
}
