//! Memory and the sender's CPU through a minute of outage under full load.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use kuring_testkit::{Cluster, Fault};

use super::idling::wait_for_unbroken;
use super::{Task, alone};
use crate::staging::*;
use crate::support::*;

const OUTAGE: Duration = Duration::from_secs(60);
const MIB: u64 = 1 << 20;
/// By docs/architecture.md: the slab, its descriptors and tickets, and 2 MiB for the rest,
/// which includes the embedded broker.
const BOUND: u64 = 32 * MIB + 5 * MIB / 2 + 2 * MIB;
/// For the queue entries when each of the slab's 16,384 pages is a batch.
const BOUND_OF_TINY_BATCHES: u64 = BOUND + 16_384 * 512;

enum Outage {
    Dead,
    Frozen,
    Refusing,
}

#[test]
#[ignore = "takes a minute; `.ci/full outage` runs it"]
fn a_dead_broker() {
    outlast(Driver::io_uring(), &[], BOUND, Outage::Dead);
}

#[test]
#[ignore = "takes a minute; `.ci/full outage` runs it"]
fn a_dead_broker_over_poll() {
    outlast(Driver::POLL, &[], BOUND, Outage::Dead);
}

#[test]
#[ignore = "takes a minute; `.ci/full outage` runs it"]
fn a_frozen_broker() {
    outlast(Driver::io_uring(), &[], BOUND, Outage::Frozen);
}

#[test]
#[ignore = "takes a minute; `.ci/full outage` runs it"]
fn a_broker_that_has_every_batch_retried() {
    outlast(Driver::io_uring(), &[], BOUND, Outage::Refusing);
}

#[test]
#[ignore = "takes a minute; `.ci/full outage` runs it"]
fn tiny_batches_that_expire_and_are_replaced() {
    let settings =
        [ONE_RECORD_A_BATCH, ("delivery.timeout.ms", "8000"), ("request.timeout.ms", "1000")];

    outlast(Driver::io_uring(), &settings, BOUND_OF_TINY_BATCHES, Outage::Dead);
}

fn outlast(driver: Driver, settings: &[(&str, &str)], bound: u64, outage: Outage) {
    alone(|| {
        let cluster = Cluster::builder().brokers(1).count_only(true).start().unwrap();
        let rig = Rig::on(cluster, driver, TopicConfig::new(1));
        let before = resident();
        let (producer, topic) = rig.start(settings);
        let (sender, is_over) = (Task::sender(), AtomicBool::new(false));
        let goes_on = || !is_over.load(Relaxed);
        match outage {
            Outage::Dead => rig.cluster.stop_broker(1).unwrap(),
            Outage::Frozen => rig.cluster.pause_broker(1).unwrap(),
            Outage::Refusing => rig.inject(Fault::error(REQUEST_TIMED_OUT).times(usize::MAX)),
        }

        thread::scope(|scope| {
            scope.spawn(|| {
                while goes_on() {
                    drop(topic.send(Record::new(&[0; 100])));
                }
            });
            scope.spawn(|| {
                while goes_on() {
                    if topic.try_send(Record::new(&[0; 100])).is_err() {
                        thread::sleep(Duration::from_micros(500));
                    }
                }
            });
            let ending = RaiseOnDrop(&is_over);
            let cpu_before = sender.cpu_time();
            let grown = [(); 3].map(|()| {
                thread::sleep(OUTAGE / 3);
                resident() - before
            });
            let busy = (sender.cpu_time() - cpu_before).div_duration_f64(OUTAGE) * 100.0;
            let metrics = producer.metrics();
            drop(ending);
            match outage {
                Outage::Dead => rig.cluster.start_broker(1).unwrap(),
                Outage::Frozen => rig.cluster.resume_broker(1).unwrap(),
                Outage::Refusing => rig.cluster.clear_faults(),
            }

            let mib = grown.map(|bytes| bytes as f64 / MIB as f64);
            println!("{mib:.1?} MiB more is resident, and the sender took {busy:.3}% of a core");
            assert!(metrics.buffer_exhaustions > 0, "the slab never filled");
            assert!(grown[2] <= bound && grown[2] <= grown[0] + MIB && busy < 1.0);
        });
        outcome(send_to(&topic, 0, 0)).unwrap();
        wait_for_unbroken(&sender, true);
    });
}

/// Without the program's code, of which the kernel maps more or less as its page cache allows.
fn resident() -> u64 {
    Task::current().kilobytes("RssAnon") << 10
}
