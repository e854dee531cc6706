//! Connecting by TLS, and failing to.

use std::time::Duration;
use std::{fs, thread};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::case::Listener::*;
use crate::case::*;

const NO_NAME_CHECK: (&str, &str) = ("ssl.endpoint.identification.algorithm", "");

#[apply(over_both_drivers)]
fn six_threads_at_full_speed_lose_nothing(driver: Driver) {
    let case = Case::new(driver);
    let (address, ca) = (case.address(Tls), case.path("ca.crt"));
    let settings =
        [("bootstrap.servers", &*address), ("security.protocol", "SSL"), ("ssl.ca.location", &ca)];
    let load = Load { rig: &case, settings: &settings, rest: Duration::ZERO, lane_len: 50_000 };
    let fates = load.run(|producer| {
        wait_until("much is written", || producer.metrics().traffic.records_written > 200_000);
    })();
    assert_eq!((fates.not_written, fates.unknown), (0, 0));
    assert_eq!(case.logs.warnings(), [""; 0]);
}

#[apply(over_both_drivers)]
fn without_acks_a_close_leaves_nothing_behind(driver: Driver) {
    let case = Case::new(driver);
    let (producer, topic) =
        case.start_from(case.to(Tls, &[("acks", "0"), ("send.buffer.bytes", "8192")]));
    for number in 0..10 {
        topic.send(Record::new(&numbered(number, 900_000)).partition(0)).unwrap();
    }
    producer.close(PATIENCE).unwrap();
    wait_until("the broker has read all", || case.read().len() == 10);
    case.assert_log(0..10);
}

#[test]
fn versions_and_suites_are_those_of_the_settings() {
    let case = Case::new(Driver::io_uring());
    let old_suite =
        ("ssl.cipher.suites", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS_RSA_WITH_RC4_128_MD5");
    let by_address = case.address(Tls).replace("localhost", "127.0.0.1");
    case.assert_all_write([
        case.to(Tls, &[("ssl.protocol", "TLSv1.2"), old_suite]),
        case.to(Tls, &[("ssl.enabled.protocols", "TLSv1.2,TLSv1.1,TLSv1")]),
        case.to(
            Tls,
            &[
                ("ssl.enabled.protocols", "TLSv1.3"),
                ("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384"),
            ],
        ),
        case.to(Tls, &[("bootstrap.servers", &by_address)]),
        case.to(Tls, &[("ssl.protocol", "TLSv1.2"), ("ssl.cipher.suites", "HIGH:!aNULL")]),
        case.to(Tls, &[("ssl.protocol", "TLSv1.2"), ("ssl.cipher.suites", "ECDHE+AESGCM:-aRSA")]),
        case.to(Tls, &[("ssl.curves.list", "P-521:P-256"), ("ssl.sigalgs.list", "ECDSA+SHA256")]),
    ]);
    // The broker's key is not RSA.
    for for_rsa in ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "!ECDSA:HIGH"] {
        let builder = case.to(Tls, &[("ssl.protocol", "TLSv1.2"), ("ssl.cipher.suites", for_rsa)]);
        case.assert_denied(builder, &["ssl.cipher.suites"]);
    }
    let mismatched = case.to(Tls, &[("ssl.enabled.protocols", "TLSv1.3"), old_suite]);
    case.assert_refused_at_start(mismatched, &["ssl.cipher.suites", "ssl.enabled.protocols"]);
    let unknown = case.to(Tls, &[("ssl.cipher.suites", "TLS_RSA_WITH_RC4_128_MD5")]);
    case.assert_refused_at_start(unknown, &["ssl.cipher.suites", "TLS_AES_128_GCM_SHA256"]);
}

#[test]
fn verification_can_be_turned_off_with_a_warning() {
    let case = Case::new(Driver::POLL);
    let off = ("enable.ssl.certificate.verification", "false");
    case.assert_all_write([Tls, Expired, Misnamed].map(|listener| case.bare(listener, &[off])));
    assert_eq!(case.logs.warnings().iter().filter(|said| said.contains(off.0)).count(), 3);
}

#[test]
fn a_program_may_bring_its_own_rustls_configuration() {
    let case = Case::new(Driver::io_uring());
    let trusting = |name| {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(case.path(name)).unwrap()).unwrap();
        ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth()
    };
    let with = |builder: Builder, name| builder.rustls_0_23_config(trusting(name));
    case.assert_all_write([with(case.bare(Tls, &[]), "ca.crt")]);
    case.assert_denied(with(case.bare(Tls, &[]), "other-ca.crt"), &["not trusted"]);
    case.assert_denied(with(case.bare(Misnamed, &[]), "ca.crt"), &["lacks that host"]);
    case.assert_refused_at_start(with(case.bare(Plain, &[]), "ca.crt"), &["security.protocol"]);
    case.assert_refused_at_start(with(case.to(Tls, &[]), "ca.crt"), &["takes the place of"]);
}

