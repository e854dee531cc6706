//! OAUTHBEARER with tokens from an endpoint on loopback.

#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/token_endpoint.rs"]
mod token_endpoint;

use std::env;
use std::net::TcpListener;
use std::process::Command;
use std::sync::RwLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use base64::prelude::{BASE64_STANDARD, Engine};

use self::proxy::with_proxy;
use self::token_endpoint::{Answer, header, https, with_endpoint};
use crate::case::Listener::*;
use crate::case::*;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT: [(&str, &str); 3] = [
    OAUTH,
    ("sasl.oauthbearer.client.credentials.client.id", "service"),
    ("sasl.oauthbearer.client.credentials.client.secret", "client-secret"),
];

type Script = fn() -> Answer;

fn grant() -> Answer {
    (
        "200 OK",
        format!(r#"{{"access_token":"{}","expires_in":"2"}}"#, unsigned_token("service", 60)),
    )
}

#[test]
fn a_token_with_no_expires_in_is_renewed_by_its_exp_claim() {
    // A broker would refuse an expired token, and that would bring a new one too.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let builder = Driver::POLL.builder(&silent.local_addr().unwrap().to_string(), &CLIENT);
    let answer = || ("200 OK", format!(r#"{{"access_token":"{}"}}"#, unsigned_token("service", 2)));
    with_endpoint(None, answer, |url, requests| {
        let _producer = builder.set("security.protocol", "SASL_PLAINTEXT").set(URL, url).build();
        // At the minute that is otherwise assumed, this many would take longer than the patience.
        wait_until("the token is renewed twice", || requests.lock().unwrap().len() >= 3);
    });
}

#[test]
fn javas_and_librdkafkas_settings_get_tokens_and_renew_them() {
    let case = Case::new(Driver::io_uring());
    let module = "org.apache.kafka.common.security.oauthbearer.OAuthBearer";
    let for_java = format!(
        "sasl.login.callback.handler.class={module}LoginCallbackHandler\n\
         sasl.jaas.config={module}LoginModule required clientId='service' \
         clientSecret='client-secret' scope='write a%26b' extension_logicalCluster='one';"
    );
    let for_librdkafka = "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=service\n\
        sasl.oauthbearer.client.secret=client-secret\nsasl.oauthbearer.scope=write a%26b";
    with_endpoint(None, grant, |url, requests| {
        let builder = |text: &str| case.to(SaslTls, &[OAUTH, (URL, url)]).properties(text).unwrap();
        case.assert_all_write([builder(&for_java), builder(for_librdkafka)]);
        let basic =
            format!("authorization: Basic {}\r\n", BASE64_STANDARD.encode("service:client-secret"));
        for request in requests.lock().unwrap().drain(..) {
            assert!(request.starts_with("POST /token ") && request.contains(&basic), "{request}");
            assert!(
                request.ends_with("\r\ngrant_type=client_credentials&scope=write a%26b"),
                "{request}"
            );
        }
        let _producer = case.driver.build(builder(for_librdkafka));
        wait_until("the token is renewed", || requests.lock().unwrap().len() > 1);
    });
    case.assert_discreet("");
}

#[test]
fn an_https_endpoint_must_be_trusted() {
    let case = Case::new(Driver::POLL);
    with_endpoint(https(&case, "broker", false), grant, |url, requests| {
        let trusting =
            |ca| case.to(Sasl, &CLIENT).set(URL, url).set("https.ca.location", case.path(ca));
        case.assert_denied(trusting("other-ca.crt"), &[URL, "certificate", "https.ca.location"]);
        assert_eq!(requests.lock().unwrap().len(), 0);
        let as_text = case.to(Sasl, &CLIENT).set(URL, url).set("https.ca.pem", case.text("ca.crt"));
        let store = format!(
            "-Djavax.net.ssl.trustStore={} -Djavax.net.ssl.trustStorePassword=store-secret",
            case.path("ca.p12")
        );
        let as_in_a_jvm = case.to(Sasl, &CLIENT).set(URL, url).java_options(store);
        case.assert_all_write([trusting("ca.crt"), as_text, as_in_a_jvm]);
        case.assert_refused_at_start(
            trusting("missing.crt"),
            &["https.ca.location", "cannot be read"],
        );
    });
}

#[test]
fn an_endpoint_that_gives_no_token_is_named() {
    let case = Case::new(Driver::POLL);
    let refusal = || {
        (
            "401 Unauthorized",
            r#"{"error":"invalid_client","error_description":"client-secret?"}"#.into(),
        )
    };
    let answers: [(Script, &str); 5] = [
        (refusal, r#"401 Unauthorized with "invalid_client""#),
        (|| ("200 OK", "<html>".into()), "no access_token"),
        (|| ("200 OK", "[".repeat(100_000)), "no access_token"),
        (|| ("200 OK", " ".repeat(2 << 20)), "no whole answer"),
        (|| ("307 Temporary Redirect\r\nLocation: /elsewhere", String::new()), "redirects to"),
    ];
    for (answer, phrase) in answers {
        with_endpoint(None, answer, |url, requests| {
            case.assert_denied(case.to(Sasl, &CLIENT).set(URL, url), &[URL, phrase]);
            assert!(
                requests.lock().unwrap().iter().all(|request| request.starts_with("POST /token "))
            );
        });
    }
}

/// It is in the certificate `misnamed`, and only the test's proxy can reach it.
const BEHIND_PROXY: &str = "elsewhere.invalid";

#[test]
fn librdkafkas_settings_use_the_proxy_of_the_variables() {
    with_proxy(|port, heads| {
        let variables = |command: &mut Command| {
            command.env("https_proxy", format!("socks5h://127.0.0.1:{port}"));
            command.env("http_proxy", format!("http://me:a%40b-secret@127.0.0.1:{port}"));
            command.env("no_proxy", "other.invalid");
        };
        alone_after(variables, || {
            let case = Case::new(Driver::POLL);
            for tls in [None, https(&case, "misnamed", false)] {
                with_endpoint(tls, grant, |url, _| {
                    let builder = (case.to(Sasl, &CLIENT).set("sasl.oauthbearer.method", "oidc"))
                        .set("https.ca.location", case.path("ca.crt"));
                    let mut urls = vec![url.replace("127.0.0.1", BEHIND_PROXY)];
                    // Loopback is reached directly, whatever the variables say.
                    urls.extend(url.starts_with("http:").then(|| url.replace("token", "direct")));
                    for url in urls {
                        outcome(send_to(&case.start_from(builder.clone().set(URL, url)).1, 0, 0))
                            .unwrap();
                    }
                });
            }
            case.assert_discreet("");
        });
        // Only the first process's proxy is in the variables.
        if env::var("no_proxy").as_deref() != Ok("other.invalid") {
            let mut heads = heads.lock().unwrap();
            heads.dedup();
            let [forwarded, tunnelled] = &heads[..] else { panic!("{heads:?}") };
            assert!(forwarded.starts_with(&format!("POST http://{BEHIND_PROXY}:")), "{forwarded}");
            assert!(header(forwarded, "host").unwrap().starts_with(BEHIND_PROXY));
            let login = format!("Basic {}", BASE64_STANDARD.encode("me:a@b-secret"));
            assert_eq!(header(forwarded, "proxy-authorization"), Some(&*login));
            assert!(tunnelled.starts_with("SOCKS "), "{tunnelled}");
        }
    });
}

#[test]
fn an_endpoint_behind_a_proxy_must_be_trusted_and_the_proxy_is_named() {
    let case = Case::new(Driver::POLL);
    let through = |port: &str, url: &str| {
        let options = format!("-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}");
        (case.to(Sasl, &CLIENT).java_options(options))
            .set(URL, url.replace("127.0.0.1", BEHIND_PROXY))
            .set("https.ca.location", case.path("ca.crt"))
            .set("sasl.login.retry.backoff.max.ms", 200)
    };
    with_proxy(|port, heads| {
        with_endpoint(https(&case, "misnamed", false), grant, |url, _| {
            case.assert_all_write([through(port, url)]);
        });
        // This one's certificate is for the proxy's host.
        with_endpoint(https(&case, "broker", false), grant, |url, requests| {
            case.assert_denied(through(port, url), &["-Dhttps.proxyHost", "certificate"]);
            assert_eq!(requests.lock().unwrap().len(), 0);
        });
        for head in heads.lock().unwrap().iter() {
            assert!(head.starts_with(&format!("CONNECT {BEHIND_PROXY}:")), "{head}");
            assert_eq!(header(head, "authorization"), None);
        }
    });
    with_endpoint(
        None,
        || ("407 Proxy Authentication Required", String::new()),
        |url, _| {
            let port = url.rsplit(':').next().unwrap().trim_end_matches("/token");
            case.assert_denied(through(port, "https://127.0.0.1/"), &["-Dhttps.proxyHost", "407"]);
        },
    );
}

#[test]
fn redirects_without_end_are_given_up() {
    let case = Case::new(Driver::POLL);
    let handler = ("sasl.login.callback.handler.class", "OAuthBearerLoginCallbackHandler");
    with_endpoint(
        None,
        || ("307 Again\r\nLocation: token", String::new()),
        |url, _| {
            let builder = case.to(Sasl, &CLIENT).set(URL, url).set(handler.0, handler.1);
            case.assert_denied(builder, &[URL, "redirects 20 times"]);
        },
    );
}

#[test]
fn librdkafkas_other_requests_are_made() {
    let case = Case::new(Driver::POLL);
    with_endpoint(None, grant, |url, requests| {
        let request_of = |builder: Builder| {
            requests.lock().unwrap().clear();
            outcome(send_to(&case.start_from(builder).1, 0, 0)).unwrap();
            requests.lock().unwrap().pop().unwrap()
        };
        let no_scheme = case.to(Sasl, &CLIENT).set(URL, url.trim_start_matches("http://"));
        assert!(request_of(no_scheme).starts_with("POST /token "));

        let of_azure = [
            OAUTH,
            (URL, url),
            ("sasl.oauthbearer.metadata.authentication.type", "azure_imds"),
            ("sasl.oauthbearer.config", "query=api-version=1&resource=api://a"),
        ];
        let request = request_of(case.to(Sasl, &of_azure));
        assert!(request.starts_with("GET /token?api-version=1&resource=api://a "), "{request}");
        assert_eq!(header(&request, "metadata"), Some("true"));

        let bearer = [
            OAUTH,
            (URL, url),
            ("sasl.oauthbearer.grant.type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
            ("sasl.oauthbearer.assertion.private.key.pem", &case.text("client-encrypted.key")),
            ("sasl.oauthbearer.assertion.private.key.passphrase", "key-secret"),
        ];
        assert!(request_of(case.to(Sasl, &bearer)).contains("jwt-bearer&assertion=eyJ"));
        for (key, value, phrase) in [
            ("private.key.passphrase", "wrong-secret", "assertion.private.key.passphrase"),
            ("algorithm", "ES256", "P-256"),
            ("jwt.template.file", &case.path("ca.crt"), "is not JSON"),
            ("private.key.file", "a.pem", "needs one of"),
            ("file", &case.text("client.key"), "not a path"),
        ] {
            let key = format!("sasl.oauthbearer.assertion.{key}");
            case.assert_refused_at_start(case.to(Sasl, &bearer).set(key, value), &[phrase]);
        }
    });
    for url in ["ftp://localhost/token", "/run/token", "https:/localhost/token", "http://"] {
        case.assert_refused_at_start(case.to(Sasl, &CLIENT).set(URL, url), &[URL, "file:///PATH"]);
    }
    case.assert_refused_at_start(case.to(Sasl, &[OAUTH, (URL, "localhost:1")]), &["client.id"]);
}

#[test]
fn a_login_sits_out_a_short_outage_and_names_a_long_one() {
    let (case, asked) = (Case::new(Driver::POLL), AtomicU32::new(0));
    let down = || ("503 Service Unavailable", String::new());
    let recovering = || if asked.fetch_add(1, SeqCst) < 3 { down() } else { grant() };
    with_endpoint(None, recovering, |url, _| {
        let producer = case.driver.build(case.to(Sasl, &CLIENT).set(URL, url));
        producer.topic(&case.topic).unwrap().ready(PATIENCE).unwrap();
    });
    let impatient = case.to(Sasl, &CLIENT).set("sasl.login.retry.backoff.max.ms", 200);
    with_endpoint(None, down, |url, _| {
        case.assert_denied(impatient.clone().set(URL, url), &[URL, "503"]);
    });
    let gate = RwLock::new(());
    let silent = || gate.read().map_or_else(|_| down(), |_| down());
    with_endpoint(None, silent, |url, _| {
        let _closed = gate.write().unwrap();
        let builder = impatient.set(URL, url).set("sasl.login.read.timeout.ms", 100);
        case.assert_denied(builder, &[URL, "timeout"]);
    });
}
