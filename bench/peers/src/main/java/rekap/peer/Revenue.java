package rekap.peer;

import com.datadoghq.sketch.ddsketch.DDSketch;
import com.datadoghq.sketch.ddsketch.encoding.ByteArrayInput;
import com.datadoghq.sketch.ddsketch.encoding.GrowingByteArrayOutput;
import com.datadoghq.sketch.ddsketch.encoding.Input;
import com.datadoghq.sketch.ddsketch.mapping.IndexMapping;
import com.datadoghq.sketch.ddsketch.mapping.LogarithmicMapping;
import com.datadoghq.sketch.ddsketch.store.UnboundedSizeDenseStore;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.time.Instant;

/** One shop's window so far. Its sketch is the one that rekap uses, with the same accuracy. */
public final class Revenue {
  private static final IndexMapping BINS = new LogarithmicMapping(0.0099);

  private final DDSketch sketch = new DDSketch(BINS, UnboundedSizeDenseStore::new);
  private long count;
  private long sum;

  public Revenue add(long cents) {
    count++;
    sum += cents;
    sketch.accept(cents);
    return this;
  }

  public byte[] pack() {
    GrowingByteArrayOutput out = GrowingByteArrayOutput.withInitialCapacity(1024);
    try {
      out.writeLongLE(count);
      out.writeLongLE(sum);
      sketch.encode(out, true);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return out.trimmedCopy();
  }

  public static Revenue unpack(byte[] packed) {
    Revenue revenue = new Revenue();
    Input in = ByteArrayInput.wrap(packed);
    try {
      revenue.count = in.readLongLE();
      revenue.sum = in.readLongLE();
      revenue.sketch.decodeAndMergeWith(in);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return revenue;
  }

  public String toJson(String shop, long startMs, long endMs) {
    return "{\"shop\":\"" + shop
        + "\",\"window_start\":\"" + Instant.ofEpochMilli(startMs)
        + "\",\"window_end\":\"" + Instant.ofEpochMilli(endMs)
        + "\",\"revenue\":" + sum
        + ",\"mean\":" + BigDecimal.valueOf(sum).divide(BigDecimal.valueOf(count), 6, RoundingMode.HALF_UP)
        + ",\"p99\":" + sketch.getValueAtQuantile(0.99)
        + "}";
  }
}
