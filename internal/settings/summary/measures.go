package summary

import (
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/settings"
)

var (
	measureForm    = regexp.MustCompile(`(?s)^([\w.]+)\s*\((.*)\)$`)
	percentileForm = regexp.MustCompile(`^p(100|\d\d?(?:\.\d{1,6})?)$`)

	functionNames = []string{"count", "sum", "min", "max", "mean", "stddev", "first", "last", "distinct"}
	// otherNames are what SQL and its dialects call them.
	otherNames = map[string]string{
		"avg": "mean", "average": "mean", "median": "p50", "percentile": "p95", "std": "stddev", "stddev_samp": "stddev",
		"count_distinct": "distinct", "earliest_by_offset": "first", "latest_by_offset": "last",
	}
)

func (j *Job) readMeasures(top *settings.Section, columns columnNames) {
	const example = "{orders: count(), revenue: sum(amount)}"
	section := top.Named("measures", example)
	if count := len(section.Keys()); count == 0 || count > MaxMeasures {
		top.Fail("measures", "must name 1 to %d, such as %s", MaxMeasures, example)
	}
	for _, name := range section.Keys() {
		columns.add(section, name, "a measure")
		j.Measures = append(j.Measures, j.readMeasure(section, name))
	}
	numeric, sketches := map[string]bool{}, map[string]bool{}
	for _, m := range j.Measures {
		if m.Argument != nil && (m.Function.NeedsNumbers() || m.Argument.Type() == expression.Number) {
			numeric[m.Argument.String()] = true
		}
		if m.Argument != nil && (m.Function == Percentile || m.Function == Distinct) {
			sketches[string(m.Function)+m.Argument.String()] = true
		}
	}
	for i, m := range j.Measures {
		j.Measures[i].Numeric = m.Argument != nil && numeric[m.Argument.String()]
	}
	top.Forbid("advance", len(sketches)*j.windowsPerEvent() > MaxWindowsPerEvent,
		"puts each event in %d sketches of percentiles and distinct values, and the limit is %d; raise it", len(sketches)*j.windowsPerEvent(), MaxWindowsPerEvent)
}

func (j *Job) readMeasure(section *settings.Section, name string) Measure {
	m := Measure{Name: name}
	parts := measureForm.FindStringSubmatch(strings.TrimSpace(section.Text(name)))
	if parts == nil {
		section.Fail(name, "must be one function of a value, such as count() or sum(price * quantity)")
		return m
	}
	function, argument := strings.ToLower(parts[1]), strings.TrimSpace(parts[2])
	m.Function = Function(function)
	if percent := percentileForm.FindStringSubmatch(function); percent != nil {
		m.Function = Percentile
		m.Quantile, _ = new(big.Rat).SetString(percent[1] + "e-2")
	}
	want := expression.Any
	if m.Function.NeedsNumbers() {
		want = expression.Number
	}
	var err error
	switch {
	case m.Quantile == nil && !slices.Contains(functionNames, function):
		hint := settings.Hint(function, functionNames)
		if usual, known := otherNames[function]; known {
			hint = settings.Hint(usual, []string{usual})
		}
		section.Fail(name, "calls %.40s%s, and the measures are %s, and percentiles such as p95", function, hint, strings.Join(functionNames, ", "))
	case !isBalanced(argument):
		section.Fail(name, "must be one function of a value; compute with several measures in SQL, or in a second summary")
	case m.Function == Count && (argument == "" || argument == "*"):
		m.text = "count()"
	case argument == "":
		section.Fail(name, "needs a value, such as %s(amount)", function)
	default:
		if m.Argument, err = j.Fields.Compile(argument, want); err != nil {
			section.Fail(name, "%v", err)
			return Measure{Name: name}
		}
		m.text = function + "(" + m.Argument.String() + ")"
	}
	return m
}

var quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)

// isBalanced is false for what stands between the outer brackets of sum(a) / count().
func isBalanced(argument string) bool {
	depth := 0
	for _, c := range quotedText.ReplaceAllString(argument, "") {
		switch c {
		case '(':
			depth++
		case ')':
			depth--
		}
		if depth < 0 {
			return false
		}
	}
	return true
}
