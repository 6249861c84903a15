package stamp

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// maxDevices bounds the memory spent on following each device's rows.
const maxDevices = 100_000

// Direction is the way in which a file's rows run through time.
type Direction int

// Rows that are Shuffled cannot settle a repeated hour.
const (
	OldestFirst Direction = iota
	NewestFirst
	Shuffled
)

var errRepeatedHour = errors.New("occurs twice, as the clocks go back, and the order of the rows does not say which is meant; " +
	"write the time with its offset")

// Folds turns wall clock times into instants. When the clocks go back and an hour
// repeats, it tells the two passes apart by the order of each device's rows.
type Folds struct {
	Direction Direction
	devices   map[string]trail
}

// trail is what a device's rows so far say about the next.
type trail struct {
	wall time.Time
	// step is the usual time between rows, and repeats whether times usually come more than once.
	step             time.Duration
	repeats, doubled bool
	inFold, backward bool
	passes           int // how often the wall clock has jumped back within the repeated hour
}

// instants returns the two instants that a wall clock time may be. Mostly they are equal.
func instants(wall time.Time, zone *time.Location) (early, late time.Time, exists bool) {
	offsetAt := func(at time.Time) time.Duration {
		_, seconds := at.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(wall.Add(-24*time.Hour)), offsetAt(wall.Add(24*time.Hour))
	early, late = wall.Add(-before), wall.Add(-after)
	if before == after {
		return early, late, true
	}
	switch earlyFits, lateFits := offsetAt(early) == before, offsetAt(late) == after; {
	case earlyFits && lateFits:
		return early, late, true
	case earlyFits:
		return early, early, true
	default:
		return late, late, lateFits
	}
}

// Repeats reports whether the wall clock shows this time twice.
func Repeats(wall time.Time, zone *time.Location) bool {
	early, late, _ := instants(wall, zone)
	return !early.Equal(late)
}

// Instant places the device's next row. An error completes a sentence about the time.
func (f *Folds) Instant(wall time.Time, zone *time.Location, abbreviation, device string) (time.Time, error) {
	if zone == time.UTC && abbreviation == "" {
		return wall, nil
	}
	early, late, exists := instants(wall, zone)
	if !exists {
		return time.Time{}, fmt.Errorf("does not exist in %s, where the clocks go forward then; "+
			"if the logger ignores daylight saving, give --tz its fixed offset", zone)
	}
	if abbreviation != "" {
		for _, at := range []time.Time{early, late} {
			if name, _ := at.In(zone).Zone(); name == abbreviation {
				return at, nil
			}
		}
		return time.Time{}, fmt.Errorf("is not a time of %s; give --tz the zone that it names", zone)
	}
	t, isKnown := f.devices[device]
	if early.Equal(late) {
		t.follow(wall)
	} else {
		t.followInFold(wall, late.Sub(early), f.Direction)
	}
	if f.devices == nil {
		f.devices = map[string]trail{}
	}
	if isKnown || len(f.devices) < maxDevices {
		f.devices[strings.Clone(device)] = t
	}
	switch {
	case t.inFold && (t.passes > 1 || f.Direction == Shuffled || len(f.devices) == maxDevices):
		return time.Time{}, errRepeatedHour
	case (t.passes == 1) != t.backward:
		return late, nil
	}
	return early, nil
}

func (t *trail) follow(wall time.Time) {
	if wall.Equal(t.wall) {
		t.doubled = true
		return
	}
	*t = trail{wall: wall, step: wall.Sub(t.wall).Abs()}
}

func (t *trail) followInFold(wall time.Time, fold time.Duration, direction Direction) {
	step := wall.Sub(t.wall)
	switch {
	case !t.inFold || step.Abs() >= fold:
		// The side from which the device comes says more than the file's first rows did.
		backward := direction == NewestFirst
		if step.Abs() < 24*time.Hour {
			backward = step < 0
		}
		*t = trail{inFold: true, backward: backward, step: cmp.Or(min(t.step, step.Abs()), fold), repeats: t.doubled}
	case step != 0 && (step < 0) != t.backward:
		t.passes++
	case step != 0:
		t.step = step.Abs()
	case t.step >= fold && t.repeats: // nothing tells a row that is written twice from the second pass
		t.passes = 2
	case t.step >= fold:
		t.passes++
	}
	t.wall = wall
}
