//! Counts the process's threads and sockets, so it has a test program to itself.

#![cfg(target_os = "linux")]

mod support;

use std::time::Duration;

use kuring_testkit::{Cluster, Fault};
use support::batch::plain;
use support::*;

fn count(directory: &str) -> usize {
    std::fs::read_dir(directory).unwrap().count()
}

#[test]
fn drop_ends_every_thread_and_closes_every_socket() {
    let (threads, files) = (count("/proc/self/task"), count("/proc/self/fd"));
    let cluster = Cluster::start(5).unwrap();
    cluster.create_topic("t", 1).unwrap();
    cluster.pause_broker(1).unwrap();
    cluster.hold_answers(2).unwrap();
    cluster.inject(Fault::never_answer().broker(3)).unwrap();
    cluster.inject(Fault::delay(Duration::MAX).broker(4)).unwrap();
    cluster.stop_broker(5).unwrap();
    let mut clients = [1, 2, 3, 4].map(|broker| connect(&cluster.bootstrap(), broker));
    for client in &mut clients {
        client.send(&produce_request("t", &[(0, &plain(&["a"]))]), PRODUCE).unwrap();
    }
    eventually(|| cluster.stats().connections() == 4 && cluster.stats().produce_requests() == 3);

    drop(cluster);
    assert_eq!(count("/proc/self/fd"), files + clients.len());
    clients.iter_mut().for_each(assert_closed);
    // The kernel lists a thread for a moment after it has been joined.
    eventually(|| count("/proc/self/task") == threads);
}
