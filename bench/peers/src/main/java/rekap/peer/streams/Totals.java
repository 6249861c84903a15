package rekap.peer.streams;

import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.nio.ByteBuffer;
import java.time.Instant;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** One device's window so far, in millionths of a degree. */
record Totals(long count, long sum, long min, long max, long lastMs) {
  static final Totals NONE = new Totals(0, 0, Long.MAX_VALUE, Long.MIN_VALUE, Long.MIN_VALUE);

  static final Serde<Totals> SERDE =
      Serdes.serdeFrom(
          (topic, totals) -> totals == null ? null : totals.pack(),
          (topic, bytes) -> bytes == null ? null : unpack(ByteBuffer.wrap(bytes)));

  Totals add(Event event) {
    long t = event.temperature();
    return new Totals(count + 1, sum + t, Math.min(min, t), Math.max(max, t), Math.max(lastMs, event.timeMs()));
  }

  private byte[] pack() {
    return ByteBuffer.allocate(5 * Long.BYTES)
        .putLong(count).putLong(sum).putLong(min).putLong(max).putLong(lastMs).array();
  }

  private static Totals unpack(ByteBuffer b) {
    return new Totals(b.getLong(), b.getLong(), b.getLong(), b.getLong(), b.getLong());
  }

  /** Writes rekap's envelope. Only the event_id differs: rekap's is a digest of the content. */
  String toJson(String device, long windowStartMs) {
    String name = new String(JsonStringEncoder.getInstance().quoteAsString(device));
    return "{\"event_id\":\"" + name + '-' + windowStartMs + '-' + count
        + "\",\"occurred_at\":\"" + Instant.ofEpochMilli(lastMs)
        + "\",\"data\":{\"id_perangkat\":\"" + name
        + "\",\"jam_window\":\"" + Instant.ofEpochMilli(windowStartMs)
        + "\",\"jumlah\":" + count
        + ",\"suhu_rata\":" + degrees(sum, count)
        + ",\"suhu_min\":" + degrees(min, 1)
        + ",\"suhu_max\":" + degrees(max, 1)
        + "}}";
  }

  private static BigDecimal degrees(long millionths, long divisor) {
    return BigDecimal.valueOf(millionths, 6).divide(BigDecimal.valueOf(divisor), 2, RoundingMode.HALF_UP);
  }
}
