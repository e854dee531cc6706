//! The hook that rewrites addresses, and the host that TLS verifies.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::staging::*;
use crate::support::*;

/// The brokers' own address under a name that their certificate lacks.
const MAPPED: &str = "::ffff:127.0.0.1";

fn ports(rig: &Rig) -> Vec<u16> {
    let port = |address: &str| address.rsplit_once(':').unwrap().1.parse().unwrap();
    rig.cluster.bootstrap().split(',').map(port).collect()
}

#[apply(over_both_drivers)]
fn the_hook_is_asked_for_the_bootstrap_list_and_for_every_broker(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (ports, asked) = (ports(&rig), Arc::new(Mutex::new(BTreeSet::new())));
    let (first, noted) = (ports[0], asked.clone());
    let builder = driver.builder("kafka.invalid", &[]).rewrite_addresses(move |host, port| {
        noted.lock().unwrap().insert((host.to_owned(), port));
        Ok((MAPPED.into(), if host == "kafka.invalid" { first } else { port }))
    });
    let (producer, topic) = rig.start_from(builder);
    rig.assert_log_is_as(&all_written(send_around(&topic, 3, 0..3)));

    let brokers = ports.iter().map(|port| ("127.0.0.1".to_owned(), *port));
    assert_eq!(*asked.lock().unwrap(), brokers.chain([("kafka.invalid".into(), 9092)]).collect());
    assert!(producer.cluster().unwrap().brokers.iter().all(|broker| broker.host == "127.0.0.1"));
}

#[test]
fn a_hook_that_fails_is_named_and_is_asked_again() {
    type Failing = fn(u16) -> io::Result<(String, u16)>;
    let cases: [(Failing, &str); 4] = [
        (|_| panic!("no tunnel"), "rewrites addresses panicked"),
        (|_| Err(io::Error::other("no\ntunnel")), "rewrites addresses failed: \"no\\ntunnel\""),
        (|_| Ok(("a b".into(), 0)), "\"a b\" and 0, not a host and a port"),
        (|dead| Ok(("127.0.0.1".into(), dead)), "(rewritten to 127.0.0.1:"),
    ];
    let dead = DeadPort::new();
    let dead_port: u16 = dead.address().rsplit_once(':').unwrap().1.parse().unwrap();
    for (failing, phrase) in cases {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let is_mended = Arc::new(AtomicBool::new(false));
        let seen = is_mended.clone();
        let builder = rig.builder(&[]).rewrite_addresses(move |host, port| {
            if seen.load(Relaxed) { Ok((host.into(), port)) } else { failing(dead_port) }
        });
        let producer = builder.build().unwrap();
        let topic = producer.topic(&rig.topic).unwrap();
        wait_until(phrase, || topic.ready(MOMENT).unwrap_err().to_string().contains(phrase));
        is_mended.store(true, Relaxed);
        rig.assert_log_is_as(&all_written([send_to(&topic, 0, 0)]));
    }
}

#[test]
fn a_hook_that_hangs_holds_up_only_its_broker_and_only_a_few_threads() {
    let rig = Rig::new(Driver::POLL, 2);
    let (ports, calls, gate) =
        (ports(&rig), Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(())));
    let closed = gate.lock().unwrap();
    let (slow, counted, awaited) = (ports[1], calls.clone(), gate.clone());
    let settings = [
        ("socket.connection.setup.timeout.ms", "200"),
        ("socket.connection.setup.timeout.max.ms", "200"),
        ("reconnect.backoff.ms", "1"),
    ];
    let builder = Driver::POLL.builder(&format!("127.0.0.1:{}", ports[0]), &settings);
    let (producer, topic) = rig.start_from(builder.rewrite_addresses(move |host, port| {
        if port == slow {
            counted.fetch_add(1, Relaxed);
            drop(awaited.lock());
        }
        Ok((host.into(), port))
    }));
    let held_up = send_to(&topic, 1, 1);
    let first = outcome(send_to(&topic, 0, 0)).unwrap();
    wait_until("it has been retried", || producer.metrics().brokers[1].connection_failures > 6);
    assert_eq!(calls.load(Relaxed), 4);
    drop(closed);
    rig.assert_log_is_as(&[first, outcome(held_up).unwrap()]);
}

#[cfg(feature = "tls")]
mod verified {
    use kuring::Builder;
    use kuring_testkit::Cluster;

    use super::*;

    fn start() -> (Rig, u16, Builder) {
        let cluster = Cluster::builder().brokers(1).tls(true).start().unwrap();
        let rig = Rig::on(cluster, Driver::POLL, TopicConfig::new(1));
        let builder = rig.builder(&[]).set_all(rig.cluster.client_settings());
        let port = ports(&rig)[0];
        (rig, port, builder)
    }

    fn write(rig: &Rig, builder: Builder) -> Result<Written, Error> {
        outcome(builder.build().unwrap().send(&rig.topic, Record::new(""))?)
    }

    #[test]
    fn tls_verifies_the_host_from_before_the_hook() {
        let (rig, port, builder) = start();
        let to = |host: &'static str| move |_: &str, _| Ok((host.to_owned(), port));
        let named = builder.clone().set("bootstrap.servers", "localhost");
        write(&rig, named.rewrite_addresses(to(MAPPED))).unwrap();

        let misnamed = builder.set("bootstrap.servers", "kafka.invalid");
        let error = write(&rig, misnamed.rewrite_addresses(to("localhost"))).unwrap_err();
        assert_error(&error, ErrorKind::Authentication, &["kafka.invalid", "rewritten to"]);
    }

    /// `127.0.1` is another way to write 127.0.0.1, whose name is `localhost`.
    #[test]
    fn tls_verifies_the_canonical_name_if_that_is_asked_for() {
        let (rig, port, builder) = start();
        let builder = builder.set("bootstrap.servers", format!("127.0.1:{port}"));
        let canonical = "resolve_canonical_bootstrap_servers_only";
        write(&rig, builder.clone().set("client.dns.lookup", canonical)).unwrap();
        let error = write(&rig, builder).unwrap_err();
        assert_error(&error, ErrorKind::Authentication, &["127.0.1"]);
    }
}
