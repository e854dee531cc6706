//! TLS and SASL, against the embedded cluster's own implementation of them.

use std::time::Duration;

use kuring::{BearerToken, Builder};
use kuring_testkit::SaslMechanism::{self, *};
use kuring_testkit::{Cluster, ClusterBuilder, Fault, KafkaVersion, SaslConfig};

use crate::support::*;

mod mechanisms;
mod sources;

const MECHANISMS: [SaslMechanism; 4] = [Plain, ScramSha256, ScramSha512, OAuthBearer];
const TOKEN: &str = "a-good.token";

/// SCRAM must escape characters of the name, and JAAS those of the password.
fn accounts(mechanism: SaslMechanism) -> SaslConfig {
    SaslConfig::new(mechanism).user("ou=shop,app", "p\\a\"ss \u{e9}").token(TOKEN)
}

fn start(driver: Driver, cluster: ClusterBuilder) -> Rig {
    Rig::on(cluster.brokers(3).start().unwrap(), driver, TopicConfig::new(3))
}

/// A client with all the settings that the cluster gives, but for those whose keys begin `without`.
fn client(rig: &Rig, without: &[&str]) -> Builder {
    let settings = rig.cluster.client_settings().into_iter();
    let kept = settings.filter(|(key, _)| !without.iter().any(|start| key.starts_with(start)));
    kept.fold(rig.builder(&[]), |builder, (key, value)| builder.set(key, value))
}

fn with_token(builder: Builder, token: &'static str) -> Builder {
    builder.token_provider(move || Ok(BearerToken::new(token, Duration::from_secs(3600))))
}

fn logging_in(rig: &Rig, mechanism: SaslMechanism) -> Builder {
    let builder = client(rig, &[]);
    if mechanism == OAuthBearer { with_token(builder, TOKEN) } else { builder }
}

/// Writes to every broker, and each time more than one TLS record holds.
#[track_caller]
fn assert_writes(rig: &Rig, builder: Builder) {
    let (_producer, topic) = rig.start_from(builder);
    let send = |n: u64| topic.send(Record::new(&numbered(n, 50_000)).partition(n as i32 % 3));
    rig.assert_log_is_as(&all_written((0..6).map(|number| send(number).unwrap())));
    assert_eq!(rig.cluster.stats().last_refusal(), None);
}

#[track_caller]
fn assert_denied(rig: &Rig, builder: Builder, phrases: &[&str]) {
    let error = rig.driver.build(builder).send(&rig.topic, Record::new("")).unwrap_err();
    assert_error(&error, ErrorKind::Authentication, phrases);
    assert_eq!(error.fate(), Some(Fate::NotWritten));
    let stats = rig.cluster.stats();
    assert_eq!((stats.logins(), stats.metadata_requests()), (0, 0));
}

#[track_caller]
fn wait_for_refusal(rig: &Rig, phrase: &str) {
    wait_until(&format!("a broker has refused for {phrase:?}"), || {
        rig.cluster.stats().last_refusal().is_some_and(|reason| reason.contains(phrase))
    });
}

#[apply(over_both_drivers)]
fn records_are_written_over_each_version_of_tls(driver: Driver) {
    for (version, host) in [("TLSv1.3", "127.0.0.1"), ("TLSv1.2", "localhost")] {
        let rig = start(driver, Cluster::builder().tls(true));
        let builder = client(&rig, &[])
            .set("bootstrap.servers", rig.cluster.bootstrap().replace("127.0.0.1", host))
            .set("ssl.enabled.protocols", version);
        assert_writes(&rig, builder);
    }
}

#[apply(over_both_drivers)]
fn a_certificate_from_an_untrusted_authority_is_named(driver: Driver) {
    let [rig, other] = [(); 2].map(|()| start(driver, Cluster::builder().tls(true)));
    let authority = other.cluster.ca_certificate().unwrap();
    let builder = client(&rig, &[]).set("ssl.truststore.certificates", authority);
    assert_denied(&rig, builder, &["certificate", "ssl.truststore.location"]);
}

#[apply(over_both_drivers)]
fn a_client_certificate_is_shown_where_it_is_demanded(driver: Driver) {
    let demanding = || start(driver, Cluster::builder().tls(true).client_certificates(true));
    let (rig, other) = (demanding(), demanding());
    assert_denied(&other, client(&other, &["ssl.keystore"]), &["certificate", "ssl.keystore"]);
    let with_foreign_certificate = client(&other, &[])
        .set("ssl.keystore.certificate.chain", rig.cluster.client_certificate().unwrap())
        .set("ssl.keystore.key", rig.cluster.client_key().unwrap());
    assert_denied(&other, with_foreign_certificate, &["certificate"]);
    assert_writes(&rig, client(&rig, &[]));
}

