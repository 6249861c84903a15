package table

import (
	"bufio"
	"encoding/csv"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/input"
)

const (
	// maxLinesInRecord bounds the search for a closing quote.
	maxLinesInRecord = 100
	// separators has the comma last, as it loses a tie: it may be a decimal mark.
	separators = "\t;|,"
)

var (
	separatorNames = map[byte]string{',': "commas", ';': "semicolons", '\t': "tabs", '|': "bars"}

	errUnclosedQuote = errors.New("a quote is opened and not closed")
	errAfterQuote    = errors.New(`text follows a closing quote; inside quotes, write a quote as ""`)
)

// findSeparator returns the separator that gives the most rows with a time in a cell of its own.
func findSeparator(lines []Record) byte {
	best, bestScore := byte(','), 0
	for _, separator := range []byte(separators) {
		score := 0
		for _, line := range lines {
			if holdsTime(line.Cell(0), separator) {
				score += len(lines)
			}
			score += min(1, strings.Count(line.Cell(0), string(separator)))
		}
		if score > bestScore {
			best, bestScore = separator, score
		}
	}
	return best
}

func holdsTime(text string, separator byte) bool {
	cells, err := (&separated{separator: separator}).split(text)
	if err != nil {
		cells = strings.Split(strings.ReplaceAll(text, `"`, ""), string(separator))
	}
	return len(cells) > 1 && slices.ContainsFunc(cells, func(cell string) bool { return IsTime(trim(cell)) })
}

// separated gives encoding/csv one line at a time, so that a quote that is never
// closed costs that line alone, and not those that it would swallow.
type separated struct {
	lines     records
	separator byte
	plain     bool
	ahead     []Record
	aheadErr  error
	buffer    bufio.Reader
}

func (s *separated) next() (Record, error) {
	record, err := s.peek(0)
	if err != nil {
		return Record{}, err
	}
	s.ahead = s.ahead[1:]
	if record.Err != nil {
		return record, nil
	}
	text := record.Cell(0)
	record.Cells, record.Err = s.split(text)
	if errors.Is(record.Err, errUnclosedQuote) {
		s.continueQuote(&record, text)
	}
	return record, nil
}

func (s *separated) peek(i int) (Record, error) {
	if i == len(s.ahead) && s.aheadErr == nil {
		var line Record
		line, s.aheadErr = s.lines()
		if s.aheadErr == nil {
			s.ahead = append(s.ahead, line)
		}
	}
	if i == len(s.ahead) {
		return Record{}, s.aheadErr
	}
	return s.ahead[i], nil
}

// continueQuote repairs the record if its quote closes on a later line. Among readings, two
// lines that each have a time are two rows, whatever their quotes say.
func (s *separated) continueQuote(record *Record, text string) {
	timed := holdsTime(text, s.separator)
	for i := range maxLinesInRecord {
		line, err := s.peek(i)
		hasTime := holdsTime(line.Cell(0), s.separator)
		if err != nil || line.Err != nil || len(text)+len(line.Cell(0)) > input.MaxLineBytes || (timed && hasTime && !s.plain) {
			return
		}
		text, timed = text+"\n"+line.Cell(0), timed || hasTime
		cells, err := s.split(text)
		if err == nil {
			record.Cells, record.Err, s.ahead = cells, nil, s.ahead[i+1:]
		}
		if !errors.Is(err, errUnclosedQuote) {
			return
		}
	}
}

// paddedField is a quoted field with spaces around it, or written ="007" to keep its zeros in a spreadsheet.
var paddedField = regexp.MustCompile(`(^|[\t;|,])[ =]*("(?:[^"]|"")*") *`)

func (s *separated) split(text string) (cells []string, err error) {
	if strings.Contains(text, `"`) {
		cells, err = s.splitQuoted(text)
	} else {
		cells = strings.Split(text, string(s.separator))
	}
	for i, cell := range cells {
		cells[i] = trim(cell)
	}
	return cells, err
}

func (s *separated) splitQuoted(text string) ([]string, error) {
	cells, err := s.parse(text, false)
	if err != nil {
		text = paddedField.ReplaceAllString(text, "$1$2")
		cells, err = s.parse(text, false)
	}
	switch {
	case err == nil:
		return cells, nil
	case errors.Is(err, csv.ErrBareQuote): // an inch sign, as in 5" pipe
		return s.parse(text, true)
	case strings.Count(text, `"`)%2 == 1:
		return cells, errUnclosedQuote
	}
	return cells, errAfterQuote
}

func (s *separated) parse(text string, lazyQuotes bool) ([]string, error) {
	s.buffer.Reset(strings.NewReader(text))
	reader := csv.NewReader(&s.buffer)
	reader.Comma, reader.LazyQuotes = rune(s.separator), lazyQuotes
	return reader.Read()
}
