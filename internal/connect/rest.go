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
		"GET /connector-plugins":                         w.listPlugins,
		"GET /connector-plugins/{$}":                     w.listPlugins,
		"GET /connector-plugins/{class}/config":          w.describePlugin,
		"PUT /connector-plugins/{class}/config/validate": w.validateConfig,

		"GET /connectors":                         w.list,
		"GET /connectors/{$}":                     w.list,
		"POST /connectors":                        w.create,
		"POST /connectors/{$}":                    w.create,
		"PUT /connectors/{name}/config":           w.putConfig,
		"PATCH /connectors/{name}/config":         w.patchConfig,
		"DELETE /connectors/{name}":               w.delete,
		"POST /connectors/{name}/restart":         w.postRestart,
		"POST /connectors/{name}/tasks/0/restart": w.postRestart,
		"PUT /connectors/{name}/pause":            w.putState(Paused, http.StatusAccepted),
		"PUT /connectors/{name}/resume":           w.putState(Running, http.StatusAccepted),
		"PUT /connectors/{name}/stop":             w.putState(Stopped, http.StatusNoContent),
		"PATCH /connectors/{name}/offsets":        w.patchOffsets,
		"DELETE /connectors/{name}/offsets":       w.deleteOffsets,

		"GET /connectors/{name}":                w.show(func(r *running, _ *http.Request) (any, error) { return r.info(), nil }),
		"GET /connectors/{name}/config":         w.show(func(r *running, _ *http.Request) (any, error) { return r.info().Config, nil }),
		"GET /connectors/{name}/tasks":          w.show(func(r *running, _ *http.Request) (any, error) { return r.tasks(), nil }),
		"GET /connectors/{name}/status":         w.show(func(r *running, request *http.Request) (any, error) { return r.status(request), nil }),
		"GET /connectors/{name}/tasks/0/status": w.show(showTask),
		"GET /connectors/{name}/topics":         w.show(showTopics),
		"GET /connectors/{name}/offsets":        w.show(showOffsets),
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
	return 0, nil, refuse(http.StatusNotFound, "%s %.300s is not supported; a connector has one task, number 0, "+
		"and can be created, read, configured, paused, stopped, resumed, restarted and deleted", request.Method, request.URL.Path)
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

func (w *Worker) show(view func(*running, *http.Request) (any, error)) endpoint {
	return func(request *http.Request) (int, any, error) {
		r, err := w.lookUp(request.Context(), request.PathValue("name"))
		if err != nil {
			return 0, nil, err
		}
		body, err := view(r, request)
		return http.StatusOK, body, err
	}
}

func showTask(r *running, request *http.Request) (any, error) {
	tasks := r.status(request).Tasks
	if len(tasks) == 0 {
		return nil, refuse(http.StatusNotFound, "No status found for task %s-0", r.Name)
	}
	return tasks[0], nil
}

func showTopics(r *running, request *http.Request) (any, error) {
	if r.task.Topics == nil {
		return nil, invalid(r.failure.Err())
	}
	topics, err := r.task.Topics(request.Context())
	return map[string]map[string][]string{r.Name: {"topics": append([]string{}, topics...)}}, err
}

func checkJSON(request *http.Request) error {
	if kind, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type")); kind != "application/json" {
		return refuse(http.StatusUnsupportedMediaType, "send the header Content-Type: application/json")
	}
	return nil
}

func readBody(request *http.Request) (Connector, error) {
	if err := checkJSON(request); err != nil {
		return Connector{}, err
	}
	c, err := readJSON(request.Body)
	return c, invalid(err)
}

func (w *Worker) patchConfig(request *http.Request) (int, any, error) {
	c, err := readBody(request)
	if err == nil {
		err = w.patch(request.Context(), request.PathValue("name"), c.Config)
	}
	if err != nil {
		return 0, nil, err
	}
	return w.show(func(r *running, _ *http.Request) (any, error) { return r.info(), nil })(request)
}

func (w *Worker) putState(state State, status int) endpoint {
	return func(request *http.Request) (int, any, error) {
		return status, nil, w.setState(request.Context(), request.PathValue("name"), state)
	}
}

func (w *Worker) create(request *http.Request) (int, any, error) { return w.accept(request, "") }

func (w *Worker) putConfig(request *http.Request) (int, any, error) {
	return w.accept(request, request.PathValue("name"))
}

// accept registers the connector in a request's body. With a name from the URL, it may replace one.
func (w *Worker) accept(request *http.Request, name string) (int, any, error) {
	c, err := readBody(request)
	if err != nil {
		return 0, nil, err
	}
	err = c.complete(name)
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
	if err != nil {
		return 0, nil, err
	}
	status, onlyFailed := r.status(request), isSet("onlyFailed")
	if !onlyFailed || len(status.Tasks) > 0 && status.Tasks[0].State == stateFailed {
		err = w.restartByName(ctx, name)
		if !onlyFailed {
			status.Connector.State = stateRestarting
		}
		for i := range status.Tasks {
			status.Tasks[i].State, status.Tasks[i].Trace = stateRestarting, ""
		}
	}
	if !onlyFailed && !isSet("includeTasks") {
		return http.StatusNoContent, nil, err
	}
	return http.StatusAccepted, status, err
}
