//! Reaching the registry: its addresses, logins and TLS.

use std::sync::Arc;

use kuring::serializer::{SchemaRegistry, StringSerializer};
use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use socket2::{Domain, Socket, Type};

use crate::mock::MockRegistry;
use crate::support::*;
use crate::{Case, longs, number};

#[test]
fn a_bad_address_is_refused_without_being_shown() {
    for url in [
        "",
        " , ",
        "localhost:8081",
        "ftp://u:hunter2@host",
        "http://a, u:hunter2@b",
        "http://a/?k=hunter2",
    ] {
        let error = SchemaRegistry::new(url).unwrap_err();
        assert_error(&error, ErrorKind::Config, &["http://"]);
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn the_next_address_is_tried_and_no_error_shows_a_password() {
    let case = Case::start(&[]);
    // A port that is bound and not listening refuses connections, and nobody else can take it.
    let closed = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    closed.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let dead = format!("http://me:hunter2@{}", closed.local_addr().unwrap().as_socket().unwrap());
    case.send_through(&SchemaRegistry::new(format!(" {dead} , {}/\r\n", case.mock.url())).unwrap())
        .unwrap();

    let registry = SchemaRegistry::new(dead).unwrap();
    let numbers = case.topic.typed(StringSerializer, longs(&registry));
    let try_send = || Error::from(numbers.try_send(number(&1)).unwrap_err());
    wait_until("the lookup has failed", || try_send().kind() != ErrorKind::NotReady);
    let error = try_send();
    assert_error(&error, ErrorKind::SchemaRegistry, &["unavailable", "Connection refused"]);
    assert!(error.is_retriable());
    let source = std::error::Error::source(&error).unwrap();
    assert!(!format!("{error} {source} {source:?} {registry:?}").contains("hunter2"));
}

#[test]
fn each_kind_of_login_reaches_the_registry() {
    let case = Case::start(&[]);
    let in_url = SchemaRegistry::new(format!("http://me:p%40ss@{}", case.mock.address)).unwrap();
    for (registry, header) in [
        (case.mock.client().basic_auth("me", "p@ss"), "Basic bWU6cEBzcw=="),
        (in_url, "Basic bWU6cEBzcw=="),
        (case.mock.client().bearer_token("a.token\n"), "Bearer a.token"),
    ] {
        case.send_through(&registry).unwrap();
        assert_eq!(case.mock.state().last_authorization.as_deref(), Some(header));
    }
    let error = case.send_through(&case.mock.client().bearer_token("hunter2\nx")).unwrap_err();
    assert!(!error.is_retriable() && !error.to_string().contains("hunter2"), "{error}");
    case.mock.state().fails_with = Some(401);
    assert_error(
        &case.send_through(&case.mock.client()).unwrap_err(),
        ErrorKind::SchemaRegistry,
        &["credentials"],
    );
}

#[test]
fn tls_checks_the_registry_and_shows_a_client_certificate() {
    let new = || rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let [server, client, stranger]: [CertifiedKey<KeyPair>; 3] = [new(), new(), new()];
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let key = PrivateKeyDer::try_from(server.signing_key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone());
    let tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![server.cert.der().clone()], key);
    let mock = MockRegistry::start_with(Some(Arc::new(tls.unwrap())));

    let case = Case::start(&[("max.block.ms", "3600000")]);
    let registry = SchemaRegistry::new(format!("https://{}", mock.address)).unwrap();
    let registry =
        registry.client_certificate(client.cert.pem(), client.signing_key.serialize_pem()).unwrap();
    let saved_on_windows = format!("\u{feff}{}", server.cert.pem().replace('\n', "\r\n"));
    case.send_through(&registry.clone().ca_certificates(saved_on_windows).unwrap()).unwrap();
    for distrustful in
        [registry.clone(), registry.clone().ca_certificates(stranger.cert.pem()).unwrap()]
    {
        assert_error(
            &case.send_through(&distrustful).unwrap_err(),
            ErrorKind::SchemaRegistry,
            &["certificate"],
        );
    }
    assert_eq!(mock.state().requests.len(), 1);

    assert_error(
        &registry.clone().ca_certificates("/etc/ca.pem").unwrap_err(),
        ErrorKind::Config,
        &["PEM"],
    );
    assert_error(
        &registry.client_certificate(client.cert.pem(), "").unwrap_err(),
        ErrorKind::Config,
        &["PEM"],
    );
}
