package readings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

const (
	noColumn = -1
	// maxListed bounds a list in a message.
	maxListed = 20
)

// find returns the column that a flag means: by its name, its name in another
// spelling, its number, or the start or the end of its name.
func (s *source) find(flag, wanted string) (int, error) {
	words := heading.Words(wanted)
	for _, matches := range []func(i int) bool{
		func(i int) bool { return s.Names[i] == wanted },
		func(i int) bool { return len(words) > 0 && heading.Key(s.Names[i]) == heading.Key(wanted) },
		func(i int) bool { return !s.IsJSON && strconv.Itoa(i+1) == wanted },
		func(i int) bool { return s.IsJSON && strings.HasSuffix(s.Names[i], "."+wanted) },
		func(i int) bool {
			own := heading.Words(s.Names[i])
			return len(words) > 0 && len(own) > len(words) && slices.Equal(own[:len(words)], words)
		},
	} {
		switch found := s.where(matches); len(found) {
		case 0:
		case 1:
			return found[0], nil
		default:
			return noColumn, needf(nil, "%s %s fits several columns: %s; give the whole name or the number", flag, quote(wanted), s.list(found))
		}
	}
	return noColumn, needf(nil, "%s %s is not in the file; %s", flag, quote(wanted), s.listAll())
}

// findAll is find for a flag that may list several columns, with commas.
func (s *source) findAll(flag, wanted string) (columns []int, err error) {
	if index, err := s.find(flag, wanted); err == nil || !strings.Contains(wanted, ",") {
		return []int{index}, err
	}
	for name := range strings.SplitSeq(wanted, ",") {
		index, err := s.find(flag, strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		columns = append(columns, index)
	}
	return columns, nil
}

// asFlag is the reverse of findAll.
func (s *source) asFlag(columns ...int) string {
	return strings.Join(mapped(columns, func(i int) string {
		if name := s.Names[i]; s.IsJSON || (s.hasOwnName(i) && !strings.ContainsAny(name, ",\ufffd\n") && len(name) <= 40) {
			return name
		}
		return strconv.Itoa(i + 1)
	}), ",")
}

func (s *source) where(matches func(i int) bool) (found []int) {
	for i := range s.Names {
		if matches(i) {
			found = append(found, i)
		}
	}
	return found
}

func mapped[T, U any](items []T, convert func(T) U) (converted []U) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func matching[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}

// narrow keeps the items that match, unless none does.
func narrow[T any](items []T, matches func(T) bool) []T {
	if kept := matching(items, matches); len(kept) > 0 {
		return kept
	}
	return items
}

func (s *source) hasOwnName(i int) bool {
	return s.Names[i] != "" && slices.Index(s.Names, s.Names[i]) == i && !slices.Contains(s.Names[i+1:], s.Names[i])
}

// label names a column in a message, by its number where the name will not do.
func (s *source) label(i int) string {
	switch {
	case s.Names[i] == "":
		return strconv.Itoa(i + 1)
	case !s.hasOwnName(i):
		return fmt.Sprintf("%d (%s)", i+1, quote(s.Names[i]))
	}
	return quote(s.Names[i])
}

func (s *source) list(columns []int) string { return listOf(columns, s.label) }

// joined names columns that are read as one.
func (s *source) joined(columns []int) string { return strings.Join(mapped(columns, s.label), " + ") }

func (s *source) listAll() string {
	return "the columns are " + s.list(s.where(func(int) bool { return true }))
}

func quote(text string) string { return fmt.Sprintf("%.60q", text) }

func listOf[T any](items []T, show func(T) string) string {
	shown := mapped(items[:min(len(items), maxListed)], show)
	if len(items) > maxListed {
		shown = append(shown, fmt.Sprintf("and %d more", len(items)-maxListed))
	}
	return strings.Join(shown, ", ")
}

// tally counts a column's cells that are not blank or NA, and those of them that match.
func tally(rows []table.Record, i int, matches func(cell string) bool) (found, filled int) {
	cells := slices.DeleteFunc(mapped(rows, func(row table.Record) string { return row.Cell(i) }), table.IsMissing)
	return len(matching(cells, matches)), len(cells)
}

// mostly reports whether the column has values, and at least half of them match.
func mostly(rows []table.Record, i int, matches func(cell string) bool) bool {
	found, filled := tally(rows, i, matches)
	return found > 0 && found*2 >= filled
}

// distinct returns a column's values in the order in which they appear.
func distinct(rows []table.Record, i int) (values []string) {
	seen := map[string]bool{"": true}
	for r := range rows {
		if cell := rows[r].Cell(i); !seen[cell] {
			seen[cell], values = true, append(values, cell)
		}
	}
	return values
}

// memo spares working out the same cell again, as a column of units, zones or labels has few values.
type memo[V any] map[string]V

func (m *memo[V]) get(cell string, work func(string) V) V {
	const maxEntries, maxCellBytes = 1 << 14, 100
	value, isKnown := (*m)[cell]
	if isKnown {
		return value
	}
	if *m == nil || len(*m) == maxEntries {
		*m = memo[V]{}
	}
	value = work(cell)
	if len(cell) <= maxCellBytes {
		(*m)[strings.Clone(cell)] = value
	}
	return value
}
