package rekap.peer.streams;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;

/** Passes on the first event of each id, device and window, at the price of one point lookup. */
final class Deduplicator extends ContextualFixedKeyProcessor<String, Event, Event> {
  static final String STORE = "seen";
  private static final byte[] SEEN = {1};

  private final long windowMs;
  private WindowStore<String, byte[]> seen;

  Deduplicator(Duration window) {
    windowMs = window.toMillis();
  }

  /** It has no cache, since an id is written only once. */
  static StoreBuilder<WindowStore<String, byte[]>> store(Duration window, Duration grace, boolean inMemory) {
    Duration retention = window.plus(grace);
    return Stores.windowStoreBuilder(
        inMemory
            ? Stores.inMemoryWindowStore(STORE, retention, window, false)
            : Stores.persistentWindowStore(STORE, retention, window, false),
        Serdes.String(),
        Serdes.ByteArray());
  }

  @Override
  public void init(FixedKeyProcessorContext<String, Event> context) {
    super.init(context);
    seen = context.getStateStore(STORE);
  }

  @Override
  public void process(FixedKeyRecord<String, Event> record) {
    String key = record.value().device() + '\0' + record.value().id();
    long windowStart = record.timestamp() - record.timestamp() % windowMs;
    if (seen.fetch(key, windowStart) == null) {
      seen.put(key, SEEN, windowStart);
      context().forward(record);
    }
  }
}
