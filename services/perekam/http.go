package perekam

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const postRoute = "POST /v1/events"

// postEvents is RecordEvents for curl.
func (s *service) postEvents(w http.ResponseWriter, r *http.Request) {
	response, err := s.recordPosted(w, r)
	if err != nil {
		server.WriteJSON(w, httpStatusOfError(err), status.Convert(err).Proto())
		return
	}
	server.WriteJSON(w, httpStatusOfResults(response.GetResults()), response)
}

func (s *service) recordPosted(w http.ResponseWriter, r *http.Request) (*rekapv1.RecordEventsResponse, error) {
	request, err := readRequest(w, r)
	if err != nil {
		s.refused(r.Context(), server.Refusal{Call: postRoute, Cause: err, Items: len(request.GetEvents()), Start: request})
		return nil, err
	}
	return s.RecordEvents(r.Context(), request)
}

// readRequest returns, with an error, the events that could be told apart.
func readRequest(w http.ResponseWriter, r *http.Request) (*rekapv1.RecordEventsRequest, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "gzip" && encoding != "identity" {
		return nil, api.InvalidField("Content-Encoding", "is %.20q; use gzip or none", encoding)
	}
	body, err := server.ReadBody(w, r, costOf)
	if err != nil {
		return &rekapv1.RecordEventsRequest{Events: asOneEvent(body)}, err
	}
	heldBack, markErr := heldBackMark(r.URL.RawQuery)
	events, err := splitBody(body)
	return &rekapv1.RecordEventsRequest{Events: events, HeldBack: heldBack}, cmp.Or(markErr, err)
}

// heldBackMark refuses other parameters, since a misspelt mark would make events late.
func heldBackMark(rawQuery string) (bool, error) {
	query, err := url.ParseQuery(rawQuery)
	if err == nil && len(query) == 0 {
		return false, nil
	}
	heldBack, markErr := strconv.ParseBool(query.Get("held_back"))
	if err != nil || markErr != nil || len(query) > 1 {
		return false, api.InvalidField("query", "is %.60q; the only parameter is held_back=true or held_back=false", rawQuery)
	}
	return heldBack, nil
}

func httpStatusOfError(err error) int {
	switch code := status.Code(err); {
	case errors.Is(err, server.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case code == codes.InvalidArgument:
		return http.StatusBadRequest
	case code == codes.ResourceExhausted:
		return http.StatusTooManyRequests
	default:
		return http.StatusServiceUnavailable
	}
}

// httpStatusOfResults lets `curl --fail --retry` do the right thing without reading the results.
func httpStatusOfResults(results []*rekapv1.EventResult) int {
	code := http.StatusOK
	for _, result := range results {
		switch result.GetOutcome() {
		case rekapv1.Outcome_OUTCOME_FAILED:
			return http.StatusServiceUnavailable
		case rekapv1.Outcome_OUTCOME_REFUSED:
			code = http.StatusUnprocessableEntity
		default:
		}
	}
	return code
}
