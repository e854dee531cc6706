//! Which of a store's certificates are trusted, and for what. Each verdict is that of Java 17's
//! trust manager on the same kind of file, or for `ssl.ca.location` that of OpenSSL 3.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::case::Listener::*;
use crate::case::*;

const STORE: &str = "ssl.truststore.location";
const PASSWORD: (&str, &str) = ("ssl.truststore.password", "store-secret");
const PEM: (&str, &str) = ("ssl.truststore.type", "PEM");
/// What the producer says of [`assert_verdict`]'s server once it has accepted the certificate.
const TRUSTED: &str = "not a Kafka broker";
const NOT_TRUSTED: &str = "has a certificate that is not trusted";

/// Connects to a web server that presents the certificate `name`.
#[track_caller]
fn assert_verdict(case: &Case, settings: &[(&str, &str)], name: &str, verdict: &str) {
    let pem = case.path(&format!("{name}.pem"));
    let chain = vec![CertificateDer::from_pem_file(&pem).unwrap()];
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = PrivateKeyDer::from_pem_file(&pem).unwrap();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());
    let serve = |socket| {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
        stream.read_exact(&mut [0; 4])?;
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        io::copy(&mut stream, &mut io::sink()).map(drop)
    };
    with_server(serve, |address, _| {
        let producer =
            case.driver.build(case.bare(Tls, settings).set("bootstrap.servers", address));
        let (topic, mut said) = (producer.topic("t").unwrap(), String::new());
        wait_until("there is a verdict", || {
            said = topic.ready(MOMENT).unwrap_err().to_string();
            said.contains(TRUSTED) || said.contains("has a certificate")
        });
        assert!(said.contains(verdict), "{settings:?} and {name}: {said}");
    });
}

#[test]
fn the_issuer_in_a_keys_chain_is_not_trusted() {
    let case = Case::new(Driver::POLL);
    let trusting = |store| case.bare(Tls, &[(STORE, store), PASSWORD]);
    for store in ["@leaf-with-chain.p12", "@leaf-with-chain.jks"] {
        case.assert_denied(trusting(store), &[NOT_TRUSTED]);
    }
    case.assert_refused_at_start(trusting("@ca-unmarked.p12"), &["keytool -importcert"]);
    case.assert_all_write(["@leaf-and-ca.p12", "@broker-with-chain.p12"].map(trusting));
}

#[test]
fn only_an_authority_vouches_for_what_it_has_signed() {
    let case = Case::new(Driver::POLL);
    for store in ["@leaf-with-chain.p12", "@leaf-with-chain.jks", "@leaf-and-ca.p12"] {
        assert_verdict(&case, &[(STORE, store), PASSWORD], "by-leaf", NOT_TRUSTED);
    }
    for (issuer, for_java, for_openssl) in [
        ("middle", TRUSTED, TRUSTED),
        ("signs-only", NOT_TRUSTED, TRUSTED),
        ("never-signs", NOT_TRUSTED, NOT_TRUSTED),
        ("stranger", NOT_TRUSTED, NOT_TRUSTED),
        ("leaf", NOT_TRUSTED, NOT_TRUSTED),
    ] {
        let (file, name) = (format!("@{issuer}.crt"), format!("by-{issuer}"));
        assert_verdict(&case, &[(STORE, &file), PEM], &name, for_java);
        assert_verdict(&case, &[("ssl.ca.location", &file)], &name, for_openssl);
    }
}

/// Java would not look at the dates.
#[test]
fn a_brokers_own_certificate_must_still_be_current_and_name_it() {
    let case = Case::new(Driver::POLL);
    for (name, verdict) in [
        ("broker", TRUSTED),
        ("expired", "has expired"),
        ("misnamed", "lacks that host"),
        ("leaf", "for a server"),
    ] {
        assert_verdict(&case, &[(STORE, &format!("@{name}.crt")), PEM], name, verdict);
    }
    assert_verdict(&case, &[(STORE, "@broker-with-chain.p12"), PASSWORD], "by-middle", NOT_TRUSTED);
}
