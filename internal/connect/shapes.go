package connect

import (
	"errors"
	"fmt"
	"net/http"
)

// These are the REST API's answers, in Kafka Connect's shapes. A connector
// has one task, number 0, however many partitions it works on.

const (
	stateRunning    = "RUNNING"
	stateUnassigned = "UNASSIGNED"
	stateFailed     = "FAILED"
)

type errorAnswer struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

type pluginInfo struct {
	Class string `json:"class"`
	Type  string `json:"type"`
}

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

type taskInfo struct {
	ID     taskID `json:"id"`
	Config Config `json:"config"`
}

type connectorInfo struct {
	Name   string   `json:"name"`
	Config Config   `json:"config"`
	Tasks  []taskID `json:"tasks"`
	Type   string   `json:"type"`
}

type state struct {
	State    string `json:"state"`
	WorkerID string `json:"worker_id"`
	Trace    string `json:"trace,omitempty"`
}

type taskState struct {
	ID int `json:"id"`
	state
}

type connectorStatus struct {
	Name      string      `json:"name"`
	Connector state       `json:"connector"`
	Tasks     []taskState `json:"tasks"`
	Type      string      `json:"type"`
}

func (r *running) info() connectorInfo {
	return connectorInfo{Name: r.Name, Config: r.Config.masked(), Tasks: []taskID{{Connector: r.Name}}, Type: r.plugin.Type}
}

// status puts an error on the task, which is where Kafka Connect has it and scripts look for it.
func (r *running) status(request *http.Request) connectorStatus {
	connector := state{State: stateRunning, WorkerID: fmt.Sprint(request.Context().Value(http.LocalAddrContextKey))}
	task := connector
	if err := r.check(request.Context()); errors.Is(err, ErrStarting) {
		task.State, task.Trace = stateUnassigned, err.Error()
	} else if err != nil {
		task.State, task.Trace = stateFailed, err.Error()
	}
	return connectorStatus{Name: r.Name, Connector: connector, Tasks: []taskState{{state: task}}, Type: r.plugin.Type}
}
