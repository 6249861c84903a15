package jdbc

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/services/sink/internal/table"
)

const topicVariable = "${topic}"

// namePart is in double quotes or backquotes, or reaches to the next dot.
var namePart = regexp.MustCompile("\"((?:[^\"]|\"\")*)\"|`([^`]*)`|([^.]+)")

// Spec describes the table of one of the topics.
func (s *Settings) Spec(topic string, in database.Location) (table.Spec, error) {
	spec := table.Spec{MustExist: !s.create, Evolve: s.evolve, InsertOnly: !s.upsert, KeyVaries: s.keyMode != keyNone && len(s.keyFields) == 0}
	routed := s.transforms.Route(topic)
	if s.isDebezium {
		routed = strings.ReplaceAll(routed, ".", "_")
	}
	written := strings.ReplaceAll(s.tableFormat, topicVariable, routed)
	var parts []string
	for _, part := range namePart.FindAllStringSubmatch(written, -1) {
		parts = append(parts, s.columnName(strings.ReplaceAll(part[1], `""`, `"`)+part[2]+part[3], in))
	}
	// Kafka Connect reads CATALOG.SCHEMA.TABLE, and PostgreSQL knows no catalog but the database itself.
	if len(parts) == 3 && in.IsPostgres() && parts[0] == in.DatabaseName() {
		parts = parts[1:]
	}
	var badSchema error
	if len(parts) > 1 && in.IsPostgres() {
		spec.Schema, parts, badSchema = parts[0], parts[1:], table.CheckName(parts[0])
	}
	spec.Name = strings.Join(parts, ".")
	if err := cmp.Or(badSchema, spec.CheckName()); err != nil {
		return spec, settings.KeyError{Key: "table.name.format", Err: fmt.Errorf("table.name.format: %w", err)}
	}
	return spec, nil
}

// columnName is what PostgreSQL makes of a name, with or without its quotes.
func (s *Settings) columnName(name string, in database.Location) string {
	if s.unquoted && in.IsPostgres() {
		return table.LowerASCII(name)
	}
	return name
}
