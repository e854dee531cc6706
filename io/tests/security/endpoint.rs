//! OAUTHBEARER with tokens from an endpoint on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::case::Listener::*;
use crate::case::*;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT: [(&str, &str); 3] = [
    OAUTH,
    ("sasl.oauthbearer.client.credentials.client.id", "service"),
    ("sasl.oauthbearer.client.credentials.client.secret", "client-secret"),
];

/// The status, with any headers, and the body.
type Answer = fn() -> (&'static str, String);

fn grant() -> (&'static str, String) {
    (
        "200 OK",
        format!(r#"{{"access_token":"{}","expires_in":"2"}}"#, unsigned_token("service", 60)),
    )
}

/// Runs `test` with an endpoint's URL, and the requests that it has had.
fn with_endpoint(
    tls: Option<Arc<ServerConfig>>,
    answer: Answer,
    test: impl FnOnce(&str, &Mutex<Vec<String>>),
) {
    let requests = Mutex::default();
    let serve = |socket| match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
        Some(session) => serve(StreamOwned::new(session, socket), answer, &requests),
        None => serve(socket, answer, &requests),
    };
    let scheme = if tls.is_some() { "https" } else { "http" };
    with_server(serve, |address, _| test(&format!("{scheme}://{address}/token"), &requests));
}

fn serve(
    socket: impl Read + Write,
    answer: Answer,
    requests: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let (mut socket, mut request) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut request)? > 2 {}
    let len = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    socket.by_ref().take(len.unwrap_or(0)).read_to_string(&mut request)?;
    requests.lock().unwrap().push(request);
    let (status, body) = answer();
    write!(socket.get_mut(), "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    socket.get_mut().flush()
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
         clientSecret='client-secret' scope='write a&b' extension_logicalCluster='one';"
    );
    let for_librdkafka = "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=service\n\
        sasl.oauthbearer.client.secret=client-secret\nsasl.oauthbearer.scope=write a&b";
    with_endpoint(None, grant, |url, requests| {
        let builder = |text: &str| case.to(SaslTls, &[OAUTH, (URL, url)]).properties(text).unwrap();
        case.assert_all_write([builder(&for_java), builder(for_librdkafka)]);
        let basic =
            format!("authorization: Basic {}\r\n", BASE64_STANDARD.encode("service:client-secret"));
        for request in requests.lock().unwrap().drain(..) {
            assert!(request.starts_with("POST /token ") && request.contains(&basic), "{request}");
            assert!(
                request.ends_with("\r\ngrant_type=client_credentials&scope=write+a%26b"),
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
    let certificate = CertificateDer::from_pem_file(case.path("broker.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(case.path("broker.key")).unwrap();
    let tls =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key);
    with_endpoint(Some(tls.unwrap().into()), grant, |url, requests| {
        let trusting =
            |ca| case.to(Sasl, &CLIENT).set(URL, url).set("https.ca.location", case.path(ca));
        case.assert_denied(trusting("other-ca.crt"), &[URL, "UnknownIssuer", "https.ca.location"]);
        assert_eq!(requests.lock().unwrap().len(), 0);
        case.assert_all_write([trusting("ca.crt")]);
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
    let answers: [(Answer, &str); 5] = [
        (refusal, "401 Unauthorized with invalid_client"),
        (|| ("200 OK", "<html>".into()), "no access_token"),
        (|| ("200 OK", "[".repeat(100_000)), "no access_token"),
        (|| ("200 OK", " ".repeat(2 << 20)), "no whole answer"),
        (|| ("307 Temporary Redirect\r\nLocation: /elsewhere", String::new()), "307"),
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
