//! Producers on one buffer file are killed with SIGKILL, while real brokers are restarted. It needs
//! `scripts/kafka.sh up 3`, and the cluster to itself.
//!
//! `KURING_KILLS` (60) is the least number of kills, and `KURING_KILLS_SEED` (1) draws their settings.

mod killing;
mod support;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use killing::Killer;
use support::real::{Kafka, cluster};
use support::*;

/// How long all brokers are up between two restarts.
const REST: Duration = Duration::from_secs(5);

#[test]
fn every_accepted_record_is_in_the_log_once_and_in_order() {
    if killing::serves_as_child() {
        return;
    }
    assert_eq!(cluster().broker_count(), 3, "start the cluster with `scripts/kafka.sh up 3`");
    let kills = number_from_environment("KURING_KILLS").unwrap_or(60) as usize;
    let config = killing::topic_config().replicas(3).set("min.insync.replicas", 2);
    let rig = &Rig::with_topic(Driver::POLL, config);
    let mut killer = Killer::new(rig, number_from_environment("KURING_KILLS_SEED").unwrap_or(1));

    let (began, is_over) = (Instant::now(), &AtomicBool::new(false));
    let restarts = thread::scope(|scope| {
        let ending = RaiseOnDrop(is_over);
        let mut restarter = None;
        while killer.kills() < kills {
            // The first records are written to a whole cluster.
            if killer.kills() == kills / 10 {
                restarter = Some(scope.spawn(|| restart_brokers(rig, is_over)));
            }
            killer.kill_one();
        }
        drop(ending);
        let restarter = restarter.expect("KURING_KILLS is at least 1");
        while !restarter.is_finished() && killer.kills() < kills + 60 {
            killer.kill_one();
        }
        restarter.join().unwrap()
    });
    println!("{:.0?} of kills, with {restarts} restarts of a broker", began.elapsed());
    let tally = killer.audit();
    assert!(tally.recovered > 0, "no kill left a record in the file");
}

/// One broker is down at a time, so that the cluster keeps what it has acknowledged. They are shut
/// down and killed in turn. Returns how many were.
fn restart_brokers(rig: &Rig, is_over: &AtomicBool) -> usize {
    let (kafka, mut restarts) = (&rig.cluster, 0);
    loop {
        // Leaders do not return by themselves, so a broker drawn at random would often be idle.
        let broker = kafka.leader(&rig.topic, restarts as i32 % 3).unwrap().unwrap();
        let stop = if restarts % 2 == 0 { Kafka::shut_down_broker } else { Kafka::stop_broker };
        stop(kafka, broker).unwrap();
        kafka.start_broker(broker).unwrap();
        kafka.wait_until_settled(&rig.topic).unwrap();
        restarts += 1;
        let settled_at = Instant::now();
        while settled_at.elapsed() < REST {
            if is_over.load(Relaxed) {
                return restarts;
            }
            thread::sleep(Duration::from_millis(50));
        }
    }
}
