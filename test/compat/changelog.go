package main

import (
	"regexp"
	"slices"
	"strings"
)

const breakingHeading = "### Breaking changes"

var (
	heading   = regexp.MustCompile(`^#{1,3} `)
	codeBlock = regexp.MustCompile("(?s)```.*?```")
	codeSpan  = regexp.MustCompile("`([^`]+)`")
)

// notes are the code spans in which a changelog may name a break.
type notes []string

// breakingNotes reads each list of breaking changes above the heading of a release, or all if it has none.
// A mention anywhere else, such as that of a flag in a fix, tells nobody of a break.
func breakingNotes(changelog, release string) (spans notes) {
	var text strings.Builder
	breaking := false
	for line := range strings.Lines(codeBlock.ReplaceAllString(changelog, "")) {
		if strings.HasPrefix(line, "## ") && slices.Contains(strings.Fields(strings.ReplaceAll(line, "`", "")), release) {
			break
		}
		if heading.MatchString(line) {
			breaking = strings.TrimSpace(line) == breakingHeading
		} else if breaking {
			text.WriteString(line)
		}
	}
	for _, match := range codeSpan.FindAllStringSubmatch(text.String(), -1) {
		spans = append(spans, strings.Join(strings.Fields(match[1]), " "))
	}
	return spans
}

// name reports whether a span has the name as whole words, as `rekap import --unit=c` has --unit.
// A command must be all of its span, since it also stands in front of its flags.
func (n notes) name(name string) bool {
	return slices.ContainsFunc(n, func(span string) bool {
		return span == name || slices.Contains(strings.Fields(strings.ReplaceAll(span, "=", " ")), name)
	})
}
