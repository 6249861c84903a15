package rekap.peer.streams;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.TimestampExtractor;
import org.apache.kafka.streams.state.WindowStore;
import rekap.peer.Job;

/** perekap's job. Events are keyed by their device, so nothing is repartitioned. */
final class Summaries {
  private static final Duration WINDOW = Duration.ofHours(1);

  private static final Serde<Event> EVENTS =
      Serdes.serdeFrom(
          (topic, event) -> {
            throw new UnsupportedOperationException("events are only read");
          },
          (topic, bytes) -> Event.parse(bytes));

  /** Streams hands the extractor the deserialized value, so an event is parsed once. */
  private static final TimestampExtractor OCCURRED_AT = (record, partitionTime) -> ((Event) record.value()).timeMs();

  private Summaries() {}

  static void build(StreamsBuilder builder, Job job) {
    builder.addStateStore(Deduplicator.store(WINDOW, job.duration("grace"), job.inMemory()));
    builder.stream(job.get("in"), Consumed.with(Serdes.String(), EVENTS).withTimestampExtractor(OCCURRED_AT))
        .processValues(() -> new Deduplicator(WINDOW), Deduplicator.STORE)
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, job.duration("grace")))
        .aggregate(
            () -> Totals.NONE,
            (device, event, totals) -> totals.add(event),
            Materialized.<String, Totals, WindowStore<Bytes, byte[]>>as("rangkuman-jam")
                .withStoreType(job.inMemory() ? Materialized.StoreType.IN_MEMORY : Materialized.StoreType.ROCKS_DB)
                .withKeySerde(Serdes.String())
                .withValueSerde(Totals.SERDE))
        .toStream()
        .map((key, totals) -> KeyValue.pair(key.key(), totals.toJson(key.key(), key.window().start())))
        .to(job.get("out"), Produced.with(Serdes.String(), Serdes.String()));
  }
}
