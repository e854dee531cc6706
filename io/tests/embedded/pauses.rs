//! A producer whose process is stopped for longer than its timeouts.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::staging::ONE_RECORD_A_BATCH;
use crate::support::*;

const BOOTSTRAP: &str = "KURING_TEST_PAUSED_BOOTSTRAP";
const TOPIC: &str = "paused";
const WARM: &str = "the producer is warm";
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(3);

/// The cluster is in this process, and the producer in a child that runs the same test.
#[apply(over_both_drivers)]
fn answers_that_came_meanwhile_are_read_before_any_deadline_is_judged(driver: Driver) {
    if let Ok(bootstrap) = env::var(BOOTSTRAP) {
        return produce(driver, &bootstrap);
    }
    let rig = Rig::on_one_broker(driver, 1);
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--nocapture", "--exact", thread::current().name().unwrap()])
        .env(BOOTSTRAP, rig.cluster.bootstrap())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(WARM)));
    rig.cluster.hold_answers(1).unwrap();
    writeln!(child.stdin.take().unwrap()).unwrap();
    rig.wait_for_in_flight(1, 3);

    let id = Pid::from_child(&child);
    kill_process(id, Signal::STOP).unwrap();
    waitid(WaitId::Pid(id), WaitIdOptions::STOPPED).unwrap();
    rig.cluster.release_answers(1).unwrap();
    thread::sleep(DELIVERY_TIMEOUT + MOMENT);
    kill_process(id, Signal::CONT).unwrap();
    assert!(lines.any(|line| line.unwrap().contains(" 1 passed;")));
    assert!(child.wait().unwrap().success());
    assert_eq!(rig.cluster.stats().produce_requests(), 4);
}

fn produce(driver: Driver, bootstrap: &str) {
    let timeout = DELIVERY_TIMEOUT.as_millis().to_string();
    let timeouts = [("request.timeout.ms", "2500"), ("delivery.timeout.ms", &timeout)];
    let producer = driver.producer(bootstrap, &[&timeouts[..], &[ONE_RECORD_A_BATCH]].concat());
    let topic = producer.topic(TOPIC).unwrap();
    outcome(send_to(&topic, 0, 0)).unwrap();
    println!("{WARM}");
    io::stdin().read_line(&mut String::new()).unwrap();
    all_written(send_around(&topic, 1, 1..4));
}
