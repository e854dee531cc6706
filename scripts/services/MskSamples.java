import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import javax.security.auth.callback.Callback;
import javax.security.sasl.Sasl;
import javax.security.sasl.SaslClient;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;

/**
 * Prints what AWS's library would log in with, for the keys in the environment: a token, and then a
 * payload for each host that is given. It connects to nothing, and compiles without AWS's jars.
 */
public final class MskSamples {
    private static final String PACKAGE = "software.amazon.msk.auth.iam.";

    private MskSamples() {}

    public static void main(String[] hosts) throws Exception {
        AuthenticateCallbackHandler tokens = handler("IAMOAuthBearerLoginCallbackHandler", "OAUTHBEARER");
        print(() -> {
            OAuthBearerTokenCallback callback = new OAuthBearerTokenCallback();
            tokens.handle(new Callback[] {callback});
            return callback.token().value();
        });

        // Loading the module registers the mechanism.
        Class.forName(PACKAGE + "IAMLoginModule");
        AuthenticateCallbackHandler handler = handler("IAMClientCallbackHandler", "AWS_MSK_IAM");
        for (String host : hosts) {
            print(() -> {
                SaslClient client = Sasl.createSaslClient(new String[] {"AWS_MSK_IAM"}, null, "kafka", host, Map.of(), handler);
                return new String(client.evaluateChallenge(new byte[0]), UTF_8);
            });
        }
    }

    /** The library reads the clock twice, and signs for 899 s instead of 900 if a second ends in between. */
    private static void print(Callable<String> sign) throws Exception {
        long second;
        String sample;
        do {
            second = Instant.now().getEpochSecond();
            sample = sign.call();
        } while (second != Instant.now().getEpochSecond());
        System.out.println(sample);
    }

    private static AuthenticateCallbackHandler handler(String name, String mechanism) throws Exception {
        Object made = Class.forName(PACKAGE + name).getConstructor().newInstance();
        AuthenticateCallbackHandler handler = (AuthenticateCallbackHandler) made;
        handler.configure(Map.of(), mechanism, List.of());
        return handler;
    }
}
