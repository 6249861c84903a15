import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Date;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/**
 * Runs Kafka's and Debezium's own transforms. Each line of input has the settings of one transform, its predicate's,
 * and a record as JsonConverter writes it. Each line of output is the record, "dropped" or "refused".
 */
public final class Transforms {
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    var converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", true, "replace.null.with.default", false), false);
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      JsonNode input = JSON.readTree(line);
      SchemaAndValue key = read(converter, input.get("key"));
      SchemaAndValue value = read(converter, input.get("value"));
      var record = new SinkRecord(input.get("topic").asText(), 3, key.schema(), key.value(), value.schema(), value.value(),
          42, 1794038700500L, TimestampType.CREATE_TIME);
      input.get("headers").forEach(name -> record.headers().addString(name.asText(), ""));
      Map<String, String> settings = settings(input.get("transform"));
      Transformation<SinkRecord> transform = create(settings);
      transform.configure(settings);
      boolean applies = holds(settings(input.get("predicate")), record) != Boolean.parseBoolean(settings.get("negate"));
      String output;
      try {
        output = write(converter, applies ? transform.apply(record) : record);
      } catch (RuntimeException refusal) {
        output = "refused";
      }
      System.out.println(output);
    }
  }

  private static boolean holds(Map<String, String> settings, SinkRecord record) throws ReflectiveOperationException {
    if (settings.isEmpty()) {
      return true;
    }
    Predicate<SinkRecord> predicate = create(settings);
    predicate.configure(settings);
    return predicate.test(record);
  }

  @SuppressWarnings("unchecked")
  private static <T> T create(Map<String, String> settings) throws ReflectiveOperationException {
    return (T) Class.forName(settings.get("type")).getConstructor().newInstance();
  }

  private static Map<String, String> settings(JsonNode object) {
    var settings = new HashMap<String, String>();
    object.properties().forEach(entry -> settings.put(entry.getKey(), entry.getValue().asText()));
    return settings;
  }

  private static SchemaAndValue read(JsonConverter converter, JsonNode text) {
    return converter.toConnectData("", text.asText().isEmpty() ? null : text.asText().getBytes(StandardCharsets.UTF_8));
  }

  private static String write(JsonConverter converter, SinkRecord record) {
    if (record == null) {
      return "dropped";
    }
    Object value = record.value();
    if (record.valueSchema() == null && value instanceof Map<?, ?> fields) {
      // Without a schema, JsonConverter cannot write a time.
      var plain = new HashMap<Object, Object>(fields);
      plain.replaceAll((name, field) -> field instanceof Date time ? (Object) time.getTime() : field);
      value = plain;
    }
    return record.topic() + "\t" + text(converter.fromConnectData("", record.keySchema(), record.key()))
        + "\t" + text(converter.fromConnectData("", record.valueSchema(), value));
  }

  private static String text(byte[] bytes) {
    return bytes == null ? "null" : new String(bytes, StandardCharsets.UTF_8);
  }
}
