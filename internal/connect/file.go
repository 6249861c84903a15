package connect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/magiconair/properties"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings"
)

const maxConnectorBytes = 64 << 10

type object = map[string]jsontext.Value

// ReadFile reads {"name": …, "config": {…}}, the config alone, or a .properties file. A connector that states no name has the file's.
func ReadFile(path string) (Connector, error) {
	file, err := os.Open(path)
	if err != nil {
		return Connector{}, fmt.Errorf("%w; check the path", err)
	}
	defer file.Close()
	read, extension := readJSON, filepath.Ext(path)
	if strings.EqualFold(extension, ".properties") {
		read = readProperties
	}
	c, err := read(file)
	if err == nil {
		err = c.complete(strings.TrimSuffix(filepath.Base(path), extension))
	}
	if err != nil {
		return Connector{}, fmt.Errorf("%s: %w", path, err)
	}
	c.Path = path
	return c, nil
}

func readProperties(r io.Reader) (c Connector, err error) {
	text, err := readText(r)
	if err == nil {
		c.Config, err = parseProperties(text)
	}
	return c, err
}

func parseProperties(text []byte) (Config, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library ends a continued line at the line feed that follows a carriage return.
	parsed, err := loader.LoadBytes(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")))
	if err != nil { // its message can quote a password
		return nil, errors.New(`it is no properties file; write KEY=VALUE lines, and double each backslash that is not part of an escape such as \u00e9`)
	}
	return parsed.Map(), nil
}

func readJSON(r io.Reader) (c Connector, err error) {
	outer, err := readObject(r)
	if err != nil {
		return c, err
	}
	values := outer
	if inner, wrapped := outer["config"]; wrapped {
		values = nil
		if json.Unmarshal(inner, &values) != nil {
			return c, errors.New("config must be a JSON object of settings")
		}
		if err := c.unwrap(outer); err != nil {
			return c, err
		}
	}
	c.Config = Config{}
	for key, value := range values {
		if c.Config[key], err = settingText(value); err != nil {
			return c, fmt.Errorf("%s: %w", key, err)
		}
	}
	return c, nil
}

// complete settles the name, and checks what holds for every class.
func (c *Connector) complete(defaultName string) error {
	inConfig := c.Config[keyName]
	if c.Name != "" && inConfig != "" && c.Name != inConfig {
		return fmt.Errorf("it has two names, %.200q and %.200q; keep one", c.Name, inConfig)
	}
	c.Name = strings.TrimSpace(cmp.Or(c.Name, inConfig, defaultName))
	c.Config[keyName], c.Config[keyClass] = c.Name, strings.TrimSpace(c.Class())
	switch err := stream.CheckName(c.Name); {
	case c.Name == "":
		return settings.KeyError{Key: keyName, Err: errors.New(`it has no name; write {"name": …, "config": {…}}`)}
	case err != nil:
		return settings.KeyError{Key: keyName, Err: fmt.Errorf("name: %w", err)}
	case c.Class() == "":
		return errors.New("connector.class is missing; name the kind of connector there")
	default:
		return nil
	}
}

// unwrap takes what stands beside a config.
func (c *Connector) unwrap(outer object) error {
	for key, value := range outer {
		text, err := settingText(value)
		switch key {
		case keyName:
			c.Name = text
		case "initial_state":
			if c.State = State(strings.ToUpper(text)); c.State == stateRunning {
				c.State = Running
			} else if c.State != Running && c.State != Paused && c.State != Stopped {
				err = errors.New("it must be RUNNING, PAUSED or STOPPED")
			}
		case "config", "tasks", "type": // the last two are in a saved answer of the REST API
			err = nil
		default:
			err = errors.New("not supported beside name and config; remove it, or move it into config")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func readText(r io.Reader) ([]byte, error) {
	text, err := settings.Read(r, maxConnectorBytes)
	switch {
	case errors.Is(err, settings.ErrTooLarge):
		return nil, fmt.Errorf("it is over %d KiB, too large for a connector's settings", maxConnectorBytes>>10)
	case err == nil && !utf8.Valid(text):
		return nil, errors.New("it is not UTF-8; save it in that encoding")
	default:
		return text, err
	}
}

func readObject(r io.Reader) (object, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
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
