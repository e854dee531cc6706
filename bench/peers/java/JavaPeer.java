import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.internals.AppInfoParser;

/** Does one job of the side-by-side benchmark. bench/job describes the protocol. */
public final class JavaPeer {
    record Job(String mode, String bootstrap, List<String> topics, int partitions, String placing, int threads,
            boolean hasHeaders, @JsonProperty("isInBursts") boolean isInBursts, int poolLen, int valueLen,
            long intervalNs, long transactionLen, Length warmUp, Length measured, Map<String, String> settings) {}

    record Length(long records, double seconds) {}

    record Report(String version, long warmUpRecords, long records, long commits, long elapsedNs,
            long[] latenciesNs, double timerNs) {}

    private interface Sends {
        void send(long first, long end);
    }

    private static final int KEY_LEN = 16;
    private static final int TRACE_LEN = 55;
    private static final Header CONTENT_TYPE =
            new RecordHeader("content-type", "application/json".getBytes(StandardCharsets.UTF_8));
    /** The sends between two looks at the clock. */
    private static final long STRIDE = 1024;
    /** The same for a task that awaits each outcome. */
    private static final long TASK_STRIDE = 8;
    /** The warm-up is cut into this many passes, so that the compiler has seen a pass end. */
    private static final int WARM_UP_PASSES = 3;

    private final Job job;
    private final String topic;
    private final boolean isKeyed;
    private final boolean isInTurn;
    private final byte[][] keys;
    private final byte[][] values;
    private final byte[][] traces;
    private final long[] latencies;
    private final Executor worker = Executors.newSingleThreadExecutor();
    private final KafkaProducer<byte[], byte[]> producer;
    private long commits;

    public static void main(String[] arguments) throws IOException {
        ObjectMapper json = new ObjectMapper();
        Job job = json.readValue(arguments[arguments.length - 1], Job.class);
        JavaPeer peer = new JavaPeer(job);
        Length part = new Length(Math.max(1, job.warmUp.records / WARM_UP_PASSES), job.warmUp.seconds / WARM_UP_PASSES);
        long warmUpRecords = LongStream.range(0, WARM_UP_PASSES).map(pass -> peer.pass(part)).sum();
        pause("warm");

        long start = System.nanoTime();
        long records = peer.pass(job.measured);
        long elapsed = System.nanoTime() - start;
        pause("done");

        String version = AppInfoParser.getVersion() + " on Java " + System.getProperty("java.version");
        long[] latencies = Arrays.copyOf(peer.latencies, (int) Math.min(records, peer.latencies.length));
        Report report = new Report(version, warmUpRecords, records, peer.commits, elapsed, latencies, timerNs());
        System.out.println(json.writeValueAsString(report));
        Runtime.getRuntime().halt(0);
    }

    private JavaPeer(Job job) throws IOException {
        this.job = job;
        topic = job.topics.get(0);
        isKeyed = job.placing.equals("keyed");
        isInTurn = job.placing.equals("inTurn");
        keys = read(job.poolLen, KEY_LEN);
        values = read(job.poolLen, job.valueLen);
        traces = read(job.poolLen, TRACE_LEN);
        boolean isTimed = List.of("call", "roundTrip", "paced").contains(job.mode);
        latencies = new long[isTimed ? (int) Math.max(job.warmUp.records, job.measured.records) : 0];
        pause("loaded");

        Map<String, Object> settings = new HashMap<>(job.settings);
        settings.put("bootstrap.servers", job.bootstrap);
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        if (job.mode.equals("transactions")) producer.initTransactions();
    }

    /** Returns how many records it sent, once all have their outcome. */
    private long pass(Length length) {
        long deadline = System.nanoTime() + (long) (length.seconds * 1e9);
        long sent = switch (job.mode) {
            case "flatOut" -> flatOut(length.records, deadline);
            case "transactions" -> inStrides(0, length.records, job.transactionLen, deadline, this::transact);
            case "awaited" -> awaited(length.records, deadline);
            case "call" -> paced(length.records, this::timeCall);
            case "roundTrip" -> inStrides(0, length.records, 1, deadline, this::roundTrip);
            case "paced" -> paced(length.records, this::sendWhenDue);
            default -> throw new IllegalArgumentException("the program for Java has no mode " + job.mode);
        };
        producer.flush();
        return sent;
    }

