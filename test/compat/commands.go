package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// usage is how a command, or one of its flags or arguments, may be used.
type usage struct {
	Command string `json:"command"`
	// Flag is written as on the command line. Argument counts from 1. A command itself has neither.
	Flag     string `json:"flag,omitempty"`
	Argument int    `json:"argument,omitempty"`
	// Runs is the subcommand that runs when none is given.
	Runs      string   `json:"runs,omitempty"`
	Variables []string `json:"variables,omitempty"`
	Default   string   `json:"default,omitempty"`
	// Choices are empty if any value will do.
	Choices []string `json:"choices,omitempty"`
	// Switch means that a flag takes no value.
	Switch   bool `json:"switch,omitempty"`
	Repeats  bool `json:"repeats,omitempty"`
	Required bool `json:"required,omitempty"`
}

func (u usage) String() string {
	if u.Argument > 0 {
		return fmt.Sprintf("%s, argument %d", u.Command, u.Argument)
	}
	return strings.TrimSpace(u.Command + " " + u.Flag)
}

// usagesOf lists a command, its flags and arguments, and those below it.
func usagesOf(grammar *kong.Application) []usage {
	return appendUsages(nil, grammar.Node, grammar.Name)
}

func appendUsages(usages []usage, node *kong.Node, command string) []usage {
	own := usage{Command: command}
	if node.DefaultCmd != nil {
		own.Runs = node.DefaultCmd.Name
	}
	usages = append(usages, own)
	for i, argument := range node.Positional {
		u := usageOf(command, argument, "")
		u.Argument = i + 1
		usages = append(usages, u)
	}
	for _, f := range slices.Concat(node.AllFlags(false)...) {
		u := usageOf(command, f.Value, f.PlaceHolder)
		u.Variables = slices.DeleteFunc(slices.Clone(f.Envs), func(name string) bool { return name == "-" })
		for _, u.Flag = range spellings(f) {
			usages = append(usages, u)
		}
	}
	for _, child := range node.Children {
		for _, name := range append([]string{child.Name}, child.Aliases...) {
			usages = appendUsages(usages, child, command+" "+name)
		}
	}
	return usages
}

func spellings(f *kong.Flag) (names []string) {
	for _, name := range append([]string{f.Name}, f.Aliases...) {
		names = append(names, "--"+name)
	}
	if f.Short != 0 {
		names = append(names, "-"+string(f.Short))
	}
	return names
}

var (
	defaultInHelp = regexp.MustCompile(`\(default: (.*)\)`)
	loopback      = regexp.MustCompile(`^127\.\S+`)
)

// usageOf takes a default or choices from the help where the code that uses the value applies them, not the parser.
func usageOf(command string, value *kong.Value, placeholder string) usage {
	u := usage{Command: command, Default: value.Default, Switch: value.IsBool(), Repeats: value.IsCumulative(), Required: value.Required}
	if match := defaultInHelp.FindStringSubmatch(value.Help); u.Default == "" && match != nil {
		u.Default = strings.TrimSpace(loopback.FindString(placeholder) + " " + match[1])
	}
	if value.Enum != "" {
		u.Choices = value.EnumSlice()
	} else if strings.Contains(placeholder, "|") {
		u.Choices = strings.Split(placeholder, "|")
	}
	return u
}

func writeUsages(out io.Writer, usages []usage) error {
	encoder := json.NewEncoder(out)
	for _, u := range usages {
		if err := encoder.Encode(u); err != nil {
			return err
		}
	}
	return nil
}

func readUsages(path string) (usages []usage, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		var u usage
		if err := json.Unmarshal([]byte(line), &u); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		usages = append(usages, u)
	}
	return usages, nil
}

func (t tree) commandChanges() ([]change, error) {
	released, err := readUsages(t.path(releaseCommands))
	if err != nil {
		return nil, err
	}
	current := usagesOf(t.grammar)
	was, is := byPlace(released), byPlace(current)
	var changes []change
	for _, old := range released {
		_, hasCommand := is[old.Command]
		switch now, exists := is[old.String()]; {
		case exists:
			changes = append(changes, old.changesTo(now)...)
		case hasCommand || old.String() == old.Command: // a command that is gone stands for its flags
			changes = append(changes, old.broken("is gone"))
		}
	}
	for _, now := range current {
		_, hadCommand := was[now.Command]
		if hadCommand && now.Required && !was[now.String()].Required {
			changes = append(changes, now.broken("is required"))
		}
	}
	return changes, nil
}

func byPlace(usages []usage) map[string]usage {
	places := map[string]usage{}
	for _, u := range usages {
		places[u.String()] = u
	}
	return places
}

func (u usage) broken(format string, args ...any) change {
	return change{name: cmp.Or(u.Flag, u.Command), detail: u.String() + " " + fmt.Sprintf(format, args...)}
}

func (u usage) changesTo(now usage) (changes []change) {
	note := func(broken bool, format string, args ...any) {
		if broken {
			changes = append(changes, u.broken(format, args...))
		}
	}
	note(u.Default != now.Default, "had the default %q, and has %q", u.Default, now.Default)
	note(u.Runs != "" && u.Runs != now.Runs, "no longer runs %s", u.Runs)
	note(u.Switch && !now.Switch, "takes a value")
	note(!u.Switch && now.Switch, "no longer takes a value")
	note(u.Repeats && !now.Repeats, "can no longer be repeated")
	if len(now.Choices) > 0 {
		lost := len(u.Choices) == 0 || slices.ContainsFunc(u.Choices, func(choice string) bool { return !slices.Contains(now.Choices, choice) })
		note(lost, "takes only %q", now.Choices)
	}
	for _, variable := range u.Variables {
		if !slices.Contains(now.Variables, variable) {
			changes = append(changes, change{name: variable, detail: "no longer sets " + u.String()})
		}
	}
	return changes
}
