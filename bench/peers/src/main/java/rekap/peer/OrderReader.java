package rekap.peer;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.ByteBuffer;
import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.FastReaderBuilder;

/** Reads orders in a registry's framing with Avro's fast reader. It skips the fields that the job does not use, and reuses its objects. */
public final class OrderReader {
  public record Order(String shop, boolean paid, long cents, long timeMs) {}

  private static final int FRAME_BYTES = 5;
  private static final Schema USED =
      SchemaBuilder.record("Order").fields()
          .requiredString("shop").requiredString("status").requiredLong("cents").requiredLong("ordered_at").endRecord();

  private final String registry;
  private int schemaId;
  private DatumReader<GenericRecord> reader;
  private BinaryDecoder decoder;
  private GenericRecord fields;

  public OrderReader(String registry) {
    this.registry = registry;
  }

  public Order read(byte[] framed) {
    try {
      int id = ByteBuffer.wrap(framed).getInt(1);
      if (id != schemaId) {
        try (var answer = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
          String text = new ObjectMapper().readTree(answer).get("schema").asText();
          reader = new FastReaderBuilder(GenericData.get()).createDatumReader(new Schema.Parser().parse(text), USED);
        }
        schemaId = id;
      }
      decoder = DecoderFactory.get().binaryDecoder(framed, FRAME_BYTES, framed.length - FRAME_BYTES, decoder);
      fields = reader.read(fields, decoder);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return new Order(fields.get(0).toString(), fields.get(1).toString().equals("paid"), (Long) fields.get(2), (Long) fields.get(3));
  }
}
