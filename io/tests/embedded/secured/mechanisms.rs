//! A program's own SASL mechanism.

use std::collections::BTreeSet;
use std::error::Error;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};

use kuring::sasl::{Exchange, Mechanism, Step};

use super::*;

type BoxError = Box<dyn Error + Send + Sync>;
type Script = dyn Fn(&str, u16) -> Result<Step, BoxError> + Send + Sync;

/// PLAIN, whose one step is a function of the broker's host and port.
#[derive(Clone)]
struct Scripted {
    step: Arc<Script>,
    broker: (String, u16),
    refusals: Arc<AtomicUsize>,
}

fn scripted(
    step: impl Fn(&str, u16) -> Result<Step, BoxError> + Send + Sync + 'static,
) -> Scripted {
    Scripted { step: Arc::new(step), broker: Default::default(), refusals: Arc::default() }
}

impl Mechanism for Scripted {
    fn name(&self) -> &str {
        "PLAIN"
    }

    fn start(&self, host: &str, port: u16) -> Result<Box<dyn Exchange>, BoxError> {
        Ok(Box::new(Self { broker: (host.to_owned(), port), ..self.clone() }))
    }
}

impl Exchange for Scripted {
    fn answer(&mut self, _: &[u8]) -> Result<Step, BoxError> {
        (self.step)(&self.broker.0, self.broker.1)
    }

    fn refused(&mut self) {
        self.refusals.fetch_add(1, SeqCst);
    }
}

fn right_password() -> Result<Step, BoxError> {
    Ok(Step::SendLast(b"\0app\0right".to_vec()))
}

fn plain() -> SaslConfig {
    SaslConfig::new(Plain).user("app", "right")
}

fn using(rig: &Rig, mechanism: Scripted) -> Builder {
    client(rig, &["sasl."]).sasl_mechanism(mechanism)
}

fn addresses(rig: &Rig) -> Vec<String> {
    rig.cluster.bootstrap().split(',').map(str::to_owned).collect()
}

#[apply(over_both_drivers)]
fn it_logs_in_and_is_told_each_broker(driver: Driver) {
    let rig = start(driver, Cluster::builder().sasl(plain()));
    let told = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = told.clone();
    let mechanism = scripted(move |host, port| {
        noted.lock().unwrap().insert(format!("{host}:{port}"));
        right_password()
    });
    assert_writes(&rig, using(&rig, mechanism));
    assert_eq!(*told.lock().unwrap(), addresses(&rig).into_iter().collect());
}

#[test]
fn it_is_told_a_canonical_name_and_not_a_rewritten_one() {
    let rig = start(Driver::POLL, Cluster::builder().sasl(plain()));
    let first_told = |change: &dyn Fn(Builder) -> Builder| {
        let (tell, told) = std::sync::mpsc::channel();
        let mechanism = scripted(move |host, port| {
            let _ = tell.send(format!("{host}:{port}"));
            right_password()
        });
        change(using(&rig, mechanism)).build().unwrap().cluster().unwrap();
        told.recv().unwrap()
    };
    let canonical = "resolve_canonical_bootstrap_servers_only";
    let told = first_told(&|builder| builder.set("client.dns.lookup", canonical));
    assert!(told.starts_with("localhost:"), "{told}");
    let told =
        first_told(&|builder| builder.rewrite_addresses(|_, port| Ok(("localhost".into(), port))));
    assert!(addresses(&rig).contains(&told), "{told}");
}

