package rekap.peer.streams;

import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import rekap.peer.Job;

/** What Streams needs to run a job. */
final class Application {
  private Application() {}

  static Topology topology(Job job) {
    StreamsBuilder builder = new StreamsBuilder();
    switch (job.get("kind")) {
      case "summaries" -> Summaries.build(builder, job);
      case "orders" -> Orders.build(builder, job);
      case "hopping", "sessions" -> Counts.build(builder, job);
      default -> Joins.build(builder, job);
    }
    return builder.build();
  }

  /** Any setting with a dot in its key goes to Streams as it is. */
  static Properties properties(Job job) {
    Properties p = new Properties();
    p.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    p.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64L << 20);
    if (job.has("threads")) {
      p.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, job.get("threads"));
    }
    p.put(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG, false);
    p.put(
        StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG,
        job.inMemory()
            ? BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class
            : BuiltInDslStoreSuppliers.RocksDBDslStoreSuppliers.class);
    p.put(StreamsConfig.producerPrefix(ProducerConfig.COMPRESSION_TYPE_CONFIG), "lz4");
    p.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 256 << 10);
    p.put(StreamsConfig.producerPrefix(ProducerConfig.TRANSACTION_TIMEOUT_CONFIG), 60_000);
    // The default of 64 KiB makes a large fetch take many reads; -1 lets the system choose.
    p.put(StreamsConfig.consumerPrefix(ConsumerConfig.RECEIVE_BUFFER_CONFIG), -1);
    job.settings().forEach(
        (key, value) -> {
          if (key.contains(".")) {
            p.put(key, value);
          }
        });
    return p;
  }
}
