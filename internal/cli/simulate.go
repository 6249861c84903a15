package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/importer/simulate"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// The default history has no more readings than this, so that it is sent in seconds.
const maxDefaultHistory = 100_000

type simulateCommand struct {
	Devices  int         `default:"12" help:"Size of the fleet."`
	Rate     float64     `default:"10" help:"Live readings a second, from the whole fleet."`
	Seed     uint64      `default:"1" help:"Decides the temperatures, the ids and which readings come twice."`
	History  *duration   `placeholder:"DURATION" help:"How much of the past to send first (default: 3d, or less for a large fleet or a small --count)."`
	Count    int64       `placeholder:"N" help:"Stop after this many events in all, history and duplicates included."`
	Duration duration    `placeholder:"DURATION" help:"Stop after the live readings of this long (default: at Ctrl-C)."`
	Force    bool        `help:"Send also to a rekap whose history has real devices, or cannot be read."`
	Client   clientFlags `embed:""`
	Output   formatFlag  `embed:""`
}

func (cmd *simulateCommand) Help() string {
	return `The readings are stored like any others, from devices whose ids start with sim-.
So it refuses a rekap whose history has other devices. Examples:

    rekap simulate
    rekap simulate --devices 10000 --rate 2000 --duration 5m
    rekap simulate --seed 7 --history 0s --count 500`
}

func (cmd *simulateCommand) Validate() error {
	return errors.Join(
		checkThat(cmd.Devices >= 1 && cmd.Devices <= 10_000_000, "--devices must be from 1 to 10000000"),
		checkThat(cmd.Rate >= 0.001 && cmd.Rate <= 500_000, "--rate must be from 0.001 to 500000"),
		checkThat(cmd.History == nil || cmd.History.Duration <= 3660*timespan.Day, "--history must be at most 3660d"),
		checkThat(cmd.Count >= 0, "--count cannot be negative"),
	)
}

func (cmd *simulateCommand) fleet() simulate.Fleet {
	fleet := simulate.Fleet{Devices: cmd.Devices, Rate: cmd.Rate, Seed: cmd.Seed, Start: time.Now().Truncate(time.Millisecond)}
	switch {
	case cmd.History != nil:
		fleet.History = cmd.History.Duration
	case cmd.Count > 0:
		fleet.History = simulate.HistoryWithin(min(cmd.Count/2, maxDefaultHistory), cmd.Devices)
	default:
		fleet.History = simulate.HistoryWithin(maxDefaultHistory, cmd.Devices)
	}
	return fleet
}

func (cmd *simulateCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if !cmd.Force {
		if err := r.refuseRealHistory(ctx); err != nil {
			return err
		}
	}
	s := &simulation{remote: r, fleet: cmd.fleet(), sent: map[simulate.Kind]int64{}}
	// An interruption is the usual way to stop.
	if err = s.run(ctx, cmd.Count, cmd.Duration.Duration); ctx.Err() != nil {
		err = nil
	}
	if err != nil && len(s.sent) == 0 {
		return err
	}
	if err == nil && s.refused > 0 {
		err = errReported
	}
	return errors.Join(err, s.report(cmd.Output.Format))
}

// refuseRealHistory keeps made-up readings, which nothing takes back, out of a history that has real ones.
func (r *remote) refuseRealHistory(ctx context.Context) error {
	const waysOut = "simulate into a `rekap up --data demo` of its own, or add --force"
	var realDevice string
	request := &rekapv1.ListDevicesRequest{PageSize: api.MaxPageSize}
	err := eachPage(ctx, r, r.History.ListDevices, request, &request.PageToken, func(page *rekapv1.ListDevicesResponse, _ bool) error {
		for _, device := range page.GetDevices() {
			if !strings.HasPrefix(device.GetDeviceId(), simulate.NamePrefix) {
				realDevice = device.GetDeviceId()
				return fmt.Errorf("this history has real devices, such as %q, and simulated ones would stay in it; %s", realDevice, waysOut)
			}
		}
		return nil
	})
	if err == nil || realDevice != "" || status.Code(err) == codes.Unavailable && !r.answered {
		return err
	}
	return fmt.Errorf("cannot tell whether this history has real devices: %s; or %s", plainMessage(err), waysOut)
}

