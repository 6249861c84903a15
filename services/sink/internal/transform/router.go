package transform

import (
	"regexp"
	"strconv"
	"strings"
)

var replacementPart = regexp.MustCompile(`\\.|\$\d+|\$\{\w+}|[$\\]`)

func readRegexRouter(o options) func(*Record) error {
	source := o.needed("regex")
	whole, err := CompileWhole(source)
	if o.require("regex", err == nil, "%w", err); err != nil {
		return nil
	}
	pattern := regexp.MustCompile(source)
	o.require("replacement", o.all.IsWritten(o.prefix+"replacement"), "it is missing")
	template := replacementPart.ReplaceAllStringFunc(o.text("replacement"), func(part string) string {
		converted, ok := convertReplacement(part, pattern)
		o.require("replacement", ok, "%s names no group of the regex", part)
		return converted
	})
	return func(r *Record) error {
		// As in Java, the whole name must match, but what is replaced is the first match that a search finds.
		if whole.MatchString(r.Topic) {
			match := pattern.FindStringSubmatchIndex(r.Topic)
			r.Topic = string(pattern.ExpandString([]byte(r.Topic[:match[0]]), template, r.Topic, match)) + r.Topic[match[1]:]
		}
		return nil
	}
}

// convertReplacement turns a piece of Java's syntax into Go's. Java takes as many digits as still name a group.
func convertReplacement(part string, pattern *regexp.Regexp) (converted string, ok bool) {
	switch {
	case len(part) == 1:
		return part, false
	case part[0] == '\\':
		return strings.ReplaceAll(part[1:], "$", "$$"), true
	case part[1] == '{':
		return part, pattern.SubexpIndex(part[2:len(part)-1]) >= 0
	}
	for end := len(part); end > 1; end-- {
		if group, err := strconv.Atoi(part[1:end]); err == nil && group <= pattern.NumSubexp() {
			return "${" + strconv.Itoa(group) + "}" + part[end:], true
		}
	}
	return part, false
}
