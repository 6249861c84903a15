package connect

import (
	"cmp"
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
	stateRestarting = "RESTARTING"
)

type errorAnswer struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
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
	Version  string `json:"version"`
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
	info := connectorInfo{Name: r.Name, Config: r.Config.masked(), Tasks: []taskID{{Connector: r.Name}}, Type: r.plugin.Type}
	if r.State == Stopped {
		info.Tasks = info.Tasks[:0]
	}
	return info
}

func (r *running) tasks() []taskInfo {
	info, tasks := r.info(), []taskInfo{}
	for _, id := range info.Tasks {
		tasks = append(tasks, taskInfo{ID: id, Config: info.Config})
	}
	return tasks
}

// status puts an error on the task, which is where Kafka Connect has it and scripts look for it.
func (r *running) status(request *http.Request) connectorStatus {
	connector := state{State: cmp.Or(string(r.State), stateRunning), Version: r.version, WorkerID: fmt.Sprint(request.Context().Value(http.LocalAddrContextKey))}
	task := connector
	if err := r.check(request.Context()); errors.Is(err, ErrStarting) {
		task.State, task.Trace = stateUnassigned, err.Error()
	} else if err != nil {
		task.State, task.Trace = stateFailed, err.Error()
	}
	return connectorStatus{Name: r.Name, Connector: connector, Tasks: []taskState{{state: task}}[:len(r.info().Tasks)], Type: r.plugin.Type}
}
