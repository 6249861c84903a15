package perekam

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/api"
	"github.com/rekap/rekap/internal/server"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	postRoute = "POST /v1/events"
	// Bodies of this many bytes in all are held at once.
	bodyBudgetBytes = 16 * maxBodyBytes
	// A body must arrive within this time.
	transferTimeout = time.Minute
)

// postEvents is RecordEvents for curl.
func (s *service) postEvents(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferTimeout))
	response, err := s.recordPosted(w, r)
	if err != nil {
		server.WriteJSON(w, httpStatusOfError(err), status.Convert(err).Proto())
		return
	}
	server.WriteJSON(w, httpStatusOfResults(response.GetResults()), response)
}

func (s *service) recordPosted(w http.ResponseWriter, r *http.Request) (*rekapv1.RecordEventsResponse, error) {
	body := bufio.NewReader(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	weight := r.ContentLength
	if weight > maxBodyBytes {
		weight = 0 // it is refused unread
	} else if weight < 0 || isGzip(body) {
		weight = maxBodyBytes
	}
	patience, cancel := context.WithTimeout(r.Context(), queuePatience)
	defer cancel()
	if s.bodies.Acquire(patience, weight) != nil {
		s.turnAway(r.Context(), CauseRequests, 0)
		return nil, api.Error(codes.ResourceExhausted, "QUEUE_FULL", "too many requests are under way; send this one again after a pause")
	}
	defer s.bodies.Release(weight)
	request, err := readRequest(r, body)
	if err != nil {
		s.refuseRequest(r.Context(), request.GetEvents(), err)
		return nil, err
	}
	// A deadline that passed while Kafka is awaited would end the request's context.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	return s.RecordEvents(r.Context(), request)
}

// readRequest returns, with an error, the events that could be told apart.
func readRequest(r *http.Request, body *bufio.Reader) (*rekapv1.RecordEventsRequest, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "gzip" && encoding != "identity" {
		return nil, api.InvalidField("Content-Encoding", "is %.20q; use gzip or none", encoding)
	}
	if r.ContentLength > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	heldBack, markErr := heldBackMark(r.URL.RawQuery)
	events, err := readBody(body)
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
	case errors.Is(err, errBodyTooLarge):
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
