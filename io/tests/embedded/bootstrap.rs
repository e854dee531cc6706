//! Finding the cluster from `bootstrap.servers`.

use std::net::TcpListener;

use crate::staging::*;
use crate::support::*;

/// Sends a record through `bootstrap`, in which `PORT` stands for the broker's.
fn assert_delivers(driver: Driver, bootstrap: &str) {
    let rig = Rig::on_one_broker(driver, 1);
    let address = rig.cluster.bootstrap();
    let bootstrap = bootstrap.replace("PORT", address.rsplit_once(':').unwrap().1);
    let (_producer, topic) = rig.start_from(driver.builder(&bootstrap, &[]));
    rig.assert_log_is_as(&all_written([send_to(&topic, 0, 0)]));
}

#[apply(over_both_drivers)]
fn a_host_name_is_resolved(driver: Driver) {
    assert_delivers(driver, "localhost:PORT");
}

/// The mapped address takes an IPv6 socket, and works in containers that have no `::1`.
#[apply(over_both_drivers)]
fn an_ipv6_address_is_reached(driver: Driver) {
    assert_delivers(driver, "[::ffff:127.0.0.1]:PORT");
}

#[apply(over_both_drivers)]
fn the_java_clients_spellings_are_accepted(driver: Driver) {
    assert_delivers(driver, "PLAINTEXT://127.0.0.1:PORT");
    assert_delivers(driver, " 127.0.0.1:PORT, 127.0.0.1:PORT,");
}

#[apply(over_both_drivers)]
fn dead_and_silent_entries_are_passed_over(driver: Driver) {
    let dead = [DeadPort::new(), DeadPort::new(), DeadPort::new()];
    let dead = dead.each_ref().map(DeadPort::address).join(",");
    // The list is shuffled, so one run might begin with the live entry.
    for _ in 0..8 {
        assert_delivers(driver, &format!("{dead},127.0.0.1:PORT"));
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_delivers(driver, &format!("{},127.0.0.1:PORT", silent.local_addr().unwrap()));
}

#[apply(over_both_drivers)]
fn an_unreachable_address_is_named_by_ready_and_by_send(driver: Driver) {
    let dead = DeadPort::new();
    let producer = driver.producer(&dead.address(), &[("max.block.ms", "150")]);
    let topic = producer.topic("orders").unwrap();
    wait_until("it has tried", || topic.ready(MOMENT).unwrap_err().to_string().contains("refused"));

    let unsent = topic.send(Record::new("")).unwrap_err();
    assert_eq!(unsent.fate(), Some(Fate::NotWritten));
    for error in [unsent, topic.ready(MOMENT).unwrap_err()] {
        let phrases = ["orders", &dead.address(), "refused", "bootstrap.servers"];
        assert_error(&error, ErrorKind::TimedOut, &phrases);
    }
    let refused = topic.try_send(Record::new("")).unwrap_err();
    assert_error(refused.error(), ErrorKind::NotReady, &["topic is ready"]);
    producer.close(PATIENCE).unwrap();
}

#[apply(over_both_drivers)]
fn a_cluster_that_starts_late_is_found(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    rig.cluster.stop_broker(1).unwrap();
    let producer = driver.build(rig.builder(&[]));
    let topic = producer.topic(&rig.topic).unwrap();
    topic.ready(MOMENT).unwrap_err();
    rig.cluster.start_broker(1).unwrap();
    rig.assert_log_is_as(&all_written([send_to(&topic, 0, 0)]));
}

#[test]
fn a_host_is_reached_through_its_canonical_name() {
    let logs = Logs::capture();
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let bootstrap = rig.cluster.bootstrap().replace("127.0.0.1", "localhost");
    let canonical = ("client.dns.lookup", "resolve_canonical_bootstrap_servers_only");
    rig.start(&[("bootstrap.servers", &bootstrap), canonical]);
    logs.wait_for(&["the canonical names of", &bootstrap]);
}
