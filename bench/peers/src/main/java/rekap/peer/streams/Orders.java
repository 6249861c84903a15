package rekap.peer.streams;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import rekap.peer.Job;
import rekap.peer.OrderReader;
import rekap.peer.OrderReader.Order;
import rekap.peer.Revenue;

/** The paid orders by shop and hour. Only the shop and the amount are repartitioned. */
final class Orders {
  private static final Serde<Revenue> REVENUE =
      Serdes.serdeFrom(
          (topic, revenue) -> revenue == null ? null : revenue.pack(),
          (topic, bytes) -> bytes == null ? null : Revenue.unpack(bytes));

  private Orders() {}

  static void build(StreamsBuilder builder, Job job) {
    ThreadLocal<OrderReader> readers = ThreadLocal.withInitial(() -> new OrderReader(job.get("registry")));
    Serde<Order> orders =
        Serdes.serdeFrom(
            (topic, order) -> {
              throw new UnsupportedOperationException("orders are only read");
            },
            (topic, bytes) -> readers.get().read(bytes));
    builder
        .stream(job.get("in"), Consumed.with(Serdes.ByteArray(), orders).withTimestampExtractor((record, time) -> ((Order) record.value()).timeMs()))
        .filter((id, order) -> order.paid())
        .map((id, order) -> KeyValue.pair(order.shop(), order.cents()))
        .groupByKey(Grouped.with("shop", Serdes.String(), Serdes.Long()))
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofHours(1), job.duration("grace")))
        .aggregate(Revenue::new, (shop, cents, revenue) -> revenue.add(cents), Materialized.with(Serdes.String(), REVENUE))
        .toStream()
        .map((key, revenue) -> KeyValue.pair(key.key(), revenue.toJson(key.key(), key.window().start(), key.window().end())))
        .to(job.get("out"), Produced.with(Serdes.String(), Serdes.String()));
  }
}
