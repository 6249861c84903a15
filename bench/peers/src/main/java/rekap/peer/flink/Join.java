package rekap.peer.flink;

import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import rekap.peer.Job;

/** The inner stream-stream join, as an interval join, with the joiner's pipe format. */
final class Join {
  private Join() {}

  static DataStream<Tuple2<String, String>> build(Topics topics, Job job) {
    return side(topics, job, "left")
        .intervalJoin(side(topics, job, "right"))
        .between(job.duration("before").negated(), job.duration("after"))
        .process(new Pipe(), Topics.KEY_AND_VALUE);
  }

  private static KeyedStream<Tuple2<String, String>, String> side(Topics topics, Job job, String side) {
    return topics
        .read(job.get(side), new Text(), WatermarkStrategy.forBoundedOutOfOrderness(job.duration("grace")))
        .keyBy(record -> record.f0, Types.STRING);
  }

  private static final class Text implements KafkaRecordDeserializationSchema<Tuple2<String, String>> {
    private static final long serialVersionUID = 1;

    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Tuple2<String, String>> out) {
      out.collect(Tuple2.of(new String(record.key(), StandardCharsets.UTF_8), new String(record.value(), StandardCharsets.UTF_8)));
    }

    @Override
    public TypeInformation<Tuple2<String, String>> getProducedType() {
      return Topics.KEY_AND_VALUE;
    }
  }

  private static final class Pipe extends ProcessJoinFunction<Tuple2<String, String>, Tuple2<String, String>, Tuple2<String, String>> {
    private static final long serialVersionUID = 1;

    @Override
    public void processElement(Tuple2<String, String> left, Tuple2<String, String> right, Context context, Collector<Tuple2<String, String>> out) {
      out.collect(Tuple2.of(left.f0, left.f1 + "|" + right.f1));
    }
  }
}