#[test]
fn whatever_goes_wrong_in_it_is_the_cause() {
    let rig = start(Driver::POLL, Cluster::builder().sasl(plain()));
    for (mechanism, phrase) in [
        (scripted(|_, _| panic!("a bug in the mechanism")), "panicked"),
        (scripted(|_, _| Ok(Step::Done)), "no first message"),
        (scripted(|_, _| Ok(Step::Send(vec![0; 2 << 20]))), "over 1 MiB"),
    ] {
        assert_denied(&rig, using(&rig, mechanism), &[phrase]);
    }
    let failing = scripted(|_, _| Err(io::Error::other("no\nKDC").into()));
    let error = rig.driver.build(using(&rig, failing)).cluster().unwrap_err();
    assert_error(&error, ErrorKind::Authentication, &[r"no\nKDC"]);
    assert!(error.source().unwrap().is::<io::Error>());

    let wrong = scripted(|_, _| Ok(Step::SendLast(b"\0app\0wrong".to_vec())));
    assert_denied(&rig, using(&rig, wrong.clone()), &["SASL_AUTHENTICATION_FAILED"]);
    wait_until("it hears of the refusal", || wrong.refusals.load(SeqCst) > 0);

    for (key, value) in [("security.protocol", "PLAINTEXT"), ("sasl.mechanism", "SCRAM-SHA-256")] {
        let error = using(&rig, wrong.clone()).set(key, value).build().unwrap_err();
        assert_error(&error, ErrorKind::Config, &["Builder::sasl_mechanism", key]);
    }
}

#[apply(over_both_drivers)]
fn a_step_that_hangs_costs_one_broker_and_four_threads(driver: Driver) {
    let rig = start(driver, Cluster::builder().sasl(plain()));
    let (gate, hanging) = (Arc::new(RwLock::new(())), Arc::new(AtomicUsize::new(0)));
    let (closed, brokers) = (gate.write().unwrap(), addresses(&rig));
    let (waited_for, counted, stuck) = (gate.clone(), hanging.clone(), brokers[0].clone());
    let mechanism = scripted(move |host, port| {
        if format!("{host}:{port}") == stuck {
            counted.fetch_add(1, SeqCst);
            drop(waited_for.read());
        }
        right_password()
    });
    let builder = using(&rig, mechanism)
        .set("bootstrap.servers", &brokers[1])
        .set("socket.connection.setup.timeout.ms", 200)
        .set("socket.connection.setup.timeout.max.ms", 200)
        .set("reconnect.backoff.max.ms", 50);
    let (producer, topic) = rig.start_from(builder.clone());
    let held_up = send_to(&topic, 0, 0);
    wait_until("four logins hang", || hanging.load(SeqCst) == 4);
    let connections = rig.cluster.stats().connections();
    wait_until("more logins are given up", || rig.cluster.stats().connections() > connections + 2);
    assert_eq!(hanging.load(SeqCst), 4);
    outcome(send_to(&topic, 1, 1)).unwrap();

    let other = rig.driver.build(builder.set("bootstrap.servers", &brokers[0]));
    let why = || other.topic(&rig.topic).unwrap().ready(MOMENT).unwrap_err().to_string();
    wait_until("the cause is named", || why().contains("has not made its message"));
    other.close(PATIENCE).unwrap();
    drop(other);

    drop(closed);
    outcome(held_up).unwrap();
    producer.close(PATIENCE).unwrap();
}

#[test]
fn a_renewal_that_hangs_is_given_up_for_a_new_connection() {
    let sasl = plain().session_lifetime(Duration::from_secs(1));
    let rig =
        Rig::on(Cluster::builder().sasl(sasl).start().unwrap(), Driver::POLL, TopicConfig::new(1));
    let (gate, hangs) = (Arc::new(RwLock::new(())), Arc::new(AtomicBool::new(false)));
    let (_closed, waited_for, hangs_once) = (gate.write().unwrap(), gate.clone(), hangs.clone());
    let mechanism = scripted(move |_, _| {
        if hangs_once.swap(false, SeqCst) {
            drop(waited_for.read());
        }
        right_password()
    });
    let builder = using(&rig, mechanism)
        .set("socket.connection.setup.timeout.ms", 500)
        .set("socket.connection.setup.timeout.max.ms", 500);
    let (_producer, topic) = rig.start_from(builder);
    let first = outcome(send_to(&topic, 0, 0)).unwrap();
    hangs.store(true, SeqCst);
    wait_until("the renewal hangs", || !hangs.load(SeqCst));
    rig.assert_log_is_as(&[first, outcome(send_to(&topic, 0, 1)).unwrap()]);
}
