import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Copies a topic in transactions, and aborts every fifth. Arguments: bootstrap, input, output. */
public final class Copy {
  private Copy() {}

  public static void main(String[] args) {
    String output = args[2];
    Map<String, Object> reading = Map.of(
        "bootstrap.servers", args[0], "group.id", output, "group.instance.id", "only",
        "enable.auto.commit", false, "auto.offset.reset", "earliest", "isolation.level", "read_committed");
    Map<String, Object> writing = Map.of("bootstrap.servers", args[0], "transactional.id", output);
    try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
        var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer())) {
      producer.initTransactions();
      consumer.subscribe(List.of(args[1]));
      for (int transactions = 0; ; ) {
        ConsumerRecords<String, String> records = consumer.poll(Duration.ofSeconds(1));
        if (records.isEmpty()) {
          continue;
        }
        try {
          producer.beginTransaction();
          for (ConsumerRecord<String, String> record : records) {
            producer.send(new ProducerRecord<>(output, record.key(), record.value()));
          }
          producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
          if (++transactions % 5 != 0) {
            producer.commitTransaction();
            continue;
          }
          producer.flush();
        } catch (KafkaException e) {
          // If it was fatal, the abort throws too.
          e.printStackTrace();
        }
        producer.abortTransaction();
        for (TopicPartition partition : records.partitions()) {
          consumer.seek(partition, records.records(partition).get(0).offset());
        }
      }
    }
  }
}
