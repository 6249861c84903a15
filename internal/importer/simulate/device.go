package simulate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/rekap/rekap/pkg/event"
)

// NamePrefix starts the id of every simulated device.
const NamePrefix = "sim-"

// place is where a sensor hangs. Its values are degrees Celsius.
type place struct {
	name string
	// swing is half the daily range, and excursion how far it warms when a door is left open.
	mean, swing, noise, excursion float64
}

var places = []place{
	{name: "chiller", mean: 4, swing: 0.9, noise: 0.2, excursion: 6},
	{name: "office", mean: 24, swing: 1.5, noise: 0.1},
	{name: "warehouse", mean: 27, swing: 2.5, noise: 0.15},
	{name: "freezer", mean: -21, swing: 0.7, noise: 0.3, excursion: 9},
	{name: "roof", mean: 28.5, swing: 4.5, noise: 0.35},
}

const (
	day = 24 * time.Hour
	// The afternoon in Jakarta, in UTC.
	warmestTime = 7 * time.Hour
	// A cold room's door is left open once a day, for this long.
	excursionLength = 50 * time.Minute
)

// Name returns a device's id. The prefix tells it from real ones.
func (f Fleet) Name(device int) string {
	return fmt.Sprintf(NamePrefix+"%s-%02d", places[device%len(places)].name, device/len(places)+1)
}

// chance gives the same numbers for the same seed, device and occasion, so readings need no state.
func (f Fleet) chance(device int, occasion int64) *rand.Rand {
	const spread = 0x9e3779b97f4a7c15
	return rand.New(rand.NewPCG(f.Seed*spread+uint64(device), uint64(occasion)*spread))
}

func (f Fleet) reading(device int, at time.Time) event.Event {
	p, own := places[device%len(places)], f.chance(device, 0)
	wave := func(period, peak time.Duration) float64 {
		return math.Cos(2 * math.Pi * float64(at.UnixMilli()-peak.Milliseconds()) / float64(period.Milliseconds()))
	}
	weather := wave(101*time.Hour, time.Duration(f.chance(-1, 0).Int64N(int64(4*day))))
	degrees := p.mean + (own.Float64()-0.5)*p.swing + p.swing*(wave(day, warmestTime)+weather/3) + p.noise*f.chance(device, at.UnixMicro()).NormFloat64()

	midnight := at.Truncate(day)
	opened := midnight.Add(time.Duration(f.chance(device, -midnight.Unix()).Int64N(int64(day - excursionLength))))
	if open := at.Sub(opened); open > 0 && open < excursionLength {
		degrees += p.excursion * math.Sin(math.Pi*float64(open)/float64(excursionLength))
	}
	e := event.Event{
		ID:     "sim-" + strconv.FormatUint(f.Seed, 10) + "-" + strconv.FormatInt(at.UnixMicro(), 10),
		Device: f.Name(device), OccurredAt: at.UTC(), Temperature: event.Temperature(math.Round(degrees*100)) * event.Degree / 100,
	}
	if device == WrongClock {
		e.OccurredAt = e.OccurredAt.Add(ClockLead)
	}
	return e
}
