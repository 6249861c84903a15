package connect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/settings"
)

const (
	keyName  = "name"
	keyClass = "connector.class"
)

// Config is a connector's settings. Values are text, as in Kafka Connect.
type Config map[string]string

// harmless are the settings of any connector that tune Kafka Connect and change no result.
var harmless = []string{
	keyName, keyClass, "tasks.max", "tasks.max.enforce", "config.action.reload",
	"errors.log.*", "errors.retry.*", "errors.tolerance",
}

// Read passes the settings to read, and returns all that it found wrong. It also refuses each setting that
// was not read and is neither ignorable nor harmless, since it could change results. A name that ends in * is a prefix.
func (c Config) Read(read func(*settings.Section), ignorable ...string) error {
	var reader settings.Reader
	section := reader.Properties(c)
	read(section)
	var others []string
	for key, hint := range section.Unknown(slices.Concat(ignorable, harmless)...) {
		others = append(others, key+hint)
	}
	section.Require(strings.Join(others, ", "), others == nil, "not supported, and ignoring a setting could change the results; remove it")
	return reader.All()
}

// check covers what holds for every class.
func (c Config) check() error {
	if c[keyClass] == "" {
		return errors.New("connector.class is missing; name the kind of connector there")
	}
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if providerReference.MatchString(c[key]) {
			return fmt.Errorf("%s: config providers, as in ${file:…}, are not supported; write the value itself", key)
		}
	}
	return nil
}
