import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** Scenarios for Java clients from 2.1 on. Arguments: bootstrap, a prefix for names, the group protocol, assignors. */
public class Clients {
    static final int PARTITIONS = 4, EACH = 10, ALL = PARTITIONS * EACH;
    static final long FIRST_TIME = System.currentTimeMillis() - 60_000;
    static String bootstrap, protocol;
    static KafkaProducer<String, String> producer;

    /** Gets the name of a group, and of a topic that holds EACH records in every partition. */
    interface Scenario {
        void run(String name) throws Exception;
    }

    public static void main(String[] args) throws Exception {
        bootstrap = args[0];
        protocol = args[2];
        producer = new KafkaProducer<>(Map.of("bootstrap.servers", bootstrap, "acks", "all"), new StringSerializer(), new StringSerializer());
        Map<String, Scenario> scenarios = new TreeMap<>(Map.of(
            "auto-commit", Clients::autoCommit, "sync-commit", Clients::syncCommit, "async-commit", Clients::asyncCommit,
            "chosen-commit", Clients::chosenCommit, "assign", Clients::assign, "seek", Clients::seek,
            "regex", name -> regex(name, false), "transaction", Clients::transaction));
        for (String assignor : Arrays.copyOfRange(args, 3, args.length)) {
            String[] choice = protocol.equals("consumer")
                ? new String[] {"group.remote.assignor", assignor}
                : new String[] {"partition.assignment.strategy", "org.apache.kafka.clients.consumer." + assignor + "Assignor"};
            scenarios.put("rebalance-" + assignor, name -> rebalance(name, choice, choice));
        }
        if (protocol.equals("consumer")) {
            scenarios.put("broker-regex", name -> regex(name, true));
            scenarios.put("migration", name -> rebalance(name, new String[] {"group.protocol", "classic"}, new String[0]));
        }
        ExecutorService pool = Executors.newCachedThreadPool();
        Map<String, Future<?>> runs = new TreeMap<>();
        scenarios.forEach((title, scenario) -> runs.put(title, pool.submit(() -> {
            fill(args[1] + "-" + title);
            scenario.run(args[1] + "-" + title);
            return null;
        })));
        for (var run : runs.entrySet()) {
            try {
                run.getValue().get();
                System.out.println("ok " + run.getKey());
            } catch (ExecutionException e) {
                System.out.println("FAILED " + run.getKey());
                e.getCause().printStackTrace(System.out);
            }
        }
        System.exit(0);
    }

    static void expect(Object want, Object got) {
        if (!Objects.equals(want, got)) throw new AssertionError("want " + want + ", got " + got);
    }

    static void until(BooleanSupplier done) {
        for (long deadline = System.currentTimeMillis() + 90_000; !done.getAsBoolean(); ) {
            if (System.currentTimeMillis() > deadline) throw new AssertionError("timed out");
        }
    }

    /** Writes with callbacks, which must report the offsets in order. */
    static void fill(String topic) {
        AtomicInteger right = new AtomicInteger();
        for (int i = 0; i < ALL; i++) {
            int offset = i / PARTITIONS;
            producer.send(new ProducerRecord<>(topic, i % PARTITIONS, FIRST_TIME + 10 * offset, "key", "value-" + offset), (written, error) -> {
                if (error == null && written.offset() == offset) right.incrementAndGet();
            });
        }
        producer.flush();
        expect(ALL, right.get());
    }

