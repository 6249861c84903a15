package rekap.peer.flink;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import java.io.Serializable;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import rekap.peer.Job;
import rekap.peer.OrderReader;
import rekap.peer.Revenue;

/** The paid orders by shop and hour. A window is written once, when the watermark passes it. */
public final class Orders {
  private Orders() {}

  static DataStream<Tuple2<String, String>> build(Topics topics, Job job) {
    WatermarkStrategy<Tuple3<String, Long, Long>> watermarks =
        WatermarkStrategy.<Tuple3<String, Long, Long>>forBoundedOutOfOrderness(Duration.ofMinutes(5)).withTimestampAssigner((order, timeMs) -> order.f2);
    WindowFunction<Revenue, Tuple2<String, String>, String, TimeWindow> toJson =
        (shop, window, revenue, out) -> out.collect(Tuple2.of(shop, revenue.iterator().next().toJson(shop, window.getStart(), window.getEnd())));
    TypeInformation<Revenue> revenue = Types.GENERIC(Revenue.class);
    return topics
        .read(job.get("in"), new Paid(job.get("registry")), watermarks)
        .keyBy(order -> order.f0, Types.STRING)
        .window(TumblingEventTimeWindows.of(Duration.ofHours(1)))
        .aggregate(new Add(), toJson, revenue, Topics.KEY_AND_VALUE);
  }

  /** Gives the shop, the cents and the time of each paid order. */
  private static final class Paid implements KafkaRecordDeserializationSchema<Tuple3<String, Long, Long>> {
    private static final long serialVersionUID = 1;

    private final String registry;
    private transient OrderReader reader;

    Paid(String registry) {
      this.registry = registry;
    }

    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Tuple3<String, Long, Long>> out) {
      if (reader == null) {
        reader = new OrderReader(registry);
      }
      OrderReader.Order order = reader.read(record.value());
      if (order.paid()) {
        out.collect(Tuple3.of(order.shop(), order.cents(), order.timeMs()));
      }
    }

    @Override
    public TypeInformation<Tuple3<String, Long, Long>> getProducedType() {
      return Types.TUPLE(Types.STRING, Types.LONG, Types.LONG);
    }
  }

  private static final class Add implements AggregateFunction<Tuple3<String, Long, Long>, Revenue, Revenue> {
    private static final long serialVersionUID = 1;

    @Override
    public Revenue createAccumulator() {
      return new Revenue();
    }

    @Override
    public Revenue add(Tuple3<String, Long, Long> order, Revenue revenue) {
      return revenue.add(order.f1);
    }

    @Override
    public Revenue getResult(Revenue revenue) {
      return revenue;
    }

    @Override
    public Revenue merge(Revenue one, Revenue other) {
      throw new UnsupportedOperationException("tumbling windows never merge");
    }
  }

  /** Stores a sketch in its own compact encoding, rather than field by field. */
  public static final class RevenueSerializer extends Serializer<Revenue> implements Serializable {
    private static final long serialVersionUID = 1;

    @Override
    public void write(Kryo kryo, Output out, Revenue revenue) {
      byte[] packed = revenue.pack();
      out.writeInt(packed.length);
      out.writeBytes(packed);
    }

    @Override
    public Revenue read(Kryo kryo, Input in, Class<? extends Revenue> type) {
      return Revenue.unpack(in.readBytes(in.readInt()));
    }
  }
}
