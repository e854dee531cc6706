import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import java.util.Set;
import java.util.TreeSet;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Writes keyless records with the settings on each line of its input: a topic, a count, and then
 * KEY=VALUE entries, with tabs between. For each it prints "refused", or the client id and the
 * partitions that were written to.
 */
public final class TrySettings {
    private TrySettings() {}

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            System.out.println(write(line.split("\t")));
        }
    }

    private static String write(String[] fields) {
        Properties settings = new Properties();
        for (int index = 2; index < fields.length; index++) {
            String[] entry = fields[index].split("=", 2);
            settings.put(entry[0], entry[1]);
        }
        ByteArraySerializer bytes = new ByteArraySerializer();
        try (KafkaProducer<byte[], byte[]> producer = new KafkaProducer<>(settings, bytes, bytes)) {
            Set<Integer> partitions = new TreeSet<>();
            for (int count = Integer.parseInt(fields[1]); count > 0; count--) {
                partitions.add(producer.send(new ProducerRecord<>(fields[0], new byte[8])).get().partition());
            }
            return producer.metrics().keySet().iterator().next().tags().get("client-id") + " " + partitions;
        } catch (Exception refusal) {
            return "refused";
        }
    }
}
