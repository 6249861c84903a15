package connect

import (
	"encoding/json"
	"net/http"
)

type offsetList struct {
	Offsets []Offset `json:"offsets"`
}

type message struct {
	Message string `json:"message"`
}

func showOffsets(r *running, request *http.Request) (any, error) {
	if r.task.Offsets == nil {
		return nil, invalid(r.failure.Err())
	}
	offsets, err := r.task.Offsets(request.Context())
	return offsetList{append([]Offset{}, offsets...)}, err
}

func (w *Worker) patchOffsets(request *http.Request) (int, any, error) {
	if err := checkJSON(request); err != nil {
		return 0, nil, err
	}
	text, err := readText(request.Body)
	var list offsetList
	if err != nil || json.Unmarshal(text, &list) != nil || len(list.Offsets) == 0 {
		return 0, nil, BadRequestf(`Partitions / offsets need to be provided, as GET gives them: {"offsets": [{"partition": {…}, "offset": {…}}]}`)
	}
	return http.StatusOK, message{"The offsets for this connector have been altered successfully"}, w.setOffsets(request.Context(), request.PathValue("name"), list.Offsets)
}

func (w *Worker) deleteOffsets(request *http.Request) (int, any, error) {
	return http.StatusOK, message{"The offsets for this connector have been reset successfully"}, w.setOffsets(request.Context(), request.PathValue("name"), nil)
}
