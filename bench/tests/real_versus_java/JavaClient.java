import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The Java side of the comparison. It prints a loopback port, and runs one producer for each
 * connection to that port, until its standard input ends. client.rs describes the commands.
 */
public final class JavaClient {
    private static final int NUMBER_DIGITS = 10;

    private final List<FutureTask<List<String>>> loads = new ArrayList<>();
    private KafkaProducer<byte[], byte[]> producer;
    private boolean isTransactional;

    private JavaClient() {}

    public static void main(String[] arguments) throws IOException {
        var listener = new ServerSocket(0, 128, InetAddress.getLoopbackAddress());
        System.out.println(listener.getLocalPort());
        new Thread(new FutureTask<Void>(() -> {
            while (true) {
                Socket socket = listener.accept();
                new Thread(new FutureTask<>(() -> new JavaClient().serve(socket))).start();
            }
        })).start();
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }

    private Void serve(Socket socket) throws IOException {
        try (socket) {
            var input = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            var output = new PrintWriter(socket.getOutputStream(), false, StandardCharsets.UTF_8);
            for (String command; (command = input.readLine()) != null; output.flush()) {
                try {
                    execute(command.split("\t")).forEach(output::println);
                    output.println("ok");
                } catch (Exception error) {
                    output.println("error " + describe(error));
                }
            }
        } finally {
            if (producer != null) {
                producer.close(Duration.ZERO);
            }
        }
        return null;
    }

    private List<String> execute(String[] words) throws Exception {
        switch (words[0]) {
            case "open" -> open(Arrays.copyOfRange(words, 1, words.length));
            case "send" -> {
                var load = new FutureTask<>(() -> isTransactional ? transact(words) : send(words));
                loads.add(load);
                new Thread(load).start();
            }
            case "outcomes" -> {
                return loads.get(Integer.parseInt(words[1])).get();
            }
            case "is-full" -> {
                return List.of(String.valueOf(producer.metrics().values().stream().anyMatch(metric ->
                        metric.metricName().name().equals("waiting-threads") && (double) metric.metricValue() > 0)));
            }
            case "close" -> producer.close();
            case "read" -> {
                return read(words[1], words[2]);
            }
            default -> throw new IllegalArgumentException("there is no command " + words[0]);
        }
        return List.of();
    }

    private void open(String[] pairs) {
        Map<String, Object> settings = new HashMap<>();
        for (String pair : pairs) {
            String[] parts = pair.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        isTransactional = settings.containsKey("transactional.id");
        if (isTransactional) {
            producer.initTransactions();
        }
    }

    private List<String> transact(String[] words) throws InterruptedException {
        producer.beginTransaction();
        List<String> outcomes = send(words);
        producer.commitTransaction();
        return outcomes;
    }

    /** Java has only a blocking send, so the word that chooses kuring's verb is not read. */
    private List<String> send(String[] words) throws InterruptedException {
        long perSecond = Long.parseLong(words[3]);
        long ageMs = Long.parseLong(words[4]);
        long first = Long.parseLong(words[5]);
        long began = System.nanoTime();
        Thread caller = Thread.currentThread();
        var refusal = new CompletableFuture<Exception>();
        var outcomes = new ArrayList<CompletableFuture<String>>();
        for (String group : Arrays.copyOfRange(words, 6, words.length)) {
            String[] parts = group.split(":", 3);
            byte[] key = parts[2].isEmpty() ? null : parts[2].getBytes(StandardCharsets.UTF_8);
            for (int left = Integer.parseInt(parts[0]); left > 0; left--) {
                if (refusal.isDone()) {
                    outcomes.add(CompletableFuture.completedFuture("not-written an earlier send was refused"));
                    continue;
                }
                if (perSecond > 0) {
                    long due = began + outcomes.size() * 1_000_000_000L / perSecond;
                    TimeUnit.NANOSECONDS.sleep(due - System.nanoTime());
                }
                Long timestamp = ageMs == 0 ? null : System.currentTimeMillis() - ageMs;
                byte[] value = value(first + outcomes.size(), Integer.parseInt(parts[1]));
                var outcome = new CompletableFuture<String>();
                outcomes.add(outcome);
                producer.send(new ProducerRecord<>(words[1], null, timestamp, key, value), (written, error) -> {
                    if (error == null) {
                        outcome.complete("written " + written.partition() + " " + written.offset());
                        return;
                    }
                    // Java's errors do not say whether the record may be in the log.
                    outcome.complete("unknown " + describe(error));
                    if (Thread.currentThread() == caller) {
                        refusal.complete(error);
                    }
                });
            }
        }
        return outcomes.stream().map(CompletableFuture::join).toList();
    }

    private static byte[] value(long number, int size) {
        byte[] value = new byte[size];
        Arrays.fill(value, (byte) '.');
        for (int digit = NUMBER_DIGITS - 1; digit >= 0; digit--, number /= 10) {
            value[digit] = (byte) ('0' + number % 10);
        }
        return value;
    }

    private static List<String> read(String bootstrap, String topic) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "allow.auto.create.topics", false,
                "max.poll.records", 10_000,
                "fetch.max.wait.ms", 10);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream()
                    .map(info -> new TopicPartition(topic, info.partition()))
                    .toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            var lines = new ArrayList<String>();
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    String number = new String(record.value(), 0, NUMBER_DIGITS, StandardCharsets.US_ASCII);
                    lines.add(record.partition() + " " + record.offset() + " " + number);
                }
            }
            return lines;
        }
    }

    private static String describe(Throwable error) {
        String cause = error.getCause() == null ? "" : ", because of " + describe(error.getCause());
        return error.toString().replace('\n', ' ') + cause;
    }
}
