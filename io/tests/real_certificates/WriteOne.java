import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringSerializer;

/** For each line of settings in a file, tries to write a record, and prints "yes" or why it could not. */
public final class WriteOne {
    private WriteOne() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            Properties settings = new Properties();
            for (String setting : line.split(" ")) {
                String[] parts = setting.split("=", 2);
                settings.put(parts[0], parts[1]);
            }
            try {
                write(settings, arguments[1]);
                System.out.println("yes");
            } catch (ExecutionException | KafkaException e) {
                Throwable cause = e;
                while (cause.getCause() != null) {
                    cause = cause.getCause();
                }
                System.out.println(cause.toString().replace('\n', ' '));
            }
        }
    }

    private static void write(Properties settings, String topic) throws ExecutionException, InterruptedException {
        KafkaProducer<String, String> producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        try {
            producer.send(new ProducerRecord<>(topic, "java")).get();
        } finally {
            producer.close(Duration.ZERO);
        }
    }
}
