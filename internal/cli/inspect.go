package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

const (
	defaultDataFolder = "rekap-data"
	replayCacheBytes  = 32 << 20
)

// inspectFlags are those of the commands that read the stores themselves.
type inspectFlags struct {
	Kafka          string          `placeholder:"HOST:PORT,…" help:"Kafka brokers (default: the embedded one of --data, else 127.0.0.1:9092)."`
	Login          kafkaConfigFlag `embed:""`
	Data           string          `placeholder:"DIR" help:"Folder of the stores that are embedded (default: rekap-data, if it is there and --kafka is not given)."`
	EventsTopic    string          `default:"m8-suhu-kejadian" help:"Topic of the readings."`
	SummariesTopic string          `default:"m8-suhu-rangkuman" help:"Topic of the summaries."`
	Perekap        groupFlags      `embed:""`
	Sink           sinkFlags       `embed:""`
	SinkPatience   duration        `default:"5s" help:"How long to wait for a sink that is behind and does not move."`
}

func (f *inspectFlags) Validate() error {
	return errors.Join(checkKafkaName("--events-topic", f.EventsTopic), checkKafkaName("--summaries-topic", f.SummariesTopic))
}

// changedRuleFlags are perekap's, without their defaults.
type changedRuleFlags struct {
	Window     *duration    `placeholder:"1h" help:"Size of a window. It must be the state's."`
	Grace      *duration    `placeholder:"5m" help:"How long after its end a window takes live events."`
	Horizon    *duration    `placeholder:"7d" help:"How long a window takes any event."`
	Late       *string      `placeholder:"POLICY" enum:"set-aside,amend" help:"What becomes of a late event: set-aside or amend."`
	ValidRange *event.Range `placeholder:"MIN..MAX" help:"Lowest and highest valid temperature, in °C."`
}

func (f *changedRuleFlags) changes() perekap.ChangedRules {
	given := func(d *duration) *time.Duration {
		if d == nil {
			return nil
		}
		return &d.Duration
	}
	changed := perekap.ChangedRules{Window: given(f.Window), Grace: given(f.Grace), Horizon: given(f.Horizon), Valid: f.ValidRange}
	if f.Late != nil {
		changed.AmendLate = new(*f.Late == "amend")
	}
	return changed
}

// inspection is the stores, opened.
type inspection struct {
	check.System
	journals engine.Journals
}

// inspect opens the stores for as long as use runs. If the data folder is free, it holds it meanwhile and runs its broker.
func (f *inspectFlags) inspect(ctx context.Context, parent *process, use func(*inspection) error) (err error) {
	p := &process{flags: parent.flags, log: parent.log, private: true}
	defer func() { err = p.closeAfter(err) }()
	data, err := f.dataFolder()
	if err != nil {
		return err
	}
	i := &inspection{journals: engine.Changelog{}}
	config := kafka.Config{Brokers: cmp.Or(f.Kafka, defaultKafkaAddress), Properties: f.Login.properties, SessionTimeout: 10 * time.Second, Log: p.log}
	config.TrustTopicNames = true // the services have settled that
	if data != "" && f.Kafka == "" {
		if err := i.reachEmbedded(ctx, p, data, &config); err != nil {
			return err
		}
	}
	cluster, err := p.connect(config)
	if err != nil {
		return err
	}
	i.Sink = sink.Config{Kafka: cluster, Summaries: kafka.TopicSpec{Name: f.SummariesTopic}, Log: p.log}
	if err := f.Sink.configure(p, &i.Sink, parent.connectors, data); err != nil {
		return err
	}
	// The default rules stand only for a state that does not record its own.
	var rules perekapFlags
	if err := kong.ApplyDefaults(&rules); err != nil {
		return err
	}
	i.Perekap = replayConfig(i.journals, perekap.Config{
		Engine: engine.Config{Kafka: cluster, Journals: i.journals, Group: f.Perekap.Group, Store: f.Perekap.Store, Log: p.log},
		Events: kafka.TopicSpec{Name: f.EventsTopic}, Summaries: i.Sink.Summaries,
		Grace: rules.Grace.Duration, Horizon: rules.Horizon.Duration, Valid: event.DefaultRange(),
	})
	i.Perekap.SinkPatience = f.SinkPatience.Duration
	return use(i)
}

func replayConfig(journals engine.Journals, config perekap.Config) perekap.ReplayConfig {
	config.Engine.CacheBytes = cmp.Or(config.Engine.CacheBytes, replayCacheBytes)
	return perekap.ReplayConfig{Config: config, Inspector: journals.Inspect(&config.Engine), Progress: func(string, int64, int64) {}}
}

// dataFolder is empty if nothing is embedded.
func (f *inspectFlags) dataFolder() (string, error) {
	if f.Data == "" && f.Kafka != "" {
		return "", nil
	}
	data := cmp.Or(f.Data, defaultDataFolder)
	_, stateErr := os.Stat(embedded.StatePath(data))
	_, historyErr := os.Stat(embedded.HistoryPath(data))
	switch {
	case stateErr == nil || historyErr == nil && f.Kafka != "":
		return data, nil
	case f.Data == "" || f.Kafka != "":
		return "", nil
	case historyErr == nil:
		return "", fmt.Errorf("%s has no embedded broker; give the --kafka that `rekap up` has", data)
	default:
		return "", fmt.Errorf("%s is not a data folder; give the --data that `rekap up` has", data)
	}
}

func (i *inspection) reachEmbedded(ctx context.Context, p *process, data string, config *kafka.Config) error {
	i.Data = data
	address, password, running, err := embedded.RunningBroker(data)
	if err != nil {
		return err
	}
	if i.SinkRuns = &running; running && address == "" {
		return fmt.Errorf("the rekap that has %s is still starting; try again shortly", data)
	}
	if running {
		config.Brokers, config.Password = address, password
		i.journals, err = p.openOutbox(ctx, data)
		return err
	}
	if err := p.claimFolder(data); err != nil {
		return err
	}
	i.journals, _, err = p.embedKafka(ctx, "", false, config)
	return err
}
