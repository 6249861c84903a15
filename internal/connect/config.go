package connect

import (
	"cmp"
	"errors"
	"slices"

	"github.com/rekap/rekap/internal/settings"
)

const (
	keyName  = "name"
	keyClass = "connector.class"
)

// Config is a connector's settings. Values are text, as in Kafka Connect.
type Config map[string]string

// Unread says what becomes of the settings that a plugin does not read. A key that ends in * is a prefix.
type Unread struct {
	// Tuning changes how Kafka Connect works, but not what it writes.
	Tuning []string
	// Cures are pairs of a key and the next step. Any other key is refused without one of its own.
	Cures [][2]string
}

// anyConnector holds for every class.
var anyConnector = Unread{
	Tuning: []string{
		"tasks.max", "tasks.max.enforce", "config.action.reload", "config.providers*", "errors.log.*", "errors.retry.*", "errors.tolerance",
		"header.converter*", "connector.plugin.version", "key.converter.plugin.version", "value.converter.plugin.version",
	},
	Cures: [][2]string{
		{"consumer.override.*", clientCure}, {"producer.override.*", clientCure}, {"admin.override.*", clientCure},
		{"*", "ignoring it could change the results; correct it, or keep this connector on Kafka Connect"},
	},
}

const clientCure = "all connectors reach Kafka as their process does; give the brokers in --kafka, and the login in --kafka-config"

// Read passes the settings to read, with the values of config providers in them, and returns each error as a settings.KeyError.
// It refuses every setting that was not read and does not just tune. It also returns those that do.
func (c Connector) Read(read func(*settings.Section), unread Unread) (tuning []string, _ error) {
	resolved, provided, errs := c.resolve()
	var reader settings.Reader
	section := reader.Properties(resolved)
	read(section)
	tunes, cures := slices.Concat(unread.Tuning, anyConnector.Tuning), slices.Concat(unread.Cures, anyConnector.Cures)
	for key, hint := range section.Unknown(keyName, keyClass) {
		if settings.Matches(key, tunes...) {
			tuning = append(tuning, key)
			continue
		}
		cure := cures[slices.IndexFunc(cures, func(cure [2]string) bool { return settings.Matches(key, cure[0]) })]
		section.Require(key, false, "not supported%s; %s", cmp.Or(hint, settings.Hint(key, tunes)), cure[1])
	}
	unresolved := settings.KeyErrors(errors.Join(errs...))
	for _, wrong := range settings.KeyErrors(reader.All()) {
		if !slices.ContainsFunc(unresolved, func(e settings.KeyError) bool { return e.Key == wrong.Key }) {
			errs = append(errs, settings.KeyError{Key: wrong.Key, Err: errors.New(provided.hide(wrong.Error()))})
		}
	}
	return tuning, errors.Join(errs...)
}
