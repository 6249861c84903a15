package serde

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const maxScanDepth = 1000

// scanner checks JSON and picks fields from it in the same pass. With a library for each, that costs more than all the rest of a summary.
type scanner struct {
	text   string
	at     int
	fields []Field
	// err says more than that the text is not JSON.
	err error
	// These tell whether the text may be Kafka Connect's wrapper.
	topMembers int
	hasSchema  bool
}

func (s *scanner) document(root *Selection) error {
	first := s.next()
	isValid := s.value(root, 0) && s.atEnd()
	switch {
	case s.err != nil:
		return s.err
	case !isValid:
		return errNotJSON
	case first == 'n':
		return ErrNullValue
	case first != '{' && !slices.ContainsFunc(s.fields, func(f Field) bool { return f.Text != "" }): // a path may start with an index
		return errNotObject
	default:
		return nil
	}
}

func (s *scanner) atEnd() bool { return s.next() == 0 && s.at == len(s.text) }

// next skips white space, and returns the byte that follows, or 0 at the end.
func (s *scanner) next() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) skip(c byte) bool {
	if s.next() != c {
		return false
	}
	s.at++
	return true
}

// value takes nil for one that nothing is wanted of.
func (s *scanner) value(w *Selection, depth int) (ok bool) {
	first := s.next()
	start, field, isPicked := s.at, Field{}, w != nil && w.slot >= 0
	switch first {
	case '"':
		field.Kind = Text
		field.Text, ok = s.string(isPicked)
	case '{', '[':
		field.Kind, ok = JSON, s.container(first, w, depth+1)
	case 't':
		field.Kind, ok = Boolean, s.word("true")
	case 'f':
		field.Kind, ok = Boolean, s.word("false")
	case 'n':
		field.Null, ok = true, s.word("null")
	default:
		field.Kind, ok = Number, s.number()
	}
	if !ok || !isPicked {
		return ok
	}
	if first != '"' {
		field.Text = s.text[start:s.at]
	}
	if s.fields[w.slot].Kind != Unknown {
		s.err = fmt.Errorf("has the field %.100q twice", w.name)
	}
	s.fields[w.slot] = field
	return true
}

func (s *scanner) container(opening byte, w *Selection, depth int) bool {
	const fromOpeningToClosing = '}' - '{'
	if depth > maxScanDepth {
		s.err = fmt.Errorf("is nested over %d deep", maxScanDepth)
		return false
	}
	s.at++
	if s.skip(opening + fromOpeningToClosing) {
		return true
	}
	for index, isOnPath := 0, w != nil && w.members != nil; ; index++ {
		var member *Selection
		if opening == '{' {
			name, ok := s.name()
			if !ok {
				return false
			}
			if depth == 1 {
				s.topMembers, s.hasSchema = index+1, s.hasSchema || name == "schema"
			}
			if isOnPath {
				member = w.Member(name)
			}
		} else if isOnPath {
			member = w.Member(strconv.Itoa(index))
		}
		if !s.value(member, depth) {
			return false
		}
		if !s.skip(',') {
			return s.skip(opening + fromOpeningToClosing)
		}
	}
}

func (s *scanner) name() (name string, ok bool) {
	if s.next() != '"' {
		return "", false
	}
	name, ok = s.string(true)
	return name, ok && s.skip(':')
}

// string checks the encoding only of text that is used, so that a stray byte in another field costs no record.
func (s *scanner) string(isUsed bool) (text string, ok bool) {
	start, all, isEscaped := s.at, byte(0), false
	for i := start + 1; i < len(s.text); i++ {
		c := s.text[i]
		all |= c
		switch {
		case c > '"' && c != '\\':
		case c == '\\':
			i, isEscaped = i+1, true
		case c < ' ':
			return "", false
		case c == '"':
			s.at, text = i+1, s.text[start+1:i]
			if isEscaped {
				return s.unquote(s.text[start:s.at], isUsed)
			}
			if isUsed && all >= utf8.RuneSelf && !utf8.ValidString(text) {
				s.err = errNotUnicode(text)
			}
			return text, true
		}
	}
	return "", false
}

func (s *scanner) unquote(quoted string, isUsed bool) (string, bool) {
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil && !jsontext.Value(quoted).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return "", false
	}
	if err != nil && isUsed {
		s.err = errNotUnicode(quoted)
	}
	return string(text), true
}

func errNotUnicode(text string) error {
	return fmt.Errorf("has %.40q, which is not valid Unicode", text)
}

func (s *scanner) word(word string) bool {
	if !strings.HasPrefix(s.text[s.at:], word) {
		return false
	}
	s.at += len(word)
	return true
}

func (s *scanner) number() bool {
	s.accept('-', '-')
	if !s.accept('0', '0') && !s.digits() || s.accept('.', '.') && !s.digits() {
		return false
	}
	if !s.accept('e', 'E') {
		return true
	}
	s.accept('+', '-')
	return s.digits()
}

func (s *scanner) accept(one, other byte) bool {
	if s.at == len(s.text) || s.text[s.at] != one && s.text[s.at] != other {
		return false
	}
	s.at++
	return true
}

func (s *scanner) digits() bool {
	start := s.at
	for s.at < len(s.text) && s.text[s.at]-'0' <= 9 {
		s.at++
	}
	return s.at > start
}

// IsJSONNumber reports whether text is a number as JSON writes it, so "007" and "1." are not.
func IsJSONNumber(text string) bool {
	s := scanner{text: text}
	return s.number() && s.at == len(text)
}