// simulation sends a fleet's deliveries as they fall due.
type simulation struct {
	*remote
	fleet   simulate.Fleet
	batch   []simulate.Delivery
	sent    map[simulate.Kind]int64
	refused int64
}

func isHeldBack(d simulate.Delivery) bool {
	return d.Kind == simulate.Past || d.Kind == simulate.HeldBack
}

// run takes a count or a length of zero to be no limit.
func (s *simulation) run(ctx context.Context, count int64, length time.Duration) error {
	var taken int64
	for d := range s.fleet.Deliveries() {
		if taken++; count > 0 && taken > count || length > 0 && d.Due.Sub(s.fleet.Start) >= length {
			break
		}
		early := time.Until(d.Due) > 0
		if len(s.batch) > 0 && (early || len(s.batch) == maxBatchLines || isHeldBack(d) != isHeldBack(s.batch[0])) {
			if err := s.flush(ctx); err != nil {
				return err
			}
		}
		if early {
			select {
			case <-time.After(max(time.Until(d.Due), batchLinger)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		s.batch = append(s.batch, d)
	}
	return s.flush(ctx)
}

func (s *simulation) flush(ctx context.Context) error {
	if len(s.batch) == 0 {
		return nil
	}
	lines := make([]*line, len(s.batch))
	for i, d := range s.batch {
		lines[i] = &line{Row: readings.Row{Event: d.Event}}
	}
	if err := s.store(ctx, lines, isHeldBack(s.batch[0])); err != nil {
		return err
	}
	for i, d := range s.batch {
		if lines[i].Fault != nil {
			if s.refused++; s.refused == 1 {
				s.say("%s: %v; further refusals are only counted", d.Event.Device, lines[i].Fault)
			}
		} else if s.sent[d.Kind]++; s.sent[d.Kind] == 1 {
			s.announce(d)
		}
	}
	s.batch = s.batch[:0]
	return nil
}

// announce says what to look for, as the first delivery of each kind is stored.
func (s *simulation) announce(d simulate.Delivery) {
	f := s.fleet
	switch d.Kind {
	case simulate.Past:
		s.say("sending %s of history", timespan.Format(f.History))
	case simulate.Live:
		s.say("sending %s readings a second from a fleet of %d; watch the page or `rekap watch`, and stop with Ctrl-C",
			strconv.FormatFloat(f.Rate, 'f', -1, 64), f.Devices)
		if f.Devices > simulate.WrongClock {
			s.say("the clock of %s is %s ahead, which `rekap status` reports", f.Name(simulate.WrongClock), timespan.Format(simulate.ClockLead))
		}
		if f.HasDead() {
			s.say("%s died %s ago, which `rekap devices --silent 30m` shows", f.Name(simulate.Dead), timespan.Format(simulate.DeadFor))
		}
	case simulate.Duplicate:
		s.say("some readings are sent twice, and count once")
	case simulate.HeldBack:
		s.say("a gateway was out of reach for %s; it has sent what it held back, and nothing is lost", timespan.Format(simulate.OutageLength))
	}
}

func (s *simulation) report(format string) error {
	total := s.refused
	for _, count := range s.sent {
		total += count
	}
	var columns []column
	for _, name := range []string{"sent", "history", "live", "duplicate", "held_back", "refused"} {
		columns = append(columns, column{name: name, numeric: true})
	}
	var row []string
	for _, count := range []int64{total, s.sent[simulate.Past], s.sent[simulate.Live], s.sent[simulate.Duplicate], s.sent[simulate.HeldBack], s.refused} {
		row = append(row, fmt.Sprint(count))
	}
	return newRowWriter(s.out, format, columns...).write([][]string{row})
}
