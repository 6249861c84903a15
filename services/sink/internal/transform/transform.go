// Package transform has Kafka Connect's single message transforms and their predicates.
package transform

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
)

// Record is a record on its way through the transforms.
type Record struct {
	// Source is the record as it was read.
	Source     *stream.Record
	Topic      string
	Key, Value serde.Value
	// Flattened are the prefixes of the fields that stand for the members of objects without a schema.
	Flattened []string
}

// ErrDropped means that a transform has dropped the record, as it was meant to.
var ErrDropped = errors.New("a transform drops the record")

// Chain is a connector's transforms. It is safe for concurrent use.
type Chain struct {
	steps []step
	// ReadsKey means that a step needs the record's key decoded.
	ReadsKey bool
	// Delimiter is that of the first Flatten$Value, and OnlyFlattens means that there is no other transform.
	Delimiter    string
	OnlyFlattens bool
}

type step struct {
	name  string
	apply func(*Record) error
	// when is nil for a step without a predicate.
	when *predicate
	// routes means that the step changes only the topic.
	routes bool
}

// Apply changes the record. Its error names the transform, unless it is ErrDropped.
func (c *Chain) Apply(r *Record) error {
	for _, s := range c.steps {
		if !s.when.holds(r) {
			continue
		}
		if err := s.apply(r); errors.Is(err, ErrDropped) {
			return err
		} else if err != nil {
			return fmt.Errorf("the transform %s cannot take it: %w", s.name, err)
		}
	}
	return nil
}

// Route returns the topic that the transforms give to every record of a topic.
func (c *Chain) Route(topic string) string {
	r := &Record{Topic: topic}
	for _, s := range c.steps {
		if s.routes && s.when.holds(r) {
			_ = s.apply(r) // a router cannot fail
		}
	}
	return r.Topic
}

// options are the settings of one transform or predicate.
type options struct {
	all    *settings.Section
	prefix string
}

func (o options) text(key string) string   { return strings.TrimSpace(o.all.Text(o.prefix + key)) }
func (o options) list(key string) []string { return o.all.List(o.prefix + key) }
func (o options) flag(key string) bool     { return o.all.Flag(o.prefix + key) }

func (o options) choice(key string, choices ...string) string {
	return o.all.Choice(o.prefix+key, choices...)
}

func (o options) require(key string, holds bool, format string, args ...any) {
	o.all.Require(o.prefix+key, holds, format, args...)
}

func (o options) needed(key string) string {
	o.all.Need(o.prefix + key)
	return o.text(key)
}

// partTransform changes a key or a value.
type partTransform func(part *serde.Value, r *Record) error

const kafkaPackage = "org.apache.kafka.connect.transforms."

// partTransforms have a class for the key and one for the value.
var partTransforms = map[string]func(options) partTransform{
	"Cast": readCast, "ExtractField": readExtractField, "Flatten": readFlatten, "HoistField": readHoistField, "InsertField": readInsertField,
	"MaskField": readMaskField, "ReplaceField": readReplaceField, "TimestampConverter": readTimestampConverter,
}

var recordTransforms = map[string]func(options) func(*Record) error{
	kafkaPackage + "Filter":      func(options) func(*Record) error { return func(*Record) error { return ErrDropped } },
	kafkaPackage + "RegexRouter": readRegexRouter,
	kafkaPackage + "ValueToKey":  readValueToKey,
	unwrapClass:                  readUnwrap,
}

// Classes lists the transforms.
func Classes() []string {
	classes := slices.Collect(maps.Keys(recordTransforms))
	for name := range partTransforms {
		classes = append(classes, kafkaPackage+name+"$Key", kafkaPackage+name+"$Value")
	}
	slices.Sort(classes)
	return classes
}

// cures are for transforms that people often have, by a part of their class.
var cures = [][2]string{
	{"TimestampRouter", "it would fill a table for each period; keep this connector on Kafka Connect, or let table.name.format name one partitioned table"},
	{"Router", "write the same routing with RegexRouter, or have a connector for each table"},
	{"Header", "no header becomes a column, so take it out of transforms unless a predicate needs it"},
	{"SetSchemaMetadata", "no column depends on a record's name, so take it out of transforms"},
	{"Filter", "use " + kafkaPackage + "Filter with a predicate, or a job that writes the wanted records to a topic"},
}

