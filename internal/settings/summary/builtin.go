package summary

import (
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/pkg/event"
)

// BuiltInRow is a summary of the built-in job as a row. Its measures are the mean, the lowest and the highest temperature.
func BuiltInRow(s *event.Summary) Row {
	row := Row{Key: s.Device, Start: s.WindowStart, Events: s.Count}
	for i, temperature := range []event.Temperature{s.Mean, s.Min, s.Max} {
		row.Measures = append(row.Measures, serde.Field{Name: []string{"mean", "min", "max"}[i], Kind: serde.Number, Text: temperature.Fixed()})
	}
	return row
}
