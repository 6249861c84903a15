package rekap.peer.flink;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import rekap.peer.Job;
import rekap.peer.Revenue;

/**
 * A session cluster in one JVM. A line of standard input starts a job, which is answered with "done" once it
 * has committed all that its topics hold. The line after it frees the job's memory, and is answered with "stopped".
 */
public final class Serve {
  private static final int SLOTS = 3;

  private Serve() {}

  public static void main(String[] args) throws Exception {
    Configuration settings = new Configuration();
    settings.setString("rest.bind-address", "127.0.0.1");
    settings.setString("rest.bind-port", "0");
    settings.setString("jobmanager.bind-host", "127.0.0.1");
    settings.setString("taskmanager.bind-host", "127.0.0.1");
    settings.setString("taskmanager.memory.managed.size", "512m");
    MiniCluster cluster =
        new MiniCluster(new MiniClusterConfiguration.Builder().setConfiguration(settings).setNumSlotsPerTaskManager(SLOTS).build());
    cluster.start();
    try {
      BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        cluster.executeJobBlocking(build(Job.parse(line)).getStreamGraph().getJobGraph());
        System.out.println("done");
        in.readLine();
        System.gc();
        System.out.println("stopped");
      }
    } finally {
      cluster.close();
    }
  }

  private static StreamExecutionEnvironment build(Job job) {
    Configuration settings = new Configuration();
    settings.setString("parallelism.default", job.get("threads"));
    settings.setString("state.backend.type", job.inMemory() ? "hashmap" : "rocksdb");
    settings.setString("execution.checkpointing.incremental", "true");
    settings.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
    settings.setString("execution.checkpointing.interval", job.get("commit.interval.ms") + "ms");
    settings.setString("execution.checkpointing.dir", "file://" + job.get("state.dir"));
    settings.setString("restart-strategy.type", "none");
    settings.setString("pipeline.object-reuse", "true");
    settings.setString(
        "pipeline.serialization-config",
        "[" + Revenue.class.getName() + ": {type: kryo, kryo-type: registered, class: " + Orders.RevenueSerializer.class.getName() + "}]");
    StreamExecutionEnvironment flink = new StreamExecutionEnvironment(settings);
    Topics topics = new Topics(flink, job);
    topics.write(job.get("kind").equals("orders") ? Orders.build(topics, job) : Join.build(topics, job));
    return flink;
  }
}
