// Package simulate makes up a fleet of sensors. It is pure: one Fleet always gives the same deliveries.
package simulate

import (
	"iter"
	"time"

	"github.com/rekap/rekap/pkg/event"
)

// The devices that have a fault, if the fleet is large enough to have them.
const (
	// WrongClock is newly installed, so it has no history, and its clock is ClockLead ahead.
	WrongClock = 1
	// Dead has a history that ends DeadFor before the start. Without so much history it is alive.
	Dead = 2
	// hadNoPower has a gap in its history each day.
	hadNoPower = 4
)

// When the faults happen. All of them show within a minute of the start.
const (
	ClockLead = time.Hour
	DeadFor   = 2 * time.Hour
	// A gateway that serves every fourth device is out of reach once in each cycle.
	OutageStart       = 10 * time.Second
	OutageLength      = 15 * time.Second
	outageCycle       = 2 * time.Minute
	devicesPerGateway = 4
	// One live reading in so many is sent twice.
	duplicateOdds = 50

	// A history of more readings than this has one an hour instead of one in ten minutes.
	maxFineHistory = 100_000
)

// Fleet is some sensors that report in turn.
type Fleet struct {
	Devices int
	// Rate is the whole fleet's live readings a second.
	Rate float64
	Seed uint64
	// Start is when the history ends and the live readings begin.
	Start   time.Time
	History time.Duration
}

// Kind is how a reading comes.
type Kind int

// The kinds. Past and HeldBack readings are sent as held back.
const (
	Past Kind = iota
	Live
	Duplicate
	HeldBack
)

// Delivery is a reading, and when it is to be sent.
type Delivery struct {
	Due   time.Time
	Kind  Kind
	Event event.Event
}

// HistoryWithin returns the longest history, up to three days, in which a fleet has at most so many readings.
func HistoryWithin(readings int64, devices int) time.Duration {
	hours := min(readings/int64(devices), 3*24)
	for ; hours > 0; hours-- {
		f := Fleet{Devices: devices, History: time.Duration(hours) * time.Hour}
		if int64(f.History/f.historyStep())*int64(devices) <= readings {
			break
		}
	}
	return time.Duration(hours) * time.Hour
}

func (f Fleet) historyStep() time.Duration {
	const fine = 10 * time.Minute
	if int64(f.History/fine)*int64(f.Devices) > maxFineHistory {
		return time.Hour
	}
	return fine
}

// HasDead reports whether the device Dead is there, and is dead.
func (f Fleet) HasDead() bool { return f.Devices > Dead && f.History > DeadFor+f.historyStep() }

// Deliveries never ends. They come in the order in which they are due.
func (f Fleet) Deliveries() iter.Seq[Delivery] {
	return func(yield func(Delivery) bool) {
		if f.past(yield) {
			f.live(yield)
		}
	}
}

// past lies on a fixed grid, so a second run repeats it and nothing is counted twice.
func (f Fleet) past(yield func(Delivery) bool) bool {
	step := f.historyStep()
	for at := f.Start.Add(step - f.History - 1).Truncate(step); at.Before(f.Start); at = at.Add(step) {
		for device := range f.Devices {
			hour := at.UTC().Hour()
			if device == WrongClock || device == Dead && f.HasDead() && f.Start.Sub(at) < DeadFor ||
				device == hadNoPower && hour >= 18 && hour < 21 && f.Start.Sub(at) > step {
				continue
			}
			if !yield(Delivery{Due: f.Start, Kind: Past, Event: f.reading(device, at)}) {
				return false
			}
		}
	}
	return true
}

// turn returns who takes the nth live reading, and when.
func (f Fleet) turn(n int64) (device int, at time.Time) {
	at = f.Start.Add(time.Duration(float64(n) / f.Rate * float64(time.Second))).Truncate(time.Microsecond)
	if !f.HasDead() {
		return int(n % int64(f.Devices)), at
	}
	device = int(n % int64(f.Devices-1))
	if device >= Dead {
		device++
	}
	return device, at
}

func (f Fleet) live(yield func(Delivery) bool) {
	// What the gateway holds is made again when it is due, so an outage takes no memory.
	firstHeld := int64(-1)
	var backAt time.Time
	for n := int64(0); ; n++ {
		device, at := f.turn(n)
		if firstHeld >= 0 && !at.Before(backAt) {
			for held := firstHeld; held < n; held++ {
				if device, at := f.turn(held); device%devicesPerGateway == 0 && !yield(Delivery{backAt, HeldBack, f.reading(device, at)}) {
					return
				}
			}
			firstHeld = -1
		}
		if out := at.Sub(f.Start)%outageCycle - OutageStart; out >= 0 && out < OutageLength && device%devicesPerGateway == 0 {
			if firstHeld < 0 {
				firstHeld, backAt = n, at.Add(OutageLength-out)
			}
			continue
		}
		e := f.reading(device, at)
		if !yield(Delivery{at, Live, e}) {
			return
		}
		if twice := n == 0 || f.chance(-2, n).IntN(duplicateOdds) == 0; twice && !yield(Delivery{at, Duplicate, e}) {
			return
		}
	}
}
