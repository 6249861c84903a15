package rekap.peer.streams;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Locale;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.KeyValueMapper;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.state.Stores;
import rekap.peer.Job;

/** The joiner's four kinds of join, with its pipe format. */
final class Joins {
  private enum Type { INNER, LEFT, OUTER }

  private static final Serde<String> TEXT = Serdes.String();
  private static final ValueJoiner<String, String, String> PIPE = (left, right) -> left + "|" + right;

  private final StreamsBuilder builder;
  private final Job job;
  private final Type type;

  private Joins(StreamsBuilder builder, Job job) {
    this.builder = builder;
    this.job = job;
    type = Type.valueOf(job.get("type").toUpperCase(Locale.ROOT));
  }

  static void build(StreamsBuilder builder, Job job) {
    Joins joins = new Joins(builder, job);
    KStream<String, String> results =
        switch (job.get("kind")) {
          case "stream-stream" -> joins.streamStream();
          case "stream-table" -> joins.streamTable();
          case "stream-global" -> joins.streamGlobal();
          case "table-table" -> joins.tableTable().toStream();
          default -> throw new IllegalArgumentException("unknown kind " + job.get("kind"));
        };
    results.to(job.get("out"), Produced.with(TEXT, TEXT));
  }

  private KStream<String, String> streamStream() {
    JoinWindows windows =
        JoinWindows.ofTimeDifferenceAndGrace(job.duration("before"), job.duration("grace")).after(job.duration("after"));
    StreamJoined<String, String, String> stores = StreamJoined.with(TEXT, TEXT, TEXT);
    return switch (type) {
      case INNER -> stream("left").join(stream("right"), PIPE, windows, stores);
      case LEFT -> stream("left").leftJoin(stream("right"), PIPE, windows, stores);
      case OUTER -> stream("left").outerJoin(stream("right"), PIPE, windows, stores);
    };
  }

  private KStream<String, String> streamTable() {
    Joined<String, String, String> joined = Joined.with(TEXT, TEXT, TEXT);
    if (job.has("grace")) {
      joined = joined.withGracePeriod(job.duration("grace"));
    }
    return type == Type.INNER
        ? stream("left").join(table("right"), PIPE, joined)
        : stream("left").leftJoin(table("right"), PIPE, joined);
  }

  private KStream<String, String> streamGlobal() {
    GlobalKTable<String, String> table = builder.globalTable(job.get("right"), Consumed.with(TEXT, TEXT));
    String field = job.get("left-key");
    KeyValueMapper<String, String, String> rowKey = (key, value) -> value == null ? null : textOf(field, value);
    return type == Type.INNER ? stream("left").join(table, rowKey, PIPE) : stream("left").leftJoin(table, rowKey, PIPE);
  }

  private KTable<String, String> tableTable() {
    return switch (type) {
      case INNER -> table("left").join(table("right"), PIPE);
      case LEFT -> table("left").leftJoin(table("right"), PIPE);
      case OUTER -> table("left").outerJoin(table("right"), PIPE);
    };
  }

  private KStream<String, String> stream(String side) {
    KStream<String, String> stream = builder.stream(job.get(side), Consumed.with(TEXT, TEXT));
    if (!job.has("key")) {
      return stream;
    }
    String field = job.get("key");
    return stream.selectKey((key, value) -> textOf(field, value)).repartition(Repartitioned.with(TEXT, TEXT).withName(side));
  }

  private KTable<String, String> table(String side) {
    if (!job.has(side + "-versioned")) {
      return builder.table(job.get(side), Consumed.with(TEXT, TEXT));
    }
    return builder.table(
        job.get(side),
        Consumed.with(TEXT, TEXT),
        Materialized.as(Stores.persistentVersionedKeyValueStore(side, job.duration(side + "-versioned"))));
  }

  private static String textOf(String field, String object) {
    try (JsonParser json = Event.JSON.createParser(object)) {
      for (JsonToken token = json.nextToken(); token != null; token = json.nextToken()) {
        if (token == JsonToken.FIELD_NAME && json.currentName().equals(field)) {
          return json.nextTextValue();
        }
      }
      return null;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
