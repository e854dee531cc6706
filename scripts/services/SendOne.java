import java.io.StringReader;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Takes pairs of a topic and the text of a properties file. For each it sends one record with the Java
 * producer, and prints "written", or "refused" and the cause.
 */
public final class SendOne {
    private SendOne() {}

    public static void main(String[] arguments) throws Exception {
        for (int at = 0; at < arguments.length; at += 2) {
            Properties settings = new Properties();
            settings.load(new StringReader(arguments[at + 1]));
            try (KafkaProducer<String, String> producer =
                    new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                producer.send(new ProducerRecord<>(arguments[at], "java")).get();
                System.out.println("written");
            } catch (Exception problem) {
                Throwable cause = problem;
                while (cause.getCause() != null) {
                    cause = cause.getCause();
                }
                System.out.println("refused " + cause.toString().replace('\n', ' '));
            }
        }
    }
}
