import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.zip.CRC32;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.ReadOnlyKeyValueStore;

/**
 * Restores a store from the topic restore-table-changelog, and prints how many keys it has and the
 * CRC-32 of its keys and values. Arguments: bootstrap, an empty input topic, state folder.
 */
public final class Restore {
  private Restore() {}

  public static void main(String[] args) {
    Properties settings = new Properties();
    settings.putAll(Map.of("bootstrap.servers", args[0], "application.id", "restore", "state.dir", args[2]));
    StreamsBuilder builder = new StreamsBuilder();
    builder.table(args[1], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()), Materialized.as("table"));

    KafkaStreams streams = new KafkaStreams(builder.build(), settings);
    CompletableFuture<Void> settled = new CompletableFuture<>();
    streams.setStateListener((state, before) -> {
      if (state == KafkaStreams.State.RUNNING || state == KafkaStreams.State.ERROR) {
        settled.complete(null);
      }
    });
    streams.start();
    settled.join();

    ReadOnlyKeyValueStore<byte[], byte[]> store =
        streams.store(StoreQueryParameters.fromNameAndType("table", QueryableStoreTypes.keyValueStore()));
    long keys = 0;
    CRC32 checksum = new CRC32();
    try (KeyValueIterator<byte[], byte[]> entries = store.all()) {
      for (; entries.hasNext(); keys++) {
        KeyValue<byte[], byte[]> entry = entries.next();
        checksum.update(entry.key);
        checksum.update(entry.value);
      }
    }
    System.out.println("restored " + keys + " " + checksum.getValue());
    streams.close(Duration.ofSeconds(30));
  }
}
