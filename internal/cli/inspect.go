package cli

import (
	"errors"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/perekap"
)

// brokerFlags say where Kafka is, for the commands that read it themselves.
type brokerFlags struct {
	Kafka       string          `placeholder:"HOST:PORT,…" help:"Kafka brokers (default: the embedded one of --data, else 127.0.0.1:9092)."`
	Login       kafkaConfigFlag `embed:""`
	Data        string          `placeholder:"DIR" help:"Folder of the stores that are embedded (default: rekap-data, if it is there and --kafka is not given)."`
	Environment prefixFlag      `embed:""`
	Schemas     registryFlags   `embed:"" group:"Schema Registry"`
}

func (f *brokerFlags) settings() app.Stores {
	return app.Stores{Brokers: f.Kafka, Data: f.Data, Login: f.Login.properties, Registry: f.Schemas.registry}
}

// inspectFlags are those of the commands that read all the stores.
type inspectFlags struct {
	Broker         brokerFlags `embed:""`
	EventsTopic    string      `default:"m8-suhu-kejadian" prefixed:"-" help:"Topic of the readings."`
	SummariesTopic string      `default:"m8-suhu-rangkuman" prefixed:"-" help:"Topic of the summaries."`
	Perekap        groupFlags  `embed:""`
	Sink           sinkFlags   `embed:""`
	SinkTimeout    duration    `name:"sink-patience" default:"5s" help:"How long to wait for a sink that is behind and does not move."`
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

func (f *inspectFlags) settings(summaries summaryFlags, joins []string, folder folderFlag) (stores app.Stores, err error) {
	var rules perekapFlags
	if err := kong.ApplyDefaults(&rules); err != nil {
		return stores, err
	}
	rules.Names, stores = f.Perekap, f.Broker.settings()
	stores.EventsTopic, stores.SummariesTopic, stores.SinkTimeout = f.EventsTopic, f.SummariesTopic, f.SinkTimeout.Duration
	stores.Perekap, stores.Sink = *rules.settings(), *f.Sink.settings(0)
	stores.Jobs, err = summaries.files(f.Broker.Environment.Prefix, joins, folder).Read(app.BuiltIn{Group: f.Perekap.Group, Events: f.EventsTopic, Summaries: f.SummariesTopic})
	return stores, err
}
