package server

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// An answer must be taken within this time.
const answerTimeout = time.Minute

// WriteJSON answers an HTTP request with a message, on one line.
func WriteJSON(w http.ResponseWriter, code int, message proto.Message) {
	body, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	compact := jsontext.Value(body)
	_ = compact.Compact() // protojson varies its spaces on purpose, and scripts will grep
	writeLine(w, code, compact)
}

// writeLine states the length, so that the answer is complete while a refused body is still drained.
func writeLine(w http.ResponseWriter, code int, json []byte) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(answerTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(json)+1))
	w.WriteHeader(code)
	fmt.Fprintf(w, "%s\n", json)
}
