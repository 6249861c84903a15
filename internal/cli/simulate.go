package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/importer/simulate"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/settings"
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
		settings.Require(cmd.Devices >= 1 && cmd.Devices <= 10_000_000, "--devices must be from 1 to 10000000"),
		settings.Require(cmd.Rate >= 0.001 && cmd.Rate <= 500_000, "--rate must be from 0.001 to 500000"),
		settings.Require(cmd.History == nil || cmd.History.Duration <= 3660*timespan.Day, "--history must be at most 3660d"),
		settings.Require(cmd.Count >= 0, "--count cannot be negative"),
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
		if err := simulate.RefuseRealHistory(ctx, r); err != nil {
			return err
		}
	}
	fleet := cmd.fleet()
	s := &simulate.Sender{Remote: r, Fleet: fleet, Announce: func(kind simulate.Kind) { c.announce(fleet, kind) }}
	err = s.Run(ctx, cmd.Count, cmd.Duration.Duration)
	if ctx.Err() != nil { // an interruption is the usual way to stop
		err = nil
	}
	if err != nil && len(s.Sent) == 0 {
		return err
	}
	if err == nil && s.Refused > 0 {
		err = errReported
	}
	return errors.Join(err, c.printSent(s, cmd.Output.Format))
}

// announce says what to look for, as the first delivery of each kind is stored.
func (c *console) announce(f simulate.Fleet, kind simulate.Kind) {
	switch kind {
	case simulate.Past:
		c.say("sending %s of history", timespan.Format(f.History))
	case simulate.Live:
		c.say("sending %s readings a second from a fleet of %d; watch the page or `rekap watch`, and stop with Ctrl-C",
			strconv.FormatFloat(f.Rate, 'f', -1, 64), f.Devices)
		if f.Devices > simulate.WrongClock {
			c.say("the clock of %s is %s ahead, which `rekap status` reports", f.Name(simulate.WrongClock), timespan.Format(simulate.ClockLead))
		}
		if f.HasDead() {
			c.say("%s died %s ago, which `rekap devices --silent 30m` shows", f.Name(simulate.Dead), timespan.Format(simulate.DeadFor))
		}
	case simulate.Duplicate:
		c.say("some readings are sent twice, and count once")
	case simulate.HeldBack:
		c.say("a gateway was out of reach for %s; it has sent what it held back, and nothing is lost", timespan.Format(simulate.OutageLength))
	}
}

func (c *console) printSent(s *simulate.Sender, format string) error {
	total := s.Refused
	for _, count := range s.Sent {
		total += count
	}
	columns := numericColumns("sent", "history", "live", "duplicate", "held_back", "refused")
	var row []string
	for _, count := range []int64{total, s.Sent[simulate.Past], s.Sent[simulate.Live], s.Sent[simulate.Duplicate], s.Sent[simulate.HeldBack], s.Refused} {
		row = append(row, fmt.Sprint(count))
	}
	return newRowWriter(c.out, format, columns...).write([][]string{row})
}
