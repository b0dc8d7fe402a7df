import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** Writes the running count of each key, exactly once. Arguments: bootstrap, input, output, state folder. */
public final class Count {
  private Count() {}

  public static void main(String[] args) {
    Properties settings = new Properties();
    settings.putAll(Map.of(
        "bootstrap.servers", args[0],
        "application.id", args[2],
        "state.dir", args[3],
        "processing.guarantee", "exactly_once_v2",
        // A restarted process takes its own place without waiting for a session to end.
        "group.instance.id", "only",
        // Every update is written, so that one lost or repeated shows.
        "statestore.cache.max.bytes", "0",
        // The store is then restored from compacted objects in the bucket.
        "topic.max.compaction.lag.ms", "1000"));

    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(args[1], Consumed.with(Serdes.String(), Serdes.String()))
        .groupByKey()
        .count()
        .toStream()
        .mapValues(count -> Long.toString(count))
        .to(args[2], Produced.with(Serdes.String(), Serdes.String()));

    KafkaStreams streams = new KafkaStreams(builder.build(), settings);
    streams.setStateListener((state, before) -> {
      if (state == KafkaStreams.State.ERROR) {
        Runtime.getRuntime().halt(1);
      }
    });
    streams.start();
  }
}
