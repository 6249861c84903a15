package rekap.peer.streams;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import org.apache.kafka.common.errors.SerializationException;

/** One reading, with its temperature in millionths of a degree. */
record Event(String id, long timeMs, String device, long temperature) {
  static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

  /** Reads the envelope in one pass, without a tree or data binding. */
  static Event parse(byte[] envelope) {
    String id = null;
    String time = null;
    String device = null;
    double degrees = Double.NaN;
    try (JsonParser json = JSON.createParser(envelope)) {
      for (JsonToken token = json.nextToken(); token != null; token = json.nextToken()) {
        if (token != JsonToken.FIELD_NAME) {
          continue;
        }
        String field = json.currentName();
        json.nextToken();
        switch (field) {
          case "event_id" -> id = json.getText();
          case "occurred_at" -> time = json.getText();
          case "id_perangkat" -> device = json.getText();
          case "suhu_c" -> degrees = json.getDoubleValue();
          case "data" -> {} // the loop goes on into it
          default -> json.skipChildren();
        }
      }
    } catch (IOException e) {
      throw new SerializationException("the event is not JSON", e);
    }
    if (id == null || time == null || device == null || Double.isNaN(degrees)) {
      throw new SerializationException("the event lacks a field");
    }
    return new Event(id, parseTime(time), device, Math.round(degrees * 1e6));
  }

  /** Spares the usual form, in UTC, the cost of java.time's general parser. */
  private static long parseTime(String text) {
    int zone = text.length() - 1;
    if (zone < 19 || text.charAt(zone) != 'Z') {
      return OffsetDateTime.parse(text).toInstant().toEpochMilli();
    }
    long day = LocalDate.of(number(text, 0, 4), number(text, 5, 7), number(text, 8, 10)).toEpochDay();
    long time = ((day * 24 + number(text, 11, 13)) * 60 + number(text, 14, 16)) * 60 + number(text, 17, 19);
    for (int i = 20; i < 23; i++) {
      time = time * 10 + (i < zone ? number(text, i, i + 1) : 0);
    }
    return time;
  }

  private static int number(String text, int from, int to) {
    return Integer.parseInt(text, from, to, 10);
  }
}
