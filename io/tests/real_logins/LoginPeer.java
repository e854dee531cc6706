import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ExecutionException;
import javax.security.auth.login.Configuration;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.security.oauthbearer.JwtValidator;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Logs in with Java's producer. Each line of input is a topic, a properties file and any -D options,
 * and is answered with "written" or with what went wrong. The line "defaults" is answered with
 * every sasl.* key and its default.
 */
public final class LoginPeer {
    /** The test broker takes only tokens with no signature, and Java's own validator none of those. */
    public static final class Unsigned implements JwtValidator {
        @Override
        public OAuthBearerToken validate(String token) {
            long now = System.currentTimeMillis();
            return new BasicOAuthBearerToken(token, Set.of(), now + 600_000, "app", now);
        }
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Thread.currentThread().setContextClassLoader(LoginPeer.class.getClassLoader());
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            System.out.println(line.equals("defaults") ? defaults() : write(line.split(" ")));
        }
    }

    private static String defaults() {
        StringBuilder pairs = new StringBuilder();
        for (Map.Entry<String, Object> entry : new TreeMap<>(ProducerConfig.configDef().defaultValues()).entrySet()) {
            Object value = entry.getValue() instanceof Class<?> type ? type.getName() : entry.getValue();
            if (entry.getKey().startsWith("sasl.")) {
                pairs.append(entry.getKey()).append('=').append(value == null ? "" : value).append('\t');
            }
        }
        return pairs.toString();
    }

    private static String write(String[] words) throws IOException, InterruptedException {
        Properties settings = new Properties();
        try (Reader file = Files.newBufferedReader(Path.of(words[1]))) {
            settings.load(file);
        }
        Properties earlier = (Properties) System.getProperties().clone();
        for (int at = 2; at < words.length; at++) {
            String[] option = words[at].substring("-D".length()).split("=", 2);
            System.setProperty(option[0], option[1]);
        }
        String url = settings.getProperty("sasl.oauthbearer.token.endpoint.url", "");
        System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", url);
        System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.files",
            String.join(",", settings.stringPropertyNames().stream()
                .filter(key -> key.endsWith(".file")).map(settings::getProperty).toList()));
        settings.put("sasl.oauthbearer.jwt.validator.class", Unsigned.class);
        Configuration.setConfiguration(null);
        try (KafkaProducer<String, String> producer =
                new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(words[0], "from Java")).get();
            return "written";
        } catch (ExecutionException | RuntimeException error) {
            Throwable cause = error;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            return cause.toString().replace('\n', ' ');
        } finally {
            System.setProperties(earlier);
        }
    }
}