#[apply(over_both_drivers)]
fn each_mechanism_logs_in_with_and_without_tls(driver: Driver) {
    for (mechanism, tls) in MECHANISMS.into_iter().flat_map(|m| [(m, false), (m, true)]) {
        println!("{mechanism}, TLS {tls}");
        let rig = start(driver, Cluster::builder().tls(tls).sasl(accounts(mechanism)));
        assert_writes(&rig, logging_in(&rig, mechanism));
        assert!(rig.cluster.stats().logins() >= 3, "each broker demands a login");
    }
}

#[apply(over_both_drivers)]
fn the_oldest_brokers_take_a_login(driver: Driver) {
    let cluster = Cluster::builder().version(KafkaVersion::V2_1).sasl(accounts(ScramSha256));
    let rig = start(driver, cluster);
    assert_writes(&rig, client(&rig, &[]));
}

#[apply(over_both_drivers)]
fn a_wrong_password_user_or_token_is_named(driver: Driver) {
    for mechanism in [Plain, ScramSha256, ScramSha512] {
        let sasl = SaslConfig::new(mechanism).user("app", "right").user("other", "wrong");
        let rig = start(driver, Cluster::builder().tls(true).sasl(sasl));
        for (user, password) in [("app", "wrong"), ("nobody", "right")] {
            let builder = client(&rig, &["sasl.jaas.config"]);
            let builder = builder.set("sasl.username", user).set("sasl.password", password);
            assert_denied(&rig, builder, &["SASL_AUTHENTICATION_FAILED", "sasl.password"]);
        }
        assert!(rig.cluster.stats().failed_logins() >= 2);
    }
    let rig = start(driver, Cluster::builder().sasl(accounts(OAuthBearer)));
    let builder = with_token(client(&rig, &[]), "a-bad.token");
    assert_denied(&rig, builder, &["invalid_token", "token provider"]);
}

#[test]
fn a_mechanism_that_is_off_is_named_with_those_that_are_on() {
    let sasl = accounts(ScramSha256).mechanism(Plain);
    let rig = start(Driver::io_uring(), Cluster::builder().sasl(sasl));
    let builder = client(&rig, &[]).set("sasl.mechanism", ScramSha512.to_string());
    assert_denied(&rig, builder, &["UNSUPPORTED_SASL_MECHANISM", "SCRAM-SHA-256", "PLAIN"]);
}

#[test]
fn a_client_without_tls_or_without_a_login_is_not_served() {
    let sasl = Cluster::builder().sasl(accounts(Plain));
    for (cluster, reason) in [(Cluster::builder().tls(true), "TLS"), (sasl, "SASL login")] {
        let rig = start(Driver::POLL, cluster);
        let producer = rig.driver.build(rig.builder(&[]));
        let _topic = producer.topic(&rig.topic).unwrap();
        wait_for_refusal(&rig, reason);
        assert_eq!(rig.cluster.stats().metadata_requests(), 0);
    }
}

#[apply(over_both_drivers)]
fn late_and_lost_answers_do_no_harm_over_tls(driver: Driver) {
    let rig = start(driver, Cluster::builder().tls(true).sasl(accounts(Plain)));
    let (_producer, topic) = rig.start_from(client(&rig, &[]));
    let mut written = Vec::new();
    for fault in [Fault::delay(MOMENT), Fault::write_then_disconnect()] {
        rig.cluster.inject(fault).unwrap();
        written.push(outcome(send_to(&topic, 0, written.len() as u64)).unwrap());
    }
    rig.assert_log_is_as(&written);
    assert_eq!((rig.cluster.pending_faults(), rig.cluster.stats().duplicates()), (0, 1));
}

#[apply(over_both_drivers)]
fn sessions_are_renewed_under_load(driver: Driver) {
    let sasl = accounts(ScramSha256).session_lifetime(Duration::from_secs(2));
    let rig = start(driver, Cluster::builder().tls(true).sasl(sasl));
    let settings = rig.cluster.client_settings();
    let settings: Vec<_> = settings.iter().map(|(key, value)| (*key, &**value)).collect();
    let load =
        Load { rig: &rig, settings: &settings, rest: Duration::from_millis(20), lane_len: 100_000 };
    let fates = load.run(|_| {
        // With one connection to each broker, this many means that one has been renewed twice.
        wait_until("sessions have been renewed", || rig.cluster.stats().reauthentications() > 3);
        let before = rig.cluster.stats().records();
        wait_until("records go on", || rig.cluster.stats().records() > before);
    })();
    assert_eq!((fates.not_written, fates.unknown), (0, 0));
    let stats = rig.cluster.stats();
    assert_eq!((stats.failed_logins(), stats.bad_requests()), (0, 0), "{stats:?}");
}
