package rekap.peer.streams;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import rekap.peer.Job;

/** Counts each key's records in hopping windows or sessions. A result's key is "KEY START END". */
final class Counts {
  private Counts() {}

  static void build(StreamsBuilder builder, Job job) {
    KGroupedStream<String, String> records =
        builder.stream(job.get("in"), Consumed.with(Serdes.String(), Serdes.String())).groupByKey();
    KTable<Windowed<String>, Long> counts =
        job.get("kind").equals("sessions")
            ? records.windowedBy(SessionWindows.ofInactivityGapAndGrace(job.duration("gap"), job.duration("grace"))).count()
            : records
                .windowedBy(TimeWindows.ofSizeAndGrace(job.duration("window"), job.duration("grace")).advanceBy(job.duration("advance")))
                .count();
    counts
        .toStream()
        .map((key, count) -> KeyValue.pair(key.key() + " " + key.window().start() + " " + key.window().end(), count == null ? null : count.toString()))
        .to(job.get("out"), Produced.with(Serdes.String(), Serdes.String()));
  }
}
