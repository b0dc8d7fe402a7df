import java.io.*;
import java.nio.file.*;
import java.util.*;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.sink.*;
import org.apache.kafka.connect.source.*;

/** Two connectors, since Kafka's own examples are in no registry. */
public class Numbers {
    /** Writes 0, 1, 2, ... to the topic "numbers", resuming from its stored offset. */
    public static class Source extends SourceConnector {
        public String version() { return "1"; }
        public ConfigDef config() { return new ConfigDef(); }
        public Class<? extends Task> taskClass() { return Counter.class; }
        public List<Map<String, String>> taskConfigs(int most) { return List.of(Map.of()); }
        public void start(Map<String, String> config) {}
        public void stop() {}
    }

    public static class Counter extends SourceTask {
        static final Map<String, String> PARTITION = Map.of("name", "numbers");
        long next;

        public String version() { return "1"; }
        public void stop() {}

        public void start(Map<String, String> config) {
            Map<String, Object> stored = context.offsetStorageReader().offset(PARTITION);
            next = stored == null ? 0 : (Long) stored.get("next");
        }

        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(50);
            String value = Long.toString(next++);
            return List.of(new SourceRecord(PARTITION, Map.of("next", next), "numbers", Schema.STRING_SCHEMA, value));
        }
    }

    /** Appends each value to "file", as a line. */
    public static class Sink extends SinkConnector {
        Map<String, String> config;

        public String version() { return "1"; }
        public ConfigDef config() { return new ConfigDef(); }
        public Class<? extends Task> taskClass() { return Appender.class; }
        public List<Map<String, String>> taskConfigs(int most) { return List.of(config); }
        public void start(Map<String, String> config) { this.config = config; }
        public void stop() {}
    }

    public static class Appender extends SinkTask {
        Path file;

        public String version() { return "1"; }
        public void start(Map<String, String> config) { file = Path.of(config.get("file")); }
        public void stop() {}

        public void put(Collection<SinkRecord> records) {
            try {
                for (SinkRecord record : records) Files.writeString(file, record.value() + "\n", StandardOpenOption.APPEND);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }
}
