// Package registrytest is a Schema Registry for tests.
package registrytest

import (
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// Registry answers with Status instead, while that is not 0.
type Registry struct {
	*httptest.Server
	Status, Requests atomic.Int32
	// Authorization, if set before the first request, is the header that each must have.
	Authorization string

	t    testing.TB
	fake *srfake.Registry
}

// New starts one without TLS.
func New(t testing.TB) *Registry {
	r := Unstarted(t)
	r.Start()
	return r
}

// Unstarted leaves starting to the caller.
func Unstarted(t testing.TB) *Registry {
	r := &Registry{t: t, fake: srfake.New()}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		r.Requests.Add(1)
		switch status, sent := int(r.Status.Load()), request.Header.Get("Authorization"); {
		case status != 0:
			response.WriteHeader(status)
		case sent != r.Authorization:
			http.Error(response, "who is "+sent, http.StatusUnauthorized)
		default:
			r.fake.Handler().ServeHTTP(response, request)
		}
	}))
	t.Cleanup(func() { r.Close(); r.fake.Close() })
	return r
}

// Register returns the frame of a schema. A subject is also the name under which others refer to its first version.
func (r *Registry) Register(kind sr.SchemaType, subject, text string, references ...string) []byte {
	r.t.Helper()
	schema := sr.Schema{Type: kind, Schema: text}
	for _, name := range references {
		schema.References = append(schema.References, sr.SchemaReference{Name: name, Subject: name, Version: 1})
	}
	id, _, err := r.fake.RegisterSchema(subject, schema)
	testenv.Must(r.t, err)
	return binary.BigEndian.AppendUint32([]byte{0}, uint32(id))
}

// Avro registers a schema, and returns the function that frames its values.
func (r *Registry) Avro(text string) func(value any) []byte {
	r.t.Helper()
	frame := r.Register(sr.TypeAvro, testenv.Name(), text)
	schema, err := avro.Parse(text)
	testenv.Must(r.t, err)
	return func(value any) []byte {
		r.t.Helper()
		framed, err := schema.AppendEncode(slices.Clip(frame), value)
		testenv.Must(r.t, err)
		return framed
	}
}
