package rekap.peer;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/** A job's settings, written as KEY=VALUE words. Durations are in milliseconds. */
record Job(Map<String, String> settings) {
  static Job parse(String words) {
    Map<String, String> settings = new HashMap<>();
    for (String word : words.trim().split(" +")) {
      String[] pair = word.split("=", 2);
      if (pair.length != 2) {
        throw new IllegalArgumentException("write KEY=VALUE, not " + word);
      }
      settings.put(pair[0], pair[1]);
    }
    return new Job(settings);
  }

  boolean has(String key) {
    return settings.containsKey(key);
  }

  String get(String key) {
    if (!has(key)) {
      throw new IllegalArgumentException("the job lacks " + key + "=");
    }
    return settings.get(key);
  }

  Duration duration(String key) {
    return Duration.ofMillis(Long.parseLong(get(key)));
  }

  boolean inMemory() {
    return switch (get("store")) {
      case "memory" -> true;
      case "rocksdb" -> false;
      default -> throw new IllegalArgumentException("store must be memory or rocksdb");
    };
  }

  Topology topology() {
    StreamsBuilder builder = new StreamsBuilder();
    switch (get("kind")) {
      case "summaries" -> Summaries.build(builder, this);
      case "hopping", "sessions" -> Counts.build(builder, this);
      default -> Joins.build(builder, this);
    }
    return builder.build();
  }

  /** Any setting with a dot in its key goes to Streams as it is. */
  Properties properties() {
    Properties p = new Properties();
    p.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    p.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64L << 20);
    p.put(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG, false);
    p.put(
        StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG,
        inMemory()
            ? BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class
            : BuiltInDslStoreSuppliers.RocksDBDslStoreSuppliers.class);
    p.put(StreamsConfig.producerPrefix(ProducerConfig.COMPRESSION_TYPE_CONFIG), "lz4");
    p.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 256 << 10);
    p.put(StreamsConfig.producerPrefix(ProducerConfig.TRANSACTION_TIMEOUT_CONFIG), 60_000);
    // The default of 64 KiB makes a large fetch take many reads; -1 lets the system choose.
    p.put(StreamsConfig.consumerPrefix(ConsumerConfig.RECEIVE_BUFFER_CONFIG), -1);
    settings.forEach(
        (key, value) -> {
          if (key.contains(".")) {
            p.put(key, value);
          }
        });
    return p;
  }
}
