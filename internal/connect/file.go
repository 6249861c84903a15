package connect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings"
)

const maxConnectorBytes = 64 << 10

var providerReference = regexp.MustCompile(`\$\{\w+:[^}]*\}`)

type object = map[string]jsontext.Value

// ReadFile reads {"name": …, "config": {…}}, or the config alone. A connector that states no name has the file's.
func ReadFile(path string) (Connector, error) {
	file, err := os.Open(path)
	if err != nil {
		return Connector{}, fmt.Errorf("%w; check the path", err)
	}
	defer file.Close()
	c, err := read(file, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	if err != nil {
		return Connector{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func read(r io.Reader, defaultName string) (Connector, error) {
	outer, err := readObject(r)
	if err != nil {
		return Connector{}, err
	}
	settings, name := outer, ""
	if inner, wrapped := outer["config"]; wrapped {
		settings = nil
		if json.Unmarshal(inner, &settings) != nil {
			return Connector{}, errors.New("config must be a JSON object of settings")
		}
		if name, err = unwrap(outer); err != nil {
			return Connector{}, err
		}
	}
	config := Config{}
	for key, value := range settings {
		if config[key], err = settingText(value); err != nil {
			return Connector{}, fmt.Errorf("%s: %w", key, err)
		}
	}
	if name != "" && config[keyName] != "" && name != config[keyName] {
		return Connector{}, fmt.Errorf("it has two names, %.200q and %.200q; keep one", name, config[keyName])
	}
	name = strings.TrimSpace(cmp.Or(name, config[keyName], defaultName))
	if name == "" {
		return Connector{}, errors.New(`it has no name; write {"name": …, "config": {…}}`)
	}
	if err := stream.CheckName(name); err != nil {
		return Connector{}, fmt.Errorf("name: %w", err)
	}
	config[keyName], config[keyClass] = name, strings.TrimSpace(config[keyClass])
	return Connector{Name: name, Config: config}, config.check()
}

// unwrap returns the name that stands beside a config.
func unwrap(outer object) (name string, err error) {
	for key, value := range outer {
		switch {
		case key == keyName:
			if name, err = settingText(value); err != nil {
				return "", fmt.Errorf("name: %w", err)
			}
		case key == "config", key == "tasks", key == "type": // the last two are in a saved answer of the REST API
		case key == "initial_state" && string(value) == `"RUNNING"`:
		default:
			return "", fmt.Errorf("%s: not supported beside name and config; remove it, or move it into config", key)
		}
	}
	return name, nil
}

func readObject(r io.Reader) (object, error) {
	text, err := settings.Read(r, maxConnectorBytes)
	switch {
	case errors.Is(err, settings.ErrTooLarge):
		return nil, fmt.Errorf("it is over %d KiB, too large for a connector's settings", maxConnectorBytes>>10)
	case err != nil:
		return nil, err
	case !utf8.Valid(text):
		return nil, errors.New("it is not UTF-8; save it in that encoding")
	}
	var fields object
	err = json.Unmarshal(text, &fields)
	// The parser's own message can quote a password.
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n"))
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return nil, fmt.Errorf("line %d sets %s a second time; keep one", line, syntax.JSONPointer.LastToken())
		}
		return nil, fmt.Errorf("line %d is not valid JSON; check the quotes, commas and braces there", line)
	}
	if err != nil || fields == nil {
		return nil, errors.New(`it is not a JSON object; write {"name": …, "config": {…}}`)
	}
	return fields, nil
}

// settingText takes numbers and booleans as they are written, null as unset, and an array as a list.
func settingText(value jsontext.Value) (text string, err error) {
	switch value.Kind() {
	case '"', 'n':
		err = json.Unmarshal(value, &text)
		return text, err
	case '{', '[':
		var items []string
		if json.Unmarshal(value, &items) != nil {
			return "", errors.New("write its value as a string")
		}
		return strings.Join(items, ","), nil
	default:
		return string(value), nil
	}
}
