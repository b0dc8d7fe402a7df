import java.io.ByteArrayInputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.tools.AclCommand;
import org.apache.kafka.tools.ConfigCommand;

/** Runs each line of its input, whose words are separated by tabs, in one JVM. A tool that fails ends the run. */
public class Steps {
    public static void main(String[] unused) throws Exception {
        for (String line : new String(System.in.readAllBytes()).split("\n")) {
            String[] words = line.split("\t");
            String[] args = Arrays.copyOfRange(words, 1, words.length);
            try {
                switch (words[0]) {
                    case "acls" -> AclCommand.main(args);
                    case "configs" -> ConfigCommand.main(args);
                    case "roundtrip" -> roundTrip(settings(args));
                    case "reauthenticate" -> reauthenticate(settings(args));
                    case "subject" -> printSubject(Files.readString(Path.of(args[0])));
                    default -> throw new IllegalArgumentException(line);
                }
            } catch (Exception failure) {
                failure.printStackTrace(System.out);
            }
            System.out.println("=== end");
        }
    }

    static Properties settings(String[] args) throws Exception {
        Properties settings = Utils.loadProps(args[1]);
        settings.put("bootstrap.servers", args[0]);
        settings.put("group.id", "app-" + UUID.randomUUID());
        settings.put("auto.offset.reset", "earliest");
        return settings;
    }

    static KafkaProducer<String, String> producer(Properties settings) {
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    static void roundTrip(Properties settings) throws Exception {
        String value = UUID.randomUUID().toString();
        var producer = producer(settings);
        try {
            producer.send(new ProducerRecord<>("orders", value)).get();
        } finally {
            producer.close(Duration.ZERO);
        }
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("orders"));
            for (int polls = 0; polls < 600; polls++) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    if (value.equals(record.value())) {
                        consumer.commitSync();
                        System.out.println("read back");
                        return;
                    }
                }
            }
        }
    }

    static void reauthenticate(Properties settings) throws Exception {
        try (var producer = producer(settings)) {
            for (int sends = 0; sends < 600; sends++) {
                producer.send(new ProducerRecord<>("orders", "again")).get();
                for (var metric : producer.metrics().values()) {
                    if (metric.metricName().name().equals("successful-reauthentication-total") && (double) metric.metricValue() > 0) {
                        System.out.println("logged in again");
                        return;
                    }
                }
                Thread.sleep(50);
            }
        }
    }

    static void printSubject(String pem) throws Exception {
        var input = new ByteArrayInputStream(pem.substring(pem.indexOf("-----BEGIN CERT")).getBytes());
        var certificate = (X509Certificate) CertificateFactory.getInstance("X.509").generateCertificate(input);
        System.out.println(certificate.getSubjectX500Principal().getName());
    }
}