    static KafkaConsumer<String, String> consumer(String group, String... pairs) {
        Map<String, Object> config = new HashMap<>(Map.of(
            "bootstrap.servers", bootstrap, "group.id", group, "group.protocol", protocol, "auto.offset.reset", "earliest",
            "enable.auto.commit", "false", "metadata.max.age.ms", "500", "fetch.max.wait.ms", "200"));
        for (int i = 0; i < pairs.length; i += 2) config.put(pairs[i], pairs[i + 1]);
        if (config.get("group.protocol").equals("classic")) config.put("heartbeat.interval.ms", "200");
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    static List<ConsumerRecord<String, String>> read(Consumer<String, String> consumer, int count) {
        List<ConsumerRecord<String, String>> records = new ArrayList<>();
        until(() -> {
            consumer.poll(Duration.ofMillis(100)).forEach(records::add);
            return records.size() >= count;
        });
        expect(count, records.size());
        records.forEach(r -> expect("value-" + r.offset(), r.value()));
        return records;
    }

    /** Where a new consumer of the group would start in the first partition. */
    static long resumesAt(String name) {
        try (var consumer = consumer(name)) {
            consumer.assign(List.of(new TopicPartition(name, 0)));
            return consumer.position(new TopicPartition(name, 0));
        }
    }

    static KafkaConsumer<String, String> readAll(String name, String... pairs) {
        var consumer = consumer(name, pairs);
        consumer.subscribe(List.of(name));
        read(consumer, ALL);
        return consumer;
    }

    static void autoCommit(String name) {
        try (var consumer = readAll(name, "enable.auto.commit", "true", "auto.commit.interval.ms", "100")) {
            until(() -> consumer.poll(Duration.ofMillis(300)).isEmpty() && resumesAt(name) == EACH);
        }
    }

    static void syncCommit(String name) {
        try (var consumer = readAll(name)) {
            expect(0L, resumesAt(name));
            consumer.commitSync();
            expect((long) EACH, resumesAt(name));
        }
    }

    static void asyncCommit(String name) throws Exception {
        try (var consumer = readAll(name)) {
            CompletableFuture<Exception> outcome = new CompletableFuture<>();
            consumer.commitAsync((offsets, error) -> outcome.complete(error));
            until(() -> consumer.poll(Duration.ofMillis(100)).isEmpty() && outcome.isDone());
            expect(null, outcome.get());
            expect((long) EACH, resumesAt(name));
        }
    }

    static void chosenCommit(String name) {
        try (var consumer = readAll(name)) {
            consumer.commitSync(Map.of(new TopicPartition(name, 0), new OffsetAndMetadata(3, "chosen")));
            expect(3L, resumesAt(name));
        }
    }

    static void assign(String name) {
        try (var consumer = consumer(name)) {
            consumer.assign(List.of(new TopicPartition(name, 0)));
            read(consumer, EACH);
            consumer.commitSync();
        }
        expect((long) EACH, resumesAt(name));
    }

    static void seek(String name) {
        TopicPartition partition = new TopicPartition(name, 1);
        try (var consumer = consumer(name)) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, 7);
            expect(7L, read(consumer, EACH - 7).get(0).offset());
            consumer.seekToBeginning(List.of(partition));
            read(consumer, EACH);
            OffsetAndTimestamp found = consumer.offsetsForTimes(Map.of(partition, FIRST_TIME + 35)).get(partition);
            expect(List.of(4L, FIRST_TIME + 40), List.of(found.offset(), found.timestamp()));
            expect(null, consumer.offsetsForTimes(Map.of(partition, FIRST_TIME + 1000)).get(partition));
            expect(Map.of(partition, (long) EACH), consumer.endOffsets(List.of(partition)));
        }
    }

    static void regex(String name, boolean onBroker) throws Exception {
        try (var consumer = consumer(name)) {
            if (onBroker) {
                Class<?> pattern = Class.forName("org.apache.kafka.clients.consumer.SubscriptionPattern");
                KafkaConsumer.class.getMethod("subscribe", pattern).invoke(consumer, pattern.getConstructor(String.class).newInstance(name + ".*"));
            } else {
                consumer.subscribe(Pattern.compile(name + ".*"));
            }
            read(consumer, ALL);
            consumer.commitSync();
            fill("not-" + name);
            fill(name + "-later");
            read(consumer, ALL).forEach(r -> expect(name + "-later", r.topic()));
        }
    }

    static void transaction(String name) {
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap, "transactional.id", name);
        try (var writer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
             var reader = consumer(name, "isolation.level", "read_committed")) {
            writer.initTransactions();
            writer.beginTransaction();
            writer.send(new ProducerRecord<>(name, 0, "key", "aborted"));
            writer.flush();
            writer.abortTransaction();
            writer.beginTransaction();
            writer.send(new ProducerRecord<>(name, 0, "key", "value-" + (EACH + 2)));
            writer.commitTransaction();
            reader.assign(List.of(new TopicPartition(name, 0)));
            read(reader, EACH + 1);
        }
    }

    /** Polls on its own thread. Its listener notes which partitions it owns, and commits before it gives one up. */
    static class Member extends Thread implements ConsumerRebalanceListener {
        final KafkaConsumer<String, String> consumer;
        final Map<TopicPartition, Member> owners;
        final Queue<String> events;
        volatile boolean leaving;

        Member(String name, String[] config, Map<TopicPartition, Member> owners, Queue<String> events) {
            this.consumer = consumer(name, config);
            this.owners = owners;
            this.events = events;
            consumer.subscribe(List.of(name), this);
            start();
        }

        public void run() {
            while (!leaving) consumer.poll(Duration.ofMillis(100)).forEach(r -> events.add(r.partition() + "@" + r.offset()));
            onPartitionsRevoked(consumer.assignment());
            consumer.close();
        }

        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            for (TopicPartition p : partitions) {
                if (owners.put(p, this) != null) events.add(p + " has two owners");
            }
        }

        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            if (!partitions.isEmpty()) consumer.commitSync();
            partitions.forEach(p -> owners.remove(p, this));
        }

        boolean owns(int count) {
            java.util.concurrent.locks.LockSupport.parkNanos(10_000_000);
            return Collections.frequency(owners.values(), this) == count;
        }
    }

    /** A second member takes half and leaves again. No partition has two owners, and no record is read twice. */
    static void rebalance(String name, String[] firstConfig, String[] secondConfig) throws Exception {
        Map<TopicPartition, Member> owners = new ConcurrentHashMap<>();
        Queue<String> events = new ConcurrentLinkedQueue<>();
        Member first = new Member(name, firstConfig, owners, events);
        until(() -> first.owns(PARTITIONS) && events.size() >= ALL);
        Member second = new Member(name, secondConfig, owners, events);
        until(() -> first.owns(PARTITIONS / 2) && second.owns(PARTITIONS / 2));
        second.leaving = true;
        until(() -> first.owns(PARTITIONS));
        for (int p = 0; p < PARTITIONS; p++) producer.send(new ProducerRecord<>(name, p, "key", "last"));
        until(() -> first.owns(PARTITIONS) && events.size() >= ALL + PARTITIONS);
        first.leaving = true;
        first.join();
        expect(List.of(ALL + PARTITIONS, ALL + PARTITIONS), List.of(events.size(), new HashSet<>(events).size()));
    }
}
