package connect

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// hidden is shown in place of a password.
const hidden = "[hidden]"

var (
	secretKey           = regexp.MustCompile(`(?i)password|secret|token|credential($|[^s]|s[^.])|credentials$|user\.info|jaas|keystore\.key`)
	passwordParameter   = regexp.MustCompile(`(?i)([?&]\w*password=)[^&]+`)
	passwordBeforeAHost = regexp.MustCompile(`(://[^/:?]*:)[^/?]+@`)
)

// masked is the config as it may be shown.
func (c Config) masked() Config {
	shown := maps.Clone(c)
	for key, value := range shown {
		value = passwordParameter.ReplaceAllString(value, "${1}"+hidden)
		value = passwordBeforeAHost.ReplaceAllString(value, "${1}"+hidden+"@")
		if value != providerReference.FindString(value) && secretKey.MatchString(key) {
			value = hidden
		}
		shown[key] = value
	}
	return shown
}

// unmask puts back the passwords of the stored config, for scripts that get a config, edit it
// and put it. The connection must be unchanged, or a password could be sent to a server of one's choice.
func (c Config) unmask(stored Config) error {
	shown, sameConnection := stored.masked(), true
	for key, value := range c {
		if strings.HasSuffix(key, ".url") && value != shown[key] {
			sameConnection = false
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if !strings.Contains(c[key], hidden) {
			continue
		}
		if !sameConnection || c[key] != shown[key] {
			return fmt.Errorf("%s: %s stands for a stored password only while the URL stays the same; send the password itself", key, hidden)
		}
		c[key] = stored[key]
	}
	return nil
}
