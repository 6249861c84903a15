package jdbc

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/kafka/registry"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/services/sink/internal/transform"
)

const (
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
)

var (
	registryConverters = []string{
		"io.confluent.connect.avro.AvroConverter", "io.confluent.connect.protobuf.ProtobufConverter", "io.confluent.connect.json.JsonSchemaConverter",
	}
	// singleConverters read a value without fields.
	singleConverters = map[string]*serde.Type{
		stringConverter: {Plain: serde.PlainString},
		"org.apache.kafka.connect.converters.ByteArrayConverter": {Plain: serde.PlainBytes},
		"org.apache.kafka.connect.converters.IntegerConverter":   {Plain: serde.PlainInt32},
		"org.apache.kafka.connect.converters.LongConverter":      {Plain: serde.PlainInt64},
	}
	// converterTuning is for writing, for caches, or for names that no column has.
	converterTuning = []string{
		"auto.register.schemas", "use.latest.version", "latest.*", "normalize.schemas", "id.compatibility.strict", "max.schemas.per.subject",
		"key.subject.name.strategy", "value.subject.name.strategy", "reference.subject.name.strategy", "schemas.cache.*", "decimal.format",
		"connect.meta.data", "enhanced.avro.schema.support", "enhanced.protobuf.schema.support", "scrub.invalid.names", "allow.optional.map.keys",
		"ignore.default.for.nullables", "optional.for.nullables", "use.optional.for.nonrequired", "wrapper.for.nullables", "http.*", "max.retries", "retries.*",
		"schema.registry.ssl.protocol", "schema.registry.ssl.enabled.protocols",
	}
)

// Converters lists their classes.
func Converters() []string {
	return slices.Concat([]string{jsonConverter}, registryConverters, slices.Sorted(maps.Keys(singleConverters)))
}

// Converter decodes keys or values.
type Converter struct {
	// Schemas is nil without a registry.
	Schemas serde.Schemas
	// isNamed is false if the worker's default was relied on, which is not known here.
	isNamed bool
	single  *serde.Type
	// plain JSON has no wrapper, whatever it looks like.
	plain, replacesNull bool
}

func readConverter(r *settings.Section, part string, remote bool, own *registry.Registry) Converter {
	key := part + ".converter"
	prefix, written := key+".", strings.TrimSpace(r.Text(key))
	// Kafka Connect also takes a class without its package.
	i := slices.IndexFunc(Converters(), func(class string) bool { return class == written || strings.HasSuffix(class, "."+written) })
	if written != "" && i < 0 {
		r.Require(key, false, "%.200q is not supported%s; the converters here are for JSON, String, Integer, Long, ByteArray, and Confluent's Avro, Protobuf and JSON Schema",
			written, settings.Hint(written, Converters()))
		r.Ignore(prefix + "*")
	}
	class := Converters()[max(i, 0)]
	c := Converter{
		isNamed: i >= 0, single: singleConverters[class], plain: r.Choice(prefix+"schemas.enable", "true", "false") == "false" && class == jsonConverter,
		replacesNull: r.Flag(prefix + transform.ReplaceNull),
	}
	c.replacesNull = r.Flag(transform.ReplaceNull) || c.replacesNull
	r.Choice(prefix+"converter.encoding", "UTF-8", "UTF8")
	for _, name := range converterTuning {
		r.Ignore(prefix + name)
	}
	if named := readRegistry(r, prefix, remote, own); named != nil {
		c.Schemas = named
	}
	r.Require(prefix+"schema.registry.url", c.Schemas != nil || !slices.Contains(registryConverters, class) || r.Has(prefix+"schema.registry.url"),
		"it is missing; give it, or start rekap with --schema-registry")
	return c
}

// readRegistry lends the process's credentials only to the process's own registry.
func readRegistry(r *settings.Section, prefix string, remote bool, own *registry.Registry) *registry.Registry {
	const ssl = "schema.registry.ssl."
	text := func(key string) string { return strings.TrimSpace(r.Text(prefix + key)) }
	store := func(name string) string {
		path := text(ssl + name + ".location")
		r.Require(prefix+ssl+name+".type", strings.EqualFold(text(ssl+name+".type"), "PEM") || path == "",
			"only PEM is supported; convert the store with keytool or openssl, and set the type to PEM")
		r.Require(prefix+ssl+name+".location", !remote || path == "", "it names a local file, which only a --connector file may do; "+
			"leave the registry to --schema-registry and its flags, or write the PEM itself into %struststore.certificates", prefix+ssl)
		r.Ignore(prefix+ssl+name+".password", prefix+ssl+"key.password")
		if remote || path == "" {
			return ""
		}
		pem, err := os.ReadFile(path)
		r.Require(prefix+ssl+name+".location", err == nil, "%w", err)
		return string(pem)
	}
	r.Choice(prefix+"basic.auth.credentials.source", "URL", "USER_INFO")
	r.Choice(prefix+"bearer.auth.credentials.source", "STATIC_TOKEN")
	keystore := store("keystore")
	config := registry.Config{
		URLs: text("schema.registry.url"), UserInfo: cmp.Or(text("basic.auth.user.info"), text("schema.registry.basic.auth.user.info")), Token: text("bearer.auth.token"),
		Authority:   cmp.Or(text(ssl+"truststore.certificates"), store("truststore")),
		Certificate: cmp.Or(text(ssl+"keystore.certificate.chain"), keystore), Key: cmp.Or(text(ssl+"keystore.key"), keystore),
	}
	if config.URLs == "" {
		r.Require(prefix+"schema.registry.url", !config.HasCredentials(), "it is missing, though there are credentials for it")
		return own
	}
	named, err := registry.New(config)
	r.Require(prefix+"schema.registry.url", err == nil, "%w", err)
	if err == nil && own != nil && own.Name == named.Name && !config.HasCredentials() {
		return own
	}
	return named
}

// decode takes nil for a tombstone, or for a record without a key.
func (c *Converter) decode(bytes []byte, text string) (value serde.Value, err error) {
	switch {
	case bytes == nil:
		return value, nil
	case c.single != nil:
		return decodeSingle(c.single, bytes, text)
	case c.plain && !serde.IsFramed(text):
		return serde.ParseJSON(text, nil)
	}
	if value, err = serde.Decode(c.Schemas, text); c.replacesNull {
		value = value.WithDefaults()
	}
	return value, err
}

func decodeSingle(t *serde.Type, bytes []byte, text string) (serde.Value, error) {
	switch {
	case t.Plain == serde.PlainString && serde.IsFramed(text):
		return serde.Value{}, errors.New("has Schema Registry's framing; name its converter, and the registry with --schema-registry")
	case t.Plain == serde.PlainString:
		return serde.Value{Type: t, Shape: serde.StringShape, Text: text}, nil
	case t.Plain == serde.PlainBytes:
		return serde.Value{Type: t, Shape: serde.BytesShape, Text: text}, nil
	case t.Plain == serde.PlainInt32 && len(bytes) == 4:
		return serde.IntegerValue(t, int64(int32(binary.BigEndian.Uint32(bytes)))), nil
	case t.Plain == serde.PlainInt64 && len(bytes) == 8:
		return serde.IntegerValue(t, int64(binary.BigEndian.Uint64(bytes))), nil
	default:
		return serde.Value{}, fmt.Errorf("has %d bytes, so it is no %s; check its converter", len(bytes), t.Plain)
	}
}
