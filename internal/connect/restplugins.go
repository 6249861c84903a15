package connect

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/settings"
)

type pluginInfo struct {
	Class   string `json:"class"`
	Type    string `json:"type"`
	Version string `json:"version"`
}

type definition struct {
	Name          string   `json:"name"`
	Type          string   `json:"type"`
	Required      bool     `json:"required"`
	DefaultValue  *string  `json:"default_value"`
	Importance    string   `json:"importance"`
	Documentation string   `json:"documentation"`
	Group         string   `json:"group"`
	Order         int      `json:"order_in_group"`
	Width         string   `json:"width"`
	DisplayName   string   `json:"display_name"`
	Dependents    []string `json:"dependents"`
}

type checkedValue struct {
	Name        string   `json:"name"`
	Value       *string  `json:"value"`
	Recommended []string `json:"recommended_values"`
	Errors      []string `json:"errors"`
	Visible     bool     `json:"visible"`
}

type checkedSetting struct {
	Definition definition   `json:"definition"`
	Value      checkedValue `json:"value"`
}

type validation struct {
	Name       string           `json:"name"`
	ErrorCount int              `json:"error_count"`
	Groups     []string         `json:"groups"`
	Configs    []checkedSetting `json:"configs"`
}

const onlyGroup = "Common"

func define(key string, order int) definition {
	d := definition{
		Name: key, Type: "STRING", Required: key == keyName || key == keyClass, Importance: "MEDIUM",
		Documentation: "See docs/reference/connect-settings.md.", Group: onlyGroup, Order: order, Width: "MEDIUM", DisplayName: key, Dependents: []string{},
	}
	if secretKey.MatchString(key) {
		d.Type = "PASSWORD"
	}
	return d
}

func (w *Worker) listPlugins(request *http.Request) (int, any, error) {
	var plugins []pluginInfo
	add := func(kind string, classes []string) {
		for _, class := range classes {
			if strings.Contains(class, ".") {
				plugins = append(plugins, pluginInfo{class, kind, w.Version})
			}
		}
	}
	for _, plugin := range w.plugins {
		add(plugin.Type, plugin.Classes)
		for _, kind := range slices.Sorted(maps.Keys(plugin.Parts)) {
			if strings.EqualFold(request.URL.Query().Get("connectorsOnly"), "false") {
				add(kind, plugin.Parts[kind])
			}
		}
	}
	return http.StatusOK, plugins, nil
}

func (w *Worker) describePlugin(request *http.Request) (int, any, error) {
	plugin, err := w.pluginOf(Connector{Config: Config{keyClass: request.PathValue("class")}})
	if err != nil {
		return 0, nil, refuse(http.StatusNotFound, "%w", err)
	}
	var definitions []definition
	for i, key := range plugin.Settings {
		definitions = append(definitions, define(key, i))
	}
	return http.StatusOK, definitions, nil
}

// validateConfig answers 200 for a wrong config too, with each error beside its setting.
func (w *Worker) validateConfig(request *http.Request) (int, any, error) {
	c, err := readBody(request)
	if err != nil {
		return 0, nil, err
	}
	class := request.PathValue("class")
	c.Config[keyClass] = cmp.Or(c.Class(), class)
	plugin, err := w.pluginOf(c)
	if err != nil {
		return 0, nil, refuse(http.StatusInternalServerError, "%w", err) // as Kafka Connect answers
	} else if !slices.Contains(plugin.Classes, class) {
		return 0, nil, BadRequestf("Included connector type %s does not match request type %.200s", c.Class(), class)
	}
	wrong := c.complete("")
	if r := w.find(c.Name); r != nil && r.Remote {
		wrong = errors.Join(wrong, c.Config.unmask(r.Config))
	}
	errs := settings.KeyErrors(errors.Join(wrong, w.validate(w.remote(cmp.Or(c.Name, "unnamed"), registration{Config: c.Config}))))
	return http.StatusOK, newValidation(c, plugin, errs), nil
}

func newValidation(c Connector, plugin Plugin, errs []settings.KeyError) validation {
	keys, byKey := slices.Concat([]string{keyName, keyClass}, plugin.Settings, slices.Sorted(maps.Keys(c.Config))), map[string][]string{}
	for _, err := range errs {
		key := cmp.Or(err.Key, keyClass)
		keys, byKey[key] = append(keys, key), append(byKey[key], err.Error())
	}
	v, shown := validation{Name: c.Class(), ErrorCount: len(errs), Groups: []string{onlyGroup}}, c.Config.masked()
	for i, key := range keys {
		if slices.Contains(keys[:i], key) {
			continue
		}
		value := checkedValue{Name: key, Recommended: []string{}, Errors: append([]string{}, byKey[key]...), Visible: true}
		if text := shown[key]; text != "" {
			value.Value = &text
		}
		v.Configs = append(v.Configs, checkedSetting{define(key, len(v.Configs)), value})
	}
	return v
}
