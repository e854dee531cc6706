import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.Provider;
import java.security.Security;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.StringJoiner;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.Subject;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.CallbackHandler;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import javax.security.auth.spi.LoginModule;
import javax.security.sasl.SaslServer;
import javax.security.sasl.SaslServerFactory;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;

/**
 * The broker's side of Amazon MSK's IAM logins, for tests. It works out each signature itself, with no
 * code of AWS's. As a login module it only registers the mechanism AWS_MSK_IAM.
 */
public final class MskServer implements LoginModule {
    private static final String MECHANISM = "AWS_MSK_IAM";
    private static final String VERSION = "2020_10_22";
    private static final String REGION = "us-west-2";

    private record Key(String user, String secret, String sessionToken) {}

    private static final Map<String, Key> KEYS = Map.of(
            "AKIDAPP", new Key("app", "app-secret", null),
            "AKIDPROFILE", new Key("profile", "profile-secret", null),
            "ASIAROLE", new Key("role", "role-secret", "a+b/c-secret=="));

    /** In the order of a canonical request. */
    private static final List<String> SIGNED = List.of("Action", "X-Amz-Algorithm", "X-Amz-Credential",
            "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-SignedHeaders");

    static {
        Security.addProvider(new Registration());
    }

    /** Returns the user whose key signed the request. The fields' names are in lower case. */
    private static String check(String host, Map<String, String> fields) throws GeneralSecurityException {
        String date = fields.get("x-amz-date");
        String scope = date.substring(0, 8) + "/" + REGION + "/kafka-cluster/aws4_request";
        String[] credential = fields.get("x-amz-credential").split("/", 2);
        Key key = KEYS.get(credential[0]);
        require(key != null, "unknown key");
        require(scope.equals(credential[1]), "wrong scope");
        require(host.equals(fields.get("host")), "wrong host");
        require("kafka-cluster:Connect".equals(fields.get("action")), "wrong action");
        require(fields.containsKey("user-agent"), "no user agent");
        require(Objects.equals(key.sessionToken, fields.get("x-amz-security-token")), "wrong session token");
        Instant signedAt = OffsetDateTime.parse(date, DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX")).toInstant();
        require(Instant.now().isBefore(signedAt.plusSeconds(Long.parseLong(fields.get("x-amz-expires")))), "expired");

        StringJoiner query = new StringJoiner("&");
        for (String name : SIGNED) {
            String value = fields.get(name.toLowerCase(Locale.ROOT));
            if (value != null) {
                query.add(name + "=" + URLEncoder.encode(value, UTF_8));
            }
        }
        String request = String.join("\n", "GET", "/", query.toString(), "host:" + host, "", "host", sha256(""));
        byte[] signature = ("AWS4" + key.secret).getBytes(UTF_8);
        for (String part : scope.split("/")) {
            signature = hmac(signature, part);
        }
        signature = hmac(signature, String.join("\n", "AWS4-HMAC-SHA256", date, scope, sha256(request)));
        require(HexFormat.of().formatHex(signature).equals(fields.get("x-amz-signature")), "wrong signature");
        return key.user;
    }

    private static void require(boolean isSo, String problem) throws GeneralSecurityException {
        if (!isSo) {
            throw new GeneralSecurityException(problem);
        }
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    /** Checks the tokens of OAUTHBEARER, each of which is a presigned URL. */
    public static final class TokenValidator implements AuthenticateCallbackHandler {
        @Override
        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            if (!(callbacks[0] instanceof OAuthBearerValidatorCallback callback)) {
                throw new UnsupportedCallbackException(callbacks[0]);
            }
            URI url = URI.create(new String(Base64.getUrlDecoder().decode(callback.tokenValue()), UTF_8));
            Map<String, String> fields = new HashMap<>(Map.of("host", url.getHost()));
            for (String pair : url.getRawQuery().split("&")) {
                String[] parts = pair.split("=", 2);
                fields.put(parts[0].toLowerCase(Locale.ROOT), URLDecoder.decode(parts[1], UTF_8));
            }
            try {
                String user = check("kafka." + REGION + ".amazonaws.com", fields);
                long now = System.currentTimeMillis();
                callback.token(new BasicOAuthBearerToken(callback.tokenValue(), Set.of(), now + 900_000, user, now));
            } catch (GeneralSecurityException problem) {
                callback.error("Access denied: " + problem.getMessage(), null, null);
            }
        }

        @Override
        public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> modules) {}

        @Override
        public void close() {}
    }

    private static final class Login implements SaslServer {
        private String user;

        @Override
        public byte[] evaluateResponse(byte[] payload) {
            try {
                ObjectMapper json = new ObjectMapper();
                Map<String, String> fields = json.readValue(payload, new TypeReference<>() {});
                require(VERSION.equals(fields.get("version")), "wrong version");
                user = check("localhost", fields);
                return json.writeValueAsBytes(Map.of("version", VERSION, "request-id", "1"));
            } catch (GeneralSecurityException | IOException problem) {
                throw new SaslAuthenticationException("Access denied: " + problem.getMessage());
            }
        }

        @Override
        public String getMechanismName() {
            return MECHANISM;
        }

        @Override
        public boolean isComplete() {
            return user != null;
        }

        @Override
        public String getAuthorizationID() {
            return user;
        }

        @Override
        public byte[] unwrap(byte[] incoming, int offset, int length) {
            throw new IllegalStateException("there is no security layer");
        }

        @Override
        public byte[] wrap(byte[] outgoing, int offset, int length) {
            throw new IllegalStateException("there is no security layer");
        }

        @Override
        public Object getNegotiatedProperty(String name) {
            return null;
        }

        @Override
        public void dispose() {}
    }

    /** Java's SASL makes a server through this. */
    public static final class Factory implements SaslServerFactory {
        @Override
        public SaslServer createSaslServer(
                String mechanism, String protocol, String host, Map<String, ?> properties, CallbackHandler handler) {
            return new Login();
        }

        @Override
        public String[] getMechanismNames(Map<String, ?> properties) {
            return new String[] {MECHANISM};
        }
    }

    private static final class Registration extends Provider {
        private static final long serialVersionUID = 1;

        Registration() {
            super("MskServer", "1", "AWS_MSK_IAM for tests");
            put("SaslServerFactory." + MECHANISM, Factory.class.getName());
        }
    }

    @Override
    public void initialize(Subject subject, CallbackHandler handler, Map<String, ?> state, Map<String, ?> options) {}

    @Override
    public boolean login() {
        return true;
    }

    @Override
    public boolean commit() {
        return true;
    }

    @Override
    public boolean abort() {
        return false;
    }

    @Override
    public boolean logout() {
        return true;
    }
}