// Read leaves its errors with the section.
func Read(all *settings.Section) *Chain {
	c, aliases := &Chain{OnlyFlattens: true}, all.List("transforms")
	predicates := readPredicates(all)
	for i, alias := range aliases {
		all.Require("transforms", !slices.Contains(aliases[:i], alias), "%.100q is there twice", alias)
		o := options{all, "transforms." + alias + "."}
		s := c.readStep(o, o.needed("type"))
		s.name, s.when = alias, readWhen(o, predicates)
		o.require("predicate", !s.routes || s.when == nil || s.when.byTopic,
			"a topic fills one table, so only TopicNameMatches can choose a route; have a connector for each table, each with a Filter")
		c.steps = append(c.steps, s)
	}
	ignoreUnlisted(all, "transforms", aliases)
	return c
}

// ignoreUnlisted passes over the settings of an alias that was taken out of the list, as Kafka Connect does.
func ignoreUnlisted(all *settings.Section, group string, aliases []string) {
	for _, key := range all.Keys() {
		isListed := func(alias string) bool { return strings.HasPrefix(key, group+"."+alias+".") }
		if strings.HasPrefix(key, group+".") && !slices.ContainsFunc(aliases, isListed) {
			all.Ignore(key)
		}
	}
}

func (c *Chain) readStep(o options, class string) (s step) {
	name, part, _ := strings.Cut(strings.TrimPrefix(class, kafkaPackage), "$")
	c.OnlyFlattens = c.OnlyFlattens && name == "Flatten" && part == "Value" && o.text("predicate") == ""
	switch readPart, readRecord := partTransforms[name], recordTransforms[class]; {
	case readRecord != nil:
		return step{apply: readRecord(o), routes: name == "RegexRouter"}
	case readPart != nil && (part == "Key" || part == "Value"):
		if name == "Flatten" && part == "Value" && c.Delimiter == "" {
			c.Delimiter = delimiterOf(o)
		}
		c.ReadsKey = c.ReadsKey || part == "Key"
		return step{apply: onPart(readPart(o), part == "Key", o.flag(ReplaceNull))}
	}
	cure := "the transforms here are ExtractNewRecordState, Filter, RegexRouter, ValueToKey, and $Key or $Value of " +
		strings.Join(slices.Sorted(maps.Keys(partTransforms)), ", ") + "; do its work with those, or keep this connector on Kafka Connect"
	if i := slices.IndexFunc(cures, func(cure [2]string) bool { return strings.Contains(class, cure[0]) }); i >= 0 {
		cure = cures[i][1]
	}
	o.require("type", class == "", "%.200q is not supported%s; %s", class, settings.Hint(class, Classes()), cure)
	o.all.Ignore(o.prefix + "*")
	return s
}

// ReplaceNull is the setting by which a schema's default replaces a null. Unlike Kafka Connect, rekap does that only when it is asked to.
const ReplaceNull = "replace.null.with.default"

func onPart(change partTransform, isKey, replacesNull bool) func(*Record) error {
	return func(r *Record) error {
		part, name := &r.Value, "value"
		if isKey {
			part, name = &r.Key, "key"
		}
		if replacesNull {
			*part = part.WithDefaults()
		}
		if err := change(part, r); err != nil {
			return fmt.Errorf("the %s %w", name, err)
		}
		return nil
	}
}

// CompileWhole returns a pattern of Java's that must match all of a text. Its error completes a sentence about the pattern.
func CompileWhole(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil || strings.Contains(pattern, "&&") {
		return regexp.MustCompile(`[^\s\S]`), fmt.Errorf("%.200q is no regular expression that rekap can run; "+
			"write it without lookarounds, backreferences, possessive quantifiers and &&, as in RE2", pattern)
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}
