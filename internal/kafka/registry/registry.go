// Package registry fetches schemas from a Schema Registry, and compiles each once.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/singleflight"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/avro"
	"github.com/rekap/rekap/internal/serde/jsonschema"
	"github.com/rekap/rekap/internal/serde/protobuf"
)

const (
	// The cache counts the schemas' texts. Compiled, they take several times as much.
	cacheBytes = 8 << 20
	// These hold for one schema with all that it refers to.
	maxReferences, maxSchemaBytes = 100, 4 << 20
	fetchTimeout                  = 5 * time.Second
	// A failed request is not repeated sooner, however many records need its schema.
	retryInterval = time.Second
)

// Registry implements serde.Schemas. It is safe for concurrent use.
type Registry struct {
	// Name is the address without credentials.
	Name   string
	client *sr.Client

	cache   *serde.Cache[uint32, *entry]
	last    atomic.Pointer[entry]
	fetches singleflight.Group
}

type entry struct {
	id     uint32
	schema serde.Schema
	err    error
	// expires is zero for an answer that cannot change.
	expires time.Time
}

// Schema implements serde.Schemas.
func (r *Registry) Schema(id uint32) (serde.Schema, error) {
	e := r.last.Load()
	if e == nil || e.id != id {
		e, _ = r.cache.Get(id)
	}
	if e == nil || !e.expires.IsZero() && time.Now().After(e.expires) {
		fetched, _, _ := r.fetches.Do(strconv.Itoa(int(id)), func() (any, error) { return r.load(id), nil })
		e, _ = fetched.(*entry)
	}
	if e.err == nil && r.last.Load() != e {
		r.last.Store(e)
	}
	return e.schema, e.err
}

func (r *Registry) load(id uint32) *entry {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	e, sources := &entry{id: id}, &sources{client: r.client, byName: map[string]string{}, seen: map[sr.SchemaReference]string{}}
	schema, err := r.client.SchemaByID(ctx, int(id))
	answer, _ := errors.AsType[*sr.ResponseError](err)
	if err == nil {
		err = sources.add(ctx, schema)
	}
	switch {
	case answer != nil && answer.ErrorCode == sr.ErrSchemaNotFound.Code:
		e.err = fmt.Errorf("names the schema %d, which the Schema Registry at %s does not have; check that its writer uses that registry", id, r.Name)
	case errors.Is(err, errTooLarge):
		e.err = fmt.Errorf("names the schema %d, which %w", id, err)
	case err != nil:
		e.err = r.outage(id, err)
	default:
		e.schema, e.err = sources.compile(id, schema)
	}
	if err != nil && !errors.Is(err, errTooLarge) {
		e.expires = time.Now().Add(retryInterval)
	}
	r.cache.Add(id, e, sources.bytes)
	return e
}

// outage leaves out the body of an answer, in which a proxy may repeat the request's credentials.
func (r *Registry) outage(id uint32, err error) error {
	answer, hasAnswered := errors.AsType[*sr.ResponseError](err)
	switch {
	case !hasAnswered:
		return serde.Outagef("waiting for the Schema Registry at %s, which has schema %d: %w", r.Name, id, cause(err))
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		return serde.Outagef("waiting for the Schema Registry at %s, which refuses schema %d with HTTP %d; check the user, the password or the token",
			r.Name, id, answer.StatusCode)
	default:
		return serde.Outagef("waiting for the Schema Registry at %s, which answers for schema %d or its references with HTTP %d; check the URL and the registry",
			r.Name, id, answer.StatusCode)
	}
}

// sources are a schema's text and those that it refers to.
type sources struct {
	client *sr.Client
	// inOrder has each after those that it refers to.
	inOrder []string
	byName  map[string]string
	seen    map[sr.SchemaReference]string
	bytes   int
}

var errTooLarge = fmt.Errorf("has over %d MiB or %d references in all", maxSchemaBytes>>20, maxReferences)

func (s *sources) add(ctx context.Context, schema sr.Schema) error {
	for _, reference := range schema.References {
		version := sr.SchemaReference{Subject: reference.Subject, Version: reference.Version}
		if _, isSeen := s.seen[version]; !isSeen {
			if len(s.seen) == maxReferences {
				return errTooLarge
			}
			// A schema stays in use after its version is deleted.
			found, err := s.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), version.Subject, version.Version)
			if err != nil {
				return err
			}
			s.seen[version] = found.Schema.Schema
			if err := s.add(ctx, found.Schema); err != nil {
				return err
			}
		}
		s.byName[reference.Name] = s.seen[version]
	}
	if s.bytes += len(schema.Schema); s.bytes > maxSchemaBytes {
		return errTooLarge
	}
	s.inOrder = append(s.inOrder, schema.Schema)
	return nil
}

func (s *sources) compile(id uint32, schema sr.Schema) (compiled serde.Schema, err error) {
	switch {
	case schema.SchemaRuleSet != nil && slices.ContainsFunc(schema.SchemaRuleSet.DomainRules, encrypts):
		err = errors.New("its rules encrypt fields")
	case schema.Type == sr.TypeProtobuf:
		compiled, err = protobuf.Compile(schema.Schema, s.byName)
	case schema.Type == sr.TypeJSON:
		compiled, err = jsonschema.Compile(schema.Schema, s.byName)
	default:
		compiled, err = avro.Compile(s.inOrder)
	}
	if err != nil {
		return nil, fmt.Errorf("names the schema %d (%s), which rekap cannot use: %.300s", id, schema.Type, err.Error())
	}
	return compiled, nil
}

func encrypts(rule sr.SchemaRule) bool { return rule.Type == "ENCRYPT" && !rule.Disabled }
