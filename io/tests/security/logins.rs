//! SASL with a password, and what holds for every mechanism.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use kuring::Recovery;

use crate::case::Listener::*;
use crate::case::*;

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
/// The brokers' `connections.max.reauth.ms`.
const SESSION: Duration = Duration::from_secs(5);

fn login(mechanism: &str) -> [(&str, &str); 3] {
    [(PLAIN[0].0, mechanism), PLAIN[1], PLAIN[2]]
}

#[apply(over_both_drivers)]
fn each_mechanism_logs_in_as_its_user(driver: Driver) {
    let case = Case::new(driver);
    case.cluster.allow_only("User:app", &case.topic).unwrap();
    let over = |listener| MECHANISMS.map(|mechanism| case.to(listener, &login(mechanism)));
    case.assert_all_write([Sasl, SaslTls].into_iter().flat_map(over));
    assert_eq!(case.logs.warnings(), [""; 0]);
    case.assert_discreet("");
}

#[test]
fn a_hosted_services_snippet_can_be_pasted() {
    let case = Case::new(Driver::io_uring());
    let for_java = "# Required connection configs\r\nsecurity.protocol=SASL_SSL\r\n\
        sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
        username='app' password='app-secret';\r\nsasl.mechanism=PLAIN\r\n\
        client.dns.lookup=use_all_dns_ips\r\nsession.timeout.ms=45000\r\nacks=all\r\n";
    let for_librdkafka = "security.protocol=sasl_ssl\nsasl.mechanisms=SCRAM-SHA-512\n\
        sasl.username=app\nsasl.password=app-secret\n";
    let with_odd_text = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\n\
        sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  \
        username=\"odd\" \\\n  password=\" p;w \\\\\" \u{e9}-secret\";\n";
    let pasted = |text| case.to(SaslTls, &[]).properties(text).unwrap();
    case.assert_all_write([for_java, for_librdkafka, with_odd_text].map(pasted));
}

#[apply(over_both_drivers)]
fn a_wrong_password_or_user_is_named(driver: Driver) {
    let case = Case::new(driver);
    let phrases = ["SASL_AUTHENTICATION_FAILED", "sasl.password", "sasl.jaas.config"];
    for mechanism in MECHANISMS {
        let builder = || case.to(SaslTls, &login(mechanism));
        case.assert_denied(builder().set("sasl.password", "wrong-secret"), &phrases);
        case.assert_denied(builder().set("sasl.username", "no,such=user"), &phrases);
    }
    let builder = case.to(Sasl, &PLAIN).set("sasl.password", "wrong-secret");
    let producer = builder.transactional_id(&case.topic).build_transactional().unwrap();
    let error = producer.begin().unwrap_err();
    assert_error(&error, ErrorKind::Authentication, &phrases);
    assert_eq!(error.recovery(), Some(Recovery::Fatal));
}

#[test]
fn a_mechanism_that_is_off_is_named_with_those_that_are_on() {
    let case = Case::new(Driver::io_uring());
    let builder = case.to(SaslTls, &login("SCRAM-SHA-512"));
    let address = case.address(Listener::OnlyPlain);
    let phrases = ["UNSUPPORTED_SASL_MECHANISM", "sasl.mechanism", "offers \"PLAIN\""];
    case.assert_denied(builder.set("bootstrap.servers", address), &phrases);
}

#[test]
fn a_denied_topic_is_named_and_others_go_on() {
    let (case, open) = (Case::new(Driver::io_uring()), Case::new(Driver::POLL));
    let (producer, topic) = case.start_from(case.to(SaslTls, &PLAIN));
    case.cluster.allow_only("User:someone-else", &case.topic).unwrap();
    let phrases = [&*case.topic, "TOPIC_AUTHORIZATION_FAILED", "grant this client Write"];

    let failed = outcome(send_to(&topic, 0, 0)).unwrap_err();
    let newcomer = case.driver.build(case.to(SaslTls, &PLAIN));
    for error in [failed, newcomer.send(&case.topic, Record::new("")).unwrap_err()] {
        assert_error(&error, ErrorKind::Broker, &phrases);
        assert_eq!(error.fate(), Some(Fate::NotWritten));
    }
    open.assert_log_is_as(&all_written([send_to(&producer.topic(&open.topic).unwrap(), 0, 0)]));
}

#[test]
fn transactions_go_on_through_a_new_login() {
    let case = Case::new(Driver::io_uring());
    let (address, ca, is_over) =
        (case.address(SaslTls), case.path("ca.crt"), AtomicBool::new(false));
    let settings = secured(&address, &ca, "SCRAM-SHA-512");
    let rounds = thread::scope(|scope| {
        scope.spawn(|| {
            let _ending = RaiseOnDrop(&is_over);
            case.logs.wait_for(&["logged in to", "again"]);
            thread::sleep(SESSION / 3);
        });
        Rounds::run(&case, &settings, MOMENT / 5, &is_over)
    });
    assert!(is_over.load(Relaxed));
    case.cluster.wait_for_markers(&case.topic).unwrap();
    assert!(rounds.audit(&case)[0] > 0);
}

#[apply(over_both_drivers)]
fn a_session_is_renewed_under_load(driver: Driver) {
    renew_under_load(driver, SESSION + SESSION / 4);
}

#[test]
#[ignore = "takes a minute; `.ci/full renewals` runs it"]
fn many_renewals_cost_no_connection() {
    for driver in [Driver::io_uring(), Driver::POLL] {
        assert_eq!(renew_under_load(driver, 6 * SESSION), 0);
    }
}

/// Returns how many connections were lost.
fn renew_under_load(driver: Driver, duration: Duration) -> u64 {
    let case = Case::new(driver);
    let (address, ca, mut lost) = (case.address(SaslTls), case.path("ca.crt"), 0);
    let settings = secured(&address, &ca, "SCRAM-SHA-256");
    let load = Load {
        rig: &case,
        settings: &settings,
        rest: Duration::from_millis(1),
        lane_len: 1_000_000,
    };
    let fates = load.run(|producer| {
        thread::sleep(duration);
        case.logs.wait_for(&["logged in to", "again"]);
        lost = producer.metrics().brokers.iter().map(|broker| broker.connections - 1).sum();
    })();
    println!(
        "{fates:?}, {} renewals, {lost} connections lost",
        case.logs.count(&["logged in to", "again"])
    );
    assert_eq!((fates.not_written, fates.unknown), (0, 0));
    lost
}

fn secured<'a>(address: &'a str, ca: &'a str, mechanism: &'a str) -> Vec<(&'a str, &'a str)> {
    let tls = [
        ("bootstrap.servers", address),
        ("security.protocol", "SASL_SSL"),
        ("ssl.ca.location", ca),
    ];
    [tls, login(mechanism)].concat()
}
