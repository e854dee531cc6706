import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Dumps the records of topics through Kafka's own consumer, which checks every CRC.
 *
 * <pre>
 * usage:  ReadTopic ISOLATION_LEVEL BOOTSTRAP TOPIC[:PARTITION] ...
 *
 * output  = (record* i32:-1) for each argument in turn
 * record  = i32:partition i64:offset i64:timestamp bytes:key bytes:value i32:count header*
 * header  = bytes:key bytes:value
 * bytes   = i32:length and that many bytes; the length -1 is null
 * </pre>
 *
 * Integers are big-endian. Each partition's records come by offset, up to where it ended at the start.
 */
public final class ReadTopic {
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private final KafkaConsumer<byte[], byte[]> consumer;
    private final WritableByteChannel output;
    private final ByteBuffer buffer = ByteBuffer.allocate(1 << 16);

    private ReadTopic(KafkaConsumer<byte[], byte[]> consumer, WritableByteChannel output) {
        this.consumer = consumer;
        this.output = output;
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments.length < 3) {
            fail("usage: ReadTopic ISOLATION_LEVEL BOOTSTRAP TOPIC[:PARTITION] ...");
        }
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", arguments[1],
                "check.crcs", true,
                "isolation.level", arguments[0],
                "allow.auto.create.topics", false,
                // A log that shrinks under the reader is an error, not a reason to start over.
                "auto.offset.reset", "none",
                "max.poll.records", 10_000,
                "fetch.max.wait.ms", 10,
                "receive.buffer.bytes", -1,
                "enable.metrics.push", false,
                "metric.reporters", "");
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes);
                var stdout = new FileOutputStream(FileDescriptor.out)) {
            var reader = new ReadTopic(consumer, stdout.getChannel());
            for (String argument : List.of(arguments).subList(2, arguments.length)) {
                reader.dump(reader.partitions(argument));
            }
        }
    }

    private List<TopicPartition> partitions(String argument) {
        String[] parts = argument.split(":", 2);
        List<TopicPartition> partitions = consumer.partitionsFor(parts[0], PATIENCE).stream()
                .filter(info -> parts.length == 1 || parts[1].equals(String.valueOf(info.partition())))
                .map(info -> new TopicPartition(info.topic(), info.partition()))
                .toList();
        if (partitions.isEmpty()) {
            fail("there is no topic or partition " + argument);
        }
        return partitions;
    }

    private void dump(List<TopicPartition> partitions) throws IOException {
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        var ends = new HashMap<>(consumer.endOffsets(partitions, PATIENCE));
        long lastProgress = System.nanoTime();
        while (true) {
            ends.entrySet().removeIf(end -> consumer.position(end.getKey(), PATIENCE) >= end.getValue());
            if (ends.isEmpty()) {
                break;
            }
            if (System.nanoTime() - lastProgress > PATIENCE.toNanos()) {
                fail("no record for " + PATIENCE.toSeconds() + " s, short of these offsets: " + ends);
            }
            var records = consumer.poll(Duration.ofMillis(100));
            for (TopicPartition partition : records.partitions()) {
                long end = ends.getOrDefault(partition, 0L);
                for (var record : records.records(partition)) {
                    if (record.offset() < end) {
                        write(record);
                    }
                }
                if (end > 0) {
                    lastProgress = System.nanoTime();
                }
            }
        }
        reserve(4).putInt(-1);
        flush();
        consumer.unsubscribe();
    }

    private void write(ConsumerRecord<byte[], byte[]> record) throws IOException {
        reserve(20).putInt(record.partition()).putLong(record.offset()).putLong(record.timestamp());
        write(record.key());
        write(record.value());
        Header[] headers = record.headers().toArray();
        reserve(4).putInt(headers.length);
        for (Header header : headers) {
            write(header.key().getBytes(StandardCharsets.UTF_8));
            write(header.value());
        }
    }

    private void write(byte[] bytes) throws IOException {
        reserve(4).putInt(bytes == null ? -1 : bytes.length);
        for (int written = 0; bytes != null && written < bytes.length; ) {
            int length = Math.min(bytes.length - written, buffer.capacity());
            reserve(length).put(bytes, written, length);
            written += length;
        }
    }

    private ByteBuffer reserve(int length) throws IOException {
        if (buffer.remaining() < length) {
            flush();
        }
        return buffer;
    }

    private void flush() throws IOException {
        buffer.flip();
        while (buffer.hasRemaining()) {
            output.write(buffer);
        }
        buffer.clear();
    }

    private static void fail(String message) {
        System.err.println(message);
        System.exit(1);
    }
}
