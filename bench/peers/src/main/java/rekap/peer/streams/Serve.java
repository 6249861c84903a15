package rekap.peer.streams;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.streams.KafkaStreams;
import rekap.peer.Job;

/**
 * Runs jobs against a broker, one after another, so that one can warm the JVM for the next. A line of
 * standard input starts a job, and the line after it stops the job, which is answered with "stopped".
 */
public final class Serve {
  private Serve() {}

  public static void main(String[] args) throws IOException {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      run(Job.parse(line), in);
      System.gc(); // the next job neither pays for this one's garbage nor is charged with its size
      System.out.println("stopped");
    }
  }

  private static void run(Job job, BufferedReader in) throws IOException {
    KafkaStreams streams = new KafkaStreams(Application.topology(job), Application.properties(job));
    streams.setUncaughtExceptionHandler(
        failure -> {
          failure.printStackTrace();
          Runtime.getRuntime().halt(1);
          return null;
        });
    streams.start();
    in.readLine();
    streams.close();
    streams.cleanUp();
  }
}