#[test]
fn the_systems_roots_are_the_default() {
    let ca = crate::cluster().certificates().unwrap().join("ca.crt");
    alone_after(
        |command| _ = command.env("SSL_CERT_FILE", ca),
        || {
            let case = Case::new(Driver::io_uring());
            case.assert_all_write([
                case.bare(Tls, &[]),
                case.bare(Tls, &[("ssl.ca.location", "probe")]),
            ]);
            let others = case.bare(Tls, &[("ssl.ca.location", "@other-ca.crt")]);
            case.assert_denied(others, &["not trusted"]);
        },
    );
}

#[apply(over_both_drivers)]
fn a_bad_certificate_is_named_with_its_setting(driver: Driver) {
    let case = Case::new(driver);
    let untrusted = ("ssl.ca.location", "@other-ca.crt");
    for check in [NO_NAME_CHECK, (NO_NAME_CHECK.0, "HTTPS")] {
        case.assert_denied(
            case.to(Tls, &[untrusted, check]),
            &["not trusted", "ssl.truststore.location"],
        );
        case.assert_denied(case.to(Expired, &[check]), &["has expired", "ssl.keystore.location"]);
    }
    case.assert_denied(
        case.to(Misnamed, &[]),
        &["localhost", "elsewhere.invalid", NO_NAME_CHECK.0],
    );
    case.assert_all_write([
        case.to(Misnamed, &[NO_NAME_CHECK]),
        case.to(Misnamed, &[(NO_NAME_CHECK.0, "none")]),
    ]);
}

#[apply(over_both_drivers)]
fn a_missing_or_untrusted_client_certificate_is_named(driver: Driver) {
    let case = Case::new(driver);
    let stranger = [("ssl.keystore.type", "PEM"), ("ssl.keystore.location", "@stranger.pem")];
    for version in ["TLSv1.2", "TLSv1.3"] {
        for identity in [&[][..], &stranger] {
            let builder = case.to(MutualTls, identity).set("ssl.protocol", version);
            case.assert_denied(builder, &["client certificate", "ssl.keystore.location"]);
        }
    }
}

/// It hangs up as a load balancer does while its brokers restart.
#[apply(over_both_drivers)]
fn a_listener_with_no_tls_is_waited_for_and_then_named(driver: Driver) {
    let case = Case::new(driver);
    let builder = case.to(Tls, &[("bootstrap.servers", &case.address(Plain))]);
    let producer = driver.build(builder.max_block(Duration::from_secs(6)));
    let error = producer.send(&case.topic, Record::new("")).unwrap_err();
    assert_error(&error, ErrorKind::TimedOut, &["may have no TLS", "security.protocol"]);
}

#[apply(over_both_drivers)]
fn the_wrong_protocol_for_a_port_is_named(driver: Driver) {
    let case = Case::new(driver);
    let at = |listener| case.address(listener);
    let wrong = [
        (case.to(Plain, &[("bootstrap.servers", &at(Tls))]), "answered in TLS"),
        (case.to(Plain, &[("bootstrap.servers", &at(Sasl))]), "may need SASL"),
        (case.to(Tls, &[("bootstrap.servers", &at(SaslTls))]), "may need SASL"),
        (case.to(Sasl, &PLAIN).set("bootstrap.servers", at(Plain)), "may have no SASL"),
    ];
    thread::scope(|scope| {
        for (builder, phrase) in wrong {
            let case = &case;
            scope.spawn(move || {
                let producer = driver.build(builder.max_block(Duration::from_secs(20)));
                let error = producer.send(&case.topic, Record::new("")).unwrap_err();
                assert_error(&error, ErrorKind::Authentication, &[phrase, "security.protocol"]);
            });
        }
    });
}

#[apply(over_both_drivers)]
fn renewed_files_serve_the_next_connection(driver: Driver) {
    let (case, folder) = (Case::new(driver), tempfile::tempdir().unwrap());
    let [ca, identity] = ["ca", "identity"].map(|name| folder.path().join(name));
    let install = |name: &str, to| fs::copy(case.path(name), to).unwrap();
    install("other-ca.crt", &ca);
    install("stranger.pem", &identity);
    let builder = case
        .bare(MutualTls, &[("ssl.keystore.type", "PEM"), ("connections.max.idle.ms", "500")])
        .set("ssl.ca.location", ca.display())
        .set("ssl.keystore.location", identity.display());
    let producer = driver.build(builder);
    let topic = producer.topic(&case.topic).unwrap();
    let fails_with =
        |phrase| topic.ready(MOMENT).is_err_and(|error| error.to_string().contains(phrase));

    wait_until("the broker is not trusted", || fails_with("not trusted"));
    install("ca.crt", &ca);
    wait_until("we are not trusted", || fails_with("client certificate"));
    install("client.pem", &identity);
    wait_until("both are", || topic.ready(MOMENT).is_ok());
    let first = outcome(send_to(&topic, 0, 0)).unwrap();

    // Half a renewal: the new certificate is there, and its key is not.
    fs::write(&identity, case.text("client.key") + &case.text("stranger.crt")).unwrap();
    wait_until("it is idle", || producer.metrics().brokers.iter().all(|broker| !broker.connected));
    case.assert_log_is_as(&[first, outcome(send_to(&topic, 0, 1)).unwrap()]);
    case.logs.wait_for(&["earlier TLS files stay in use", "not that of its first certificate"]);
}
