package simulate

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/pkg/event"
)

var standard = Fleet{Devices: 12, Rate: 10, Seed: 1, Start: time.Date(2026, time.November, 7, 8, 3, 0, 0, time.UTC), History: 3 * day}

func firstMinute(f Fleet) (all []Delivery, byKind map[Kind][]Delivery) {
	byKind = map[Kind][]Delivery{}
	for d := range f.Deliveries() {
		if d.Due.Sub(f.Start) >= time.Minute {
			break
		}
		all, byKind[d.Kind] = append(all, d), append(byKind[d.Kind], d)
	}
	return all, byKind
}

func TestTheSeedDecidesTheReadings(t *testing.T) {
	first, _ := firstMinute(standard)
	again, _ := firstMinute(standard)
	other := standard
	other.Seed++
	reseeded, _ := firstMinute(other)
	sameValue := func(a, b Delivery) bool { return a.Event.Temperature == b.Event.Temperature }
	if !slices.Equal(first, again) || slices.EqualFunc(first[:100], reseeded[:100], sameValue) {
		t.Error("one seed must give the same readings, and another others")
	}
}

func TestEveryFaultShowsInTheFirstMinute(t *testing.T) {
	for _, size := range []struct {
		devices int
		rate    float64
	}{{12, 10}, {1, 1}, {3, 0.5}, {10_000, 1000}} {
		f := standard
		f.Devices, f.Rate, f.History = size.devices, size.rate, HistoryWithin(50_000, size.devices)
		all, byKind := firstMinute(f)
		if taken := len(byKind[Live]) + len(byKind[HeldBack]); taken != int(60*f.Rate) || len(byKind[Past]) > 50_000 || len(byKind) != 4 {
			t.Errorf("%+v: %d readings in a minute, %d before it, and %d kinds", size, taken, len(byKind[Past]), len(byKind))
		}
		seen, devices := map[[2]string]bool{}, map[string]bool{}
		for i, d := range all {
			e, key := d.Event, [2]string{d.Event.Device, d.Event.ID}
			lead := e.OccurredAt.Sub(d.Due)
			switch {
			case e.Validate(event.Range{Min: -30 * event.Degree, Max: 45 * event.Degree}, f.Start) != nil,
				i > 0 && d.Due.Before(all[i-1].Due),
				seen[key] != (d.Kind == Duplicate),
				(lead == ClockLead) != (e.Device == f.Name(WrongClock)),
				d.Kind == HeldBack && (lead >= 0 || d.Due != f.Start.Add(OutageStart+OutageLength)),
				e.Device == f.Name(Dead) && f.Start.Sub(e.OccurredAt) < DeadFor:
				t.Fatalf("%+v: delivery %d is %+v", size, i, d)
			}
			seen[key], devices[e.Device] = true, true
		}
		if len(devices) != f.Devices {
			t.Errorf("%+v: %d devices were heard", size, len(devices))
		}
	}
}

func TestTheHistoryHasDaysGapsAndOpenDoors(t *testing.T) {
	_, byKind := firstMinute(standard)
	var sum, count [24]float64
	warmestFreezer := -100 * event.Degree
	for _, d := range byKind[Past] {
		if hour := d.Event.OccurredAt.Hour(); d.Event.Device == standard.Name(hadNoPower) {
			sum[hour], count[hour] = sum[hour]+d.Event.Temperature.Float(), count[hour]+1
		}
		if strings.Contains(d.Event.Device, "freezer") {
			warmestFreezer = max(warmestFreezer, d.Event.Temperature)
		}
	}
	if afternoon, night := sum[7]/count[7], sum[17]/count[17]; afternoon < night+5 || count[19] != 0 || warmestFreezer < -15*event.Degree {
		t.Errorf("the roof has %.1f by day, %.1f by night and %.0f readings in its gap; freezers reach %s", afternoon, night, count[19], warmestFreezer)
	}
}

func TestALaterRunRepeatsTheHistory(t *testing.T) {
	later := standard
	later.Start = later.Start.Add(5 * time.Minute)
	_, first := firstMinute(standard)
	_, second := firstMinute(later)
	if !slices.EqualFunc(first[Past], second[Past], func(a, b Delivery) bool { return a.Event == b.Event }) {
		t.Error("the two histories differ")
	}
}
