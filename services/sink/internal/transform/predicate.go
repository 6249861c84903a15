package transform

import "github.com/rekap/rekap/internal/settings"

type predicate struct {
	test func(*Record) bool
	// byTopic means that it is the same for all records of a topic.
	byTopic, negated bool
}

func (p *predicate) holds(r *Record) bool { return p == nil || p.test(r) != p.negated }

const predicatePackage = kafkaPackage + "predicates."

// PredicateClasses lists the predicates.
func PredicateClasses() []string {
	return []string{predicatePackage + "HasHeaderKey", predicatePackage + "RecordIsTombstone", predicatePackage + "TopicNameMatches"}
}

func readPredicates(all *settings.Section) map[string]predicate {
	predicates, aliases := map[string]predicate{}, all.List("predicates")
	for _, alias := range aliases {
		predicates[alias] = readPredicate(options{all, "predicates." + alias + "."})
	}
	ignoreUnlisted(all, "predicates", aliases)
	return predicates
}

func readPredicate(o options) predicate {
	switch class := o.needed("type"); class {
	case predicatePackage + "TopicNameMatches":
		pattern, err := CompileWhole(o.needed("pattern"))
		o.require("pattern", err == nil, "%w", err)
		return predicate{byTopic: true, test: func(r *Record) bool { return pattern.MatchString(r.Topic) }}
	case predicatePackage + "HasHeaderKey":
		name := o.needed("name")
		return predicate{test: func(r *Record) bool {
			_, has := r.Source.Header(name)
			return has
		}}
	case predicatePackage + "RecordIsTombstone":
		return predicate{test: func(r *Record) bool { return r.Value.IsNull() }}
	default:
		o.require("type", class == "", "%.200q is not supported%s; use TopicNameMatches, HasHeaderKey or RecordIsTombstone", class, settings.Hint(class, PredicateClasses()))
		o.all.Ignore(o.prefix + "*")
		return predicate{byTopic: true}
	}
}

// readWhen returns nil for a transform without a predicate.
func readWhen(o options, predicates map[string]predicate) *predicate {
	alias, negated := o.text("predicate"), o.flag("negate")
	if alias == "" {
		o.require("negate", !negated, "it needs %spredicate", o.prefix)
		return nil
	}
	p, isListed := predicates[alias]
	o.require("predicate", isListed, "%.100q is not listed in predicates; add it there", alias)
	p.negated = negated
	return &p
}
