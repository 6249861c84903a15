package rekap.peer.flink;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.kafka.clients.producer.ProducerRecord;
import rekap.peer.Job;

/** A job's way to Kafka, with the client settings that the Streams jobs have. */
record Topics(StreamExecutionEnvironment flink, Job job) {
  static final TypeInformation<Tuple2<String, String>> KEY_AND_VALUE = Types.TUPLE(Types.STRING, Types.STRING);

  /** The source ends where the topic does, as the last windows would otherwise never fire. */
  <T> DataStream<T> read(String topic, KafkaRecordDeserializationSchema<T> reader, WatermarkStrategy<T> watermarks) {
    KafkaSource<T> source =
        KafkaSource.<T>builder()
            .setBootstrapServers(job.get("bootstrap.servers"))
            .setGroupId(job.get("out"))
            .setTopics(topic)
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setBounded(OffsetsInitializer.latest())
            .setDeserializer(reader)
            .setProperty("isolation.level", "read_committed")
            .setProperty("receive.buffer.bytes", "-1")
            .setProperty("max.poll.records", "5000")
            .build();
    return flink.fromSource(source, watermarks, topic);
  }

  void write(DataStream<Tuple2<String, String>> results) {
    String topic = job.get("out");
    KafkaRecordSerializationSchema<Tuple2<String, String>> writer =
        (result, context, timeMs) ->
            new ProducerRecord<>(topic, null, timeMs, result.f0.getBytes(StandardCharsets.UTF_8), result.f1.getBytes(StandardCharsets.UTF_8));
    results.sinkTo(
        KafkaSink.<Tuple2<String, String>>builder()
            .setBootstrapServers(job.get("bootstrap.servers"))
            .setRecordSerializer(writer)
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(topic)
            .setProperty("transaction.timeout.ms", Long.toString(Duration.ofMinutes(1).toMillis()))
            .setProperty("compression.type", "lz4")
            .setProperty("batch.size", Integer.toString(256 << 10))
            .setProperty("linger.ms", "100")
            .build());
  }
}
