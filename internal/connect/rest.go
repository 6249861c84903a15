package connect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
)

const requestTimeout = 30 * time.Second

// endpoint returns a status, and a body unless that is nil.
type endpoint func(*http.Request) (status int, body any, err error)

// Routes adds the part of Kafka Connect's REST API that scripts use.
func (w *Worker) Routes(mux *http.ServeMux) {
	for pattern, answer := range map[string]endpoint{
		"GET /connector-plugins":                  w.listPlugins,
		"GET /connectors":                         w.list,
		"GET /connectors/{$}":                     w.list,
		"POST /connectors":                        w.create,
		"POST /connectors/{$}":                    w.create,
		"PUT /connectors/{name}/config":           w.putConfig,
		"DELETE /connectors/{name}":               w.delete,
		"POST /connectors/{name}/restart":         w.postRestart,
		"POST /connectors/{name}/tasks/0/restart": w.postRestart,
		"GET /connectors/{name}":                  w.show(func(r *running, _ *http.Request) any { return r.info() }),
		"GET /connectors/{name}/config":           w.show(func(r *running, _ *http.Request) any { return r.info().Config }),
		"GET /connectors/{name}/status":           w.show(func(r *running, request *http.Request) any { return r.status(request) }),
		"GET /connectors/{name}/tasks/0/status":   w.show(func(r *running, request *http.Request) any { return r.status(request).Tasks[0] }),
		"GET /connectors/{name}/tasks": w.show(func(r *running, _ *http.Request) any {
			return []taskInfo{{ID: taskID{Connector: r.Name}, Config: r.info().Config}}
		}),
	} {
		mux.Handle(pattern, answer)
	}
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		mux.Handle(method+" /connectors/", endpoint(unsupported))
	}
}

func (answer endpoint) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	_ = http.NewResponseController(response).SetReadDeadline(time.Now().Add(requestTimeout)) // our server supports it
	status, body, err := answer(request.WithContext(ctx))
	if err != nil {
		status = http.StatusServiceUnavailable
		if refused, ok := errors.AsType[refusal](err); ok {
			status = refused.status
		}
		body = errorAnswer{status, err.Error()}
	}
	if info, ok := body.(connectorInfo); ok && status == http.StatusCreated {
		response.Header().Set("Location", "/connectors/"+info.Name)
	}
	if body == nil {
		response.WriteHeader(status)
		return
	}
	response.Header().Set("Content-Type", "application/json")
	response.Header().Set("X-Content-Type-Options", "nosniff")
	response.WriteHeader(status)
	encoder := json.NewEncoder(response)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // the write fails only if the client has gone
}

func unsupported(request *http.Request) (int, any, error) {
	return 0, nil, refuse(http.StatusNotFound, "%s %.300s is not supported; a connector can be created, read, configured, restarted and deleted",
		request.Method, request.URL.Path)
}

func (w *Worker) listPlugins(*http.Request) (int, any, error) {
	var plugins []pluginInfo
	for _, plugin := range w.plugins {
		plugins = append(plugins, pluginInfo{Class: plugin.Classes[0], Type: plugin.Type})
	}
	return http.StatusOK, plugins, nil
}

func (w *Worker) list(request *http.Request) (int, any, error) {
	if err := w.load(request.Context()); err != nil {
		return 0, nil, err
	}
	expand := request.URL.Query()["expand"]
	names, expanded := []string{}, map[string]map[string]any{}
	for _, r := range w.all() {
		names, expanded[r.Name] = append(names, r.Name), map[string]any{}
		if slices.Contains(expand, "info") {
			expanded[r.Name]["info"] = r.info()
		}
		if slices.Contains(expand, "status") {
			expanded[r.Name]["status"] = r.status(request)
		}
	}
	if len(expand) > 0 {
		return http.StatusOK, expanded, nil
	}
	return http.StatusOK, names, nil
}

func (w *Worker) show(view func(*running, *http.Request) any) endpoint {
	return func(request *http.Request) (int, any, error) {
		r, err := w.lookUp(request.Context(), request.PathValue("name"))
		if err != nil {
			return 0, nil, err
		}
		return http.StatusOK, view(r, request), nil
	}
}

func (w *Worker) create(request *http.Request) (int, any, error) { return w.accept(request, "") }

func (w *Worker) putConfig(request *http.Request) (int, any, error) {
	return w.accept(request, request.PathValue("name"))
}

// accept registers the connector in a request's body. With a name from the URL, it may replace one.
func (w *Worker) accept(request *http.Request, name string) (int, any, error) {
	if kind, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type")); kind != "application/json" {
		return 0, nil, refuse(http.StatusUnsupportedMediaType, "send the header Content-Type: application/json")
	}
	c, err := read(request.Body, name)
	if err == nil && name != "" && c.Name != name {
		err = fmt.Errorf("it is named %s, but the URL names %.200s; make them agree", c.Name, name)
	}
	if err != nil {
		return 0, nil, invalid(err)
	}
	created, err := w.register(request.Context(), c, name != "")
	if err != nil {
		return 0, nil, err
	}
	r, err := w.lookUp(request.Context(), c.Name)
	if err != nil {
		return 0, nil, err
	}
	if created {
		return http.StatusCreated, r.info(), nil
	}
	return http.StatusOK, r.info(), nil
}

func (w *Worker) delete(request *http.Request) (int, any, error) {
	return http.StatusNoContent, nil, w.unregister(request.Context(), request.PathValue("name"))
}

func (w *Worker) postRestart(request *http.Request) (int, any, error) {
	ctx, name := request.Context(), request.PathValue("name")
	isSet := func(option string) bool { return strings.EqualFold(request.URL.Query().Get(option), "true") }
	r, err := w.lookUp(ctx, name)
	if err == nil && (!isSet("onlyFailed") || r.status(request).Tasks[0].State == stateFailed) {
		err = w.restartByName(ctx, name)
	}
	if err != nil || !isSet("onlyFailed") && !isSet("includeTasks") {
		return http.StatusNoContent, nil, err
	}
	if r, err = w.lookUp(ctx, name); err != nil {
		return 0, nil, err
	}
	return http.StatusAccepted, r.status(request), nil
}
