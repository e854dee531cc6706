//! Which of a store's certificates are trusted, and for what. Each verdict is that of Java 17's
//! trust manager on the same kind of file, or for `ssl.ca.location` that of OpenSSL 3.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, ServerConfig, ServerConnection, StreamOwned};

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
    let (said, _) = visit(case, case.bare(Tls, settings), [name, name]);
    assert!(said.contains(verdict), "{settings:?} and {name}: {said}");
}

/// The server presents one file's certificates, and signs with another's key. Returns what the
/// producer says of it, and the first alert that the server got.
fn visit(case: &Case, builder: Builder, files: [&str; 2]) -> (String, Option<AlertDescription>) {
    let [chain, key] = files.map(|name| case.path(&format!("{name}.pem")));
    let chain = CertificateDer::pem_file_iter(chain).unwrap().map(Result::unwrap).collect();
    let key = PrivateKeyDer::from_pem_file(key).unwrap();
    let key = default_provider().key_provider.load_private_key(key).unwrap();
    let identity = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let (config, alert) = (Arc::new(config.with_cert_resolver(identity)), Mutex::new(None));
    let serve = |socket| {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
        stream.read_exact(&mut [0; 4]).inspect_err(|error| {
            let error = error.get_ref().and_then(|error| error.downcast_ref());
            if let Some(rustls::Error::AlertReceived(got)) = error {
                alert.lock().unwrap().get_or_insert(*got);
            }
        })?;
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        io::copy(&mut stream, &mut io::sink()).map(drop)
    };
    let mut said = String::new();
    with_server(serve, |address, _| {
        let address = address.replace("127.0.0.1", "localhost");
        let producer = case.driver.build(builder.set("bootstrap.servers", address));
        let topic = producer.topic("t").unwrap();
        wait_until("there is a verdict", || {
            said = topic.ready(MOMENT).unwrap_err().to_string();
            said.contains(TRUSTED) || said.contains("has a certificate")
        });
    });
    (said, alert.into_inner().unwrap())
}

#[test]
fn the_tutorials_certificates_are_trusted_and_their_twins_are_not() {
    let case = Case::new(Driver::POLL);
    for (trusted, name, verdict) in [
        ("@ca.crt", "v1", TRUSTED),
        ("@other-ca.crt", "v1", NOT_TRUSTED),
        ("@ca.crt", "bare", "lacks that host"),
        ("@ca.crt", "v1-expired", "has expired"),
        ("@ca.crt", "v1-by-leaf", NOT_TRUSTED),
        ("@ca.crt", "common-name", TRUSTED),
        ("@self.crt", "self", TRUSTED),
        ("@other-self.crt", "self", NOT_TRUSTED),
        ("@ca.crt", "leaf", "for a server"),
    ] {
        assert_verdict(&case, &[(STORE, trusted), PEM], name, verdict);
        assert_verdict(&case, &[("ssl.ca.location", trusted)], name, verdict);
    }
}

#[test]
fn a_revoked_certificate_is_refused_and_so_is_one_whose_issuer_has_no_list() {
    let case = Case::new(Driver::POLL);
    for (trusted, name, verdict) in [
        ("@ca.crt", "v1", TRUSTED),
        ("@ca.crt", "v1-revoked", "is revoked"),
        ("@middle.crt", "by-middle", "may be revoked"),
    ] {
        let settings = [("ssl.ca.location", trusted), ("ssl.crl.location", "@ca.crl")];
        assert_verdict(&case, &settings, name, verdict);
    }
}

#[test]
fn a_certificate_is_no_use_without_its_key() {
    let case = Case::new(Driver::POLL);
    for version in ["TLSv1.2", "TLSv1.3"] {
        for (certificate, others) in [("v1", "broker"), ("common-name", "client")] {
            for (key, verdict) in [(certificate, TRUSTED), (others, "BadSignature")] {
                let builder = case.to(Tls, &[("ssl.enabled.protocols", version)]);
                let (said, _) = visit(&case, builder, [certificate, key]);
                assert!(said.contains(verdict), "{version}, {certificate} and {key}: {said}");
            }
        }
    }
}

#[apply(over_both_drivers)]
fn a_broker_is_told_why_it_is_refused(driver: Driver) {
    let case = Case::new(driver);
    for version in ["TLSv1.2", "TLSv1.3"] {
        for (name, alert) in [
            ("self", AlertDescription::UnknownCA),
            ("expired", AlertDescription::CertificateExpired),
        ] {
            let builder = case.to(Tls, &[("ssl.enabled.protocols", version)]);
            assert_eq!(visit(&case, builder, [name, name]).1, Some(alert), "{version}");
        }
    }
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
        ("leaf", "lacks that host"),
    ] {
        assert_verdict(&case, &[(STORE, &format!("@{name}.crt")), PEM], name, verdict);
    }
    assert_verdict(&case, &[(STORE, "@broker-with-chain.p12"), PASSWORD], "by-middle", NOT_TRUSTED);
}
