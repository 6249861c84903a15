package rekap.peer.streams;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.test.TestRecord;
import rekap.peer.Job;

/**
 * Runs jobs without a broker, on records in a given order. Standard input has a job on one line, then
 * its records, then an empty line; and so on. Each job's results are followed by an empty line too.
 * A record is its topic, timestamp, key and value, with tabs between them and "null" for what is absent.
 */
public final class Drive {
  private Drive() {}

  public static void main(String[] args) throws IOException {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      out.println(run(Job.parse(line), in));
    }
  }

  private static String run(Job job, BufferedReader in) throws IOException {
    try (TopologyTestDriver driver = new TopologyTestDriver(Application.topology(job), Application.properties(job))) {
      for (String line = in.readLine(); line != null && !line.isEmpty(); line = in.readLine()) {
        String[] fields = line.split("\t", 4);
        driver
            .createInputTopic(fields[0], new StringSerializer(), new StringSerializer())
            .pipeInput(orAbsent(fields[2]), orAbsent(fields[3]), Long.parseLong(fields[1]));
      }
      StringBuilder results = new StringBuilder();
      String topic = job.get("out");
      for (TestRecord<String, String> r :
          driver.createOutputTopic(topic, new StringDeserializer(), new StringDeserializer()).readRecordsToList()) {
        results.append(topic + '\t' + r.timestamp() + '\t' + r.key() + '\t' + r.value() + '\n');
      }
      return results.toString();
    }
  }

  private static String orAbsent(String field) {
    return field.equals("null") ? null : field;
  }
}
