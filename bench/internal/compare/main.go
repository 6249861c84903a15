// Command compare measures rekap against its targets. Run it through bench/compare; docs/internals/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

const fullRounds = 3

type options struct {
	Only    []string `placeholder:"ROW" help:"Rows to measure, of ${rows} (default: all). Those of the summaries and the join include peak memory."`
	Rounds  int      `default:"3" help:"How often each contender runs."`
	Scale   float64  `default:"1" help:"Fraction of the full sizes, for a smoke run."`
	Profile string   `type:"path" placeholder:"DIR" help:"Write a CPU profile of each rekap process there, for go tool pprof."`
	Env     []string `placeholder:"NAME=VALUE" sep:"none" help:"A variable for rekap, which inherits none; may be repeated."`

	Store   []string `enum:"memory,rocksdb" placeholder:"KIND" help:"The peers' store, memory or rocksdb (default: rocksdb for Streams' joins and sessions, else memory). Of several, a trial picks the best."`
	Threads []int    `placeholder:"N" help:"The peers' threads (default: 1). Of several, a trial picks the best."`
	JVM     string   `default:"${jvm}" help:"The options of the peers' JVMs."`

	Kafka    string `hidden:"" required:"" env:"REKAP_TEST_KAFKA"`
	Postgres string `hidden:"" required:"" env:"REKAP_TEST_POSTGRES"`
	Jars     string `hidden:"" required:"" env:"REKAP_TEST_KAFKA_JARS"`
	Plugins  string `hidden:"" required:"" env:"REKAP_TEST_CONNECT_PLUGINS"`
	Root     string `hidden:"" required:""`
	Work     string `hidden:"" required:""`
}

func (o *options) Validate() error {
	for _, name := range o.Only {
		if !slices.Contains(rowNames(), name) {
			return fmt.Errorf("--only: there is no row %q; choose from %s", name, strings.Join(rowNames(), ", "))
		}
	}
	if o.Rounds < 1 || !(o.Scale >= 0.001 && o.Scale <= 10) || slices.ContainsFunc(o.Threads, func(n int) bool { return n < 1 }) {
		return errors.New("--rounds and --threads must be at least 1, and --scale from 0.001 to 10")
	}
	return nil
}

// caveats says how a run differs from the one whose figures may be quoted.
func (o *options) caveats() (caveats []string) {
	if o.Scale != 1 {
		caveats = append(caveats, fmt.Sprintf("at %g of the full size", o.Scale))
	}
	if o.Rounds < fullRounds {
		caveats = append(caveats, fmt.Sprintf("with %d of %d rounds", o.Rounds, fullRounds))
	}
	if len(o.Only) > 0 {
		caveats = append(caveats, "only "+strings.Join(o.Only, ","))
	}
	if o.Profile != "" {
		caveats = append(caveats, "while profiling")
	}
	if len(o.Env) > 0 {
		caveats = append(caveats, "with "+strings.Join(o.Env, " "))
	}
	return caveats
}

// A row prepares its input once, and then measures in rounds.
type row struct {
	name    string
	measure func(context.Context, *lab) ([]*figure, error)
}

var rows = []row{
	{"avro", avroOrders},
	{"sessions", sessions},
	{"summaries", summariesOfTenThousand},
	{"steady", summariesInSteadyState},
	{"declared", declared},
	{"few", summariesOfTen},
	{"million", summariesOfAMillion},
	{"expiring", summariesOfAMillionInSteadyState},
	{"join", join},
	{"shuffle", joinOnAField},
	{"start", start},
	{"delayed", delayedStart},
	{"latency", latency},
	{"perekam", perekam},
	{"sink", sink},
	{"connect", sinkAgainstDebezium},
	{"idle", idle},
	{"jobs", idleJobs},
}

func rowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

func main() {
	log.SetFlags(log.Ltime)
	var o options
	kong.Parse(&o, kong.Name("bench/compare"), kong.Vars{"rows": strings.Join(rowNames(), ", "), "jvm": defaultJVM},
		kong.Description("Measures rekap against Kafka Streams, Flink, Debezium and bare clients. Exits with 1 if a target is missed or a row fails."),
		kong.Exit(func(status int) { os.Exit(min(status, 2)) }))
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	allHeld, err := run(ctx, &o)
	if err != nil {
		log.Fatal(err)
	}
	if !allHeld {
		os.Exit(1)
	}
}

func run(ctx context.Context, o *options) (allHeld bool, err error) {
	l, err := openLab(ctx, o)
	if err != nil {
		return false, err
	}
	defer l.close()
	r := report{out: os.Stdout, caveats: o.caveats()}
	for _, row := range rows {
		if len(o.Only) > 0 && !slices.Contains(o.Only, row.name) {
			continue
		}
		l.row = row.name
		figures, err := row.measure(ctx, l)
		if ctx.Err() != nil {
			return false, errors.Join(errors.New("interrupted"), l.deleteTopics(l.prefix))
		}
		r.add(row.name, figures, errors.Join(err, l.deleteTopics(l.prefix)))
	}
	return r.finish(), nil
}