    private long flatOut(long records, long deadline) {
        List<CompletableFuture<Long>> shares = LongStream.range(0, job.threads).mapToObj(thread -> {
            long first = records * thread / job.threads;
            long end = records * (thread + 1) / job.threads;
            return CompletableFuture.supplyAsync(
                    () -> inStrides(first, end, STRIDE, deadline, this::sendAll), task -> new Thread(task).start());
        }).toList();
        return shares.stream().mapToLong(CompletableFuture::join).sum();
    }

    private long awaited(long records, long deadline) {
        List<CompletableFuture<Long>> tasks = LongStream.range(0, job.threads).mapToObj(first -> {
            CompletableFuture<Long> done = new CompletableFuture<>();
            worker.execute(() -> resume(first, 0, records, deadline, done));
            return done;
        }).toList();
        return tasks.stream().mapToLong(CompletableFuture::join).sum();
    }

    /** One step of a task, which the outcome of its last record has put on the worker's queue. */
    private void resume(long number, long sent, long end, long deadline, CompletableFuture<Long> done) {
        if (number >= end || sent > 0 && sent % TASK_STRIDE == 0 && System.nanoTime() >= deadline) {
            done.complete(sent);
            return;
        }
        producer.send(record(number), (written, error) -> {
            if (error != null) done.completeExceptionally(error);
            else worker.execute(() -> resume(number + job.threads, sent + 1, end, deadline, done));
        });
    }

    private void sendAll(long first, long end) {
        for (long number = first; number < end; number++) producer.send(record(number));
    }

    private void transact(long first, long end) {
        producer.beginTransaction();
        sendAll(first, end);
        producer.commitTransaction();
        commits++;
    }

    private interface TimedSend {
        void send(int number, long due);
    }

    private long paced(long records, TimedSend send) {
        long start = System.nanoTime();
        for (int number = 0; number < records; number++) send.send(number, start + number * job.intervalNs);
        return records;
    }

    private void timeCall(int number, long due) {
        ProducerRecord<byte[], byte[]> record = record(number);
        long before = System.nanoTime();
        while (before < due) before = System.nanoTime();
        producer.send(record);
        latencies[number] = System.nanoTime() - before;
    }

    private void sendWhenDue(int number, long due) {
        for (long early = due - System.nanoTime(); early > 0; early = due - System.nanoTime()) LockSupport.parkNanos(early);
        producer.send(record(number), (written, error) -> latencies[number] = System.nanoTime() - due);
    }

    private void roundTrip(long number, long end) {
        ProducerRecord<byte[], byte[]> record = record(number);
        long start = System.nanoTime();
        try {
            producer.send(record).get();
        } catch (InterruptedException | ExecutionException error) {
            throw new IllegalStateException("a record was not written", error);
        }
        latencies[(int) number] = System.nanoTime() - start;
    }

    private ProducerRecord<byte[], byte[]> record(long number) {
        int index = (int) number & (job.poolLen - 1);
        if (job.hasHeaders) {
            List<Header> headers = List.of(new RecordHeader("traceparent", traces[index]), CONTENT_TYPE);
            return new ProducerRecord<>(topic, null, isKeyed ? keys[index] : null, values[index], headers);
        }
        if (!isInTurn) return new ProducerRecord<>(topic, isKeyed ? keys[index] : null, values[index]);
        int topics = job.topics.size();
        int partition = (int) (number / topics % job.partitions);
        return new ProducerRecord<>(job.topics.get((int) (number % topics)), partition, null, values[index]);
    }

    /** Hands numbers to {@code sends} a stride at a time, until the deadline, and returns how many. */
    private static long inStrides(long first, long end, long stride, long deadline, Sends sends) {
        long next = first;
        do {
            long stop = Math.min(end, next + stride);
            sends.send(next, stop);
            next = stop;
        } while (next < end && System.nanoTime() < deadline);
        return next - first;
    }

    private static byte[][] read(int count, int size) throws IOException {
        byte[][] items = new byte[count][];
        for (int index = 0; index < count; index++) items[index] = System.in.readNBytes(size);
        return items;
    }

    private static void pause(String stage) throws IOException {
        System.out.println(stage);
        if (System.in.read() < 0) throw new IOException("the harness has gone");
    }

    private static double timerNs() {
        int readings = 1_000_000;
        long start = System.nanoTime();
        long last = start;
        for (int reading = 0; reading < readings; reading++) last = System.nanoTime();
        return (double) (last - start) / readings;
    }
}
