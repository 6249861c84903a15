package connect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/settings"
)

// Providers say what config providers may read for a connector that is registered over REST. A file's may read anything.
type Providers struct {
	// Dir is a folder, and Env matches the names of variables. Without them, nothing is allowed.
	Dir string
	Env *regexp.Regexp
}

// providerReference is ${PROVIDER:KEY} or ${PROVIDER:PATH:KEY}.
var providerReference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}]*?):)?([^}]*)}`)

// providedValues have the reference for each.
type providedValues map[string]string

// hide keeps a value that may be a secret out of a message. A very short one would be found in any word.
func (p providedValues) hide(message string) string {
	for value, reference := range p {
		if len(value) > 3 {
			message = strings.ReplaceAll(message, value, reference)
		}
	}
	return message
}

// resolve runs at each start of a connector, so that only references are stored and shown.
func (c Connector) resolve() (resolved Config, provided providedValues, errs []error) {
	resolved, provided = Config{}, providedValues{}
	for _, key := range slices.Sorted(maps.Keys(c.Config)) {
		resolved[key] = providerReference.ReplaceAllStringFunc(c.Config[key], func(reference string) string {
			parts := providerReference.FindStringSubmatch(reference)
			value, err := c.provide(parts[1], parts[2], parts[3])
			if err != nil {
				errs = append(errs, settings.KeyError{Key: key, Err: fmt.Errorf("%s: %w", key, err)})
				return reference
			}
			provided[strings.TrimSpace(value)] = reference
			return value
		})
	}
	return resolved, provided, errs
}

func (c Connector) provide(provider, path, key string) (string, error) {
	switch provider {
	case "env":
		if c.Remote && (c.Providers.Env == nil || !c.Providers.Env.MatchString(key)) {
			return "", errors.New("a connector that is registered over REST may read only the variables that --config-env matches; start rekap with that flag")
		}
		value, isSet := os.LookupEnv(key)
		if !isSet {
			return "", fmt.Errorf("the variable %.100s is not set; set it for the rekap process", key)
		}
		return value, nil
	case "file":
		values, err := c.readProvidedFile(path)
		if _, has := values[key]; err == nil && !has {
			err = fmt.Errorf("%.200s has no key %.100q; add a line KEY=VALUE", path, key)
		}
		return values[key], err
	default:
		return "", fmt.Errorf("the config provider %.100q is not supported; write ${file:PATH:KEY} or ${env:NAME}", provider)
	}
}

func (c Connector) readProvidedFile(path string) (Config, error) {
	file, err := c.openProvidedFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := readText(file)
	var values Config
	if err == nil {
		values, err = parseProperties(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%.200s: %w", path, err)
	}
	return values, nil
}

func (c Connector) openProvidedFile(path string) (io.ReadCloser, error) {
	if !c.Remote {
		return os.Open(path)
	}
	dir, dirErr := filepath.Abs(c.Providers.Dir)
	absolute, pathErr := filepath.Abs(path)
	relative, err := filepath.Rel(dir, absolute)
	if c.Providers.Dir == "" || cmp.Or(dirErr, pathErr, err) != nil || !filepath.IsLocal(relative) {
		return nil, errors.New("a connector that is registered over REST may read only files under --config-dir; start rekap with that flag, and move the file there")
	}
	return os.OpenInRoot(dir, relative)
}
